"""A team with real keys and records, and a made-up cluster. tests/e2e/test_team.py has real Pulumi."""

import copy
import os
import subprocess
from dataclasses import replace
from types import SimpleNamespace

from knative_stack.approval.decision import decide
from knative_stack.approval.records import record_path, records_folder
from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.cluster.snapshot import api_versions
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.service_defaults import service_defaults
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import get, put_all
from knative_stack.report import report_of
from knative_stack.sandbox.tools import Tools
from tests.unit.cluster_model import cluster, facts

WEB = ObjectRef(*KNATIVE_SERVICE, "default", "web")
SERVICES = {
    "default/web": {"image": "registry.example:5000/shop/web:v1", "revision": "web-v1", "env": {"MODE": "a"}},
    "default/web-admin": {"image": "registry.example:5000/shop/admin:v1"},
}
MAY = {"ci": ["image", "traffic"], "oncall": ["restore", "emergency"]}


def make_keys(folder, monkeypatch, *names):
    """Write a private key of each name into the folder, and return the public ones."""
    monkeypatch.setenv("PATH", str(Tools().program("ssh-keygen").parent), prepend=os.pathsep)
    for name in names:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    return {name: " ".join((folder / f"{name}.pub").read_text().split()[:2]) for name in names}


def running_cluster(stack, release):
    """A cluster with the stack installed, whose Services have the defaults that Knative's webhook gives them."""
    live = cluster(stack, release)
    for ref, obj in live.objects.items():
        if ref.type == KNATIVE_SERVICE:
            missing = {path: value for path, value in service_defaults(obj, live.objects).items() if not get(obj, path)}
            live.objects[ref] = live.services[ref] = put_all(obj, missing)
    return live


class Team:
    """Tests edit `values`, which is the config, and `live`, which is the cluster."""

    def __init__(self, folder, keys, stack_of, release, may=MAY, **values):
        self.folder, self.stack_of, self.release = folder, stack_of, release
        self.records = records_folder(folder, "test")
        delegates = {name: {"key": keys[name], "may": list(scopes)} for name, scopes in may.items()}
        approval = {"required": True, "approvers": {"founder": keys["founder"]}, "delegates": delegates}
        self.values = {"approval": approval, "services": copy.deepcopy(SERVICES), **values}
        self.live = cluster(self.stack, release, by=None)
        self.first = self.sign("founder")
        self.up()

    @property
    def stack(self):
        return replace(self.stack_of(**self.values), folder=self.folder)

    @property
    def web(self):
        return self.values["services"]["default/web"]

    def review(self, name=None):
        known = facts(self.stack, self.release, self.live)
        decision = decide(known.stack, known.desired, known.live, known.changes)
        return SimpleNamespace(decision=decision, report=report_of(known, [], decision), facts=known)

    def sign(self, key, reason=None, *, emergency=False):
        """Sign the change as someone would who goes round `approve`: the record claims that it needs no scope."""
        record = self.review().report.model_copy(update={"needs": []}).record()
        path = record_path(self.records, record.change.id)
        record.signed_with(self.folder / key, reason, emergency=emergency).write(path)
        return record.change.id

    def up(self, *, fails=False):
        """Write every object and, unless it fails, the receipt."""
        plan, stored = self.review(), self.live.stored
        change = plan.decision.change
        assert change.is_empty or plan.decision.verdict.approved, plan.decision.verdict.nearest
        self.live = running_cluster(self.stack, self.release)
        receipt = Receipt(
            stack=change.stack,
            change=plan.decision.completed_id,
            version=change.version,
            approvers=change.approvers.after,
            objects=api_versions(self.live.objects),
            delegation=plan.decision.delegation,
        )
        self.live.stored = stored if fails else ReceiptAndInventory(Receipt.of(receipt.manifest()))

    def emergencies(self):
        return [finding.message for finding in self.review().report.findings if finding.check == "emergency"]
