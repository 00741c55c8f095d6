"""A stack whose objects a test writes as `up` would, for the tests of what the gate says of the next change."""

import contextlib
import json
import textwrap
import time

import yaml

from harness import ROOT
from knative_stack import gate
from knative_stack.cli.shared import open_stack, open_store
from knative_stack.cluster.client import ApiError
from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.cluster.snapshot import api_versions
from knative_stack.knative.serving.names import INVENTORY, RECEIPT
from knative_stack.kube.bookkeeping import FIELD_MANAGER, stamp
from knative_stack.kube.objects import ObjectRef


def eventually(condition):
    """Return the condition's first true result, which must come within a minute."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})


class ImitatedStack:
    """Everything happens in one namespace of its own. `close` removes it, and everything else that was written."""

    def __init__(self, project, namespace):
        self.project, self.namespace, self.client = project, namespace, project.sandbox.client()
        self.objects, self.config, self._written = [], {}, {}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})

    def thing(self, api_version, kind, name, metadata=(), **body):
        metadata = {"name": name, "namespace": self.namespace, **dict(metadata)}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}

    def create(self, obj, *owners):
        """Creates the object as someone else would, and returns it as the cluster has it."""
        references = [
            {"apiVersion": each["apiVersion"], "kind": each["kind"], "controller": index == 0}
            | {key: self.live(each)["metadata"][key] for key in ("name", "uid")}
            for index, each in enumerate(owners)
        ]
        obj = obj | {"metadata": obj["metadata"] | {"ownerReferences": references}}
        self._remember([obj])
        return json.loads(self.project.kubectl("create", "-o", "json", "-f", "-", stdin=json.dumps(obj)))

    def live(self, obj):
        self.client.forget_kinds_lacking(obj["apiVersion"], obj["kind"])
        return self.client.get(obj["apiVersion"], ObjectRef.of(obj))

    def patch(self, obj, patch, subresource=""):
        """Writes to the object as its controller would."""
        self.live(obj)
        path = self.client.path(obj["apiVersion"], ObjectRef.of(obj)) + subresource
        self.client.request("PATCH", path, patch, fieldManager="controller")

    def declare(self, *objects, **config):
        self.objects, self.config = list(objects), config
        placeholder = self.thing("v1", "ConfigMap", "placeholder", {"namespace": "default"})
        (self.project.folder / "objects.yaml").write_text(yaml.safe_dump_all([placeholder, *objects]))
        self.project.configure(config, manifests=["objects.yaml"])

    def up(self, *objects, completes=True, **config):
        """Declares the objects and writes them. An `up` that does not complete writes the inventory, and no receipt."""
        self.declare(*objects, **config)
        plan = self.review()
        desired, label = plan.facts.desired, plan.facts.stack.label
        ours = {ref: desired.objects[ref] for ref in map(ObjectRef.of, objects)}
        stored = ReceiptAndInventory(inventory=plan.inventory).inventory_manifest()
        receipt = Receipt(label, "00000000", desired.release.version, None, api_versions(ours)).manifest()
        written = [stored, *(stamp(obj, label) for obj in ours.values()), *([receipt] if completes else [])]
        self._remember(ours.values())
        options = ("--server-side", "--force-conflicts", f"--field-manager={FIELD_MANAGER}")
        self.project.kubectl("apply", *options, "-f", "-", stdin=as_list(written))

    def review(self):
        return gate.review(open_stack(None), open_store())

    def said(self, level, check=None):
        """The text of the gate's findings of one level."""
        findings = self.review().report.findings
        return "\n".join(each.message for each in findings if each.level == level and check in (None, each.check))

    def follow(self, message, key):
        """Puts the section that the message prints into the config, as a user would paste it."""
        first, *rest = message[message.index(f"knative-stack:{key}:") :].splitlines()
        block = textwrap.dedent("\n".join(line for line in rest if line.startswith("      ")))
        section = yaml.safe_load(first + "\n" + textwrap.indent(block, "  "))[f"knative-stack:{key}"]
        self.declare(*self.objects, **self.config | {key: section})
        return section

    def run_commands(self, message):
        commands = [line for line in message.splitlines() if line.lstrip().startswith("kubectl ")]
        assert commands
        self.project.run("bash", "-ec", "\n".join(commands))

    def use_read_only_role(self, monkeypatch):
        """From now on, the gate may read what the documented role may."""
        self.project.kubectl("apply", "-f", ROOT / "docs" / "read-only-role.yaml")
        kubeconfig = json.loads(self.project.sandbox.kubeconfig.read_text())
        kubeconfig["users"][0]["user"] = {
            "token": self.project.kubectl("create", "token", "knative-stack-reader").strip()
        }
        (self.project.folder / "reader").write_text(json.dumps(kubeconfig))
        monkeypatch.setenv("KUBECONFIG", str(self.project.folder / "reader"))

    def close(self):
        """Other tests share the cluster, so no object with the stack's label and no pod may stay."""
        for ref in (RECEIPT, INVENTORY):
            self.project.kubectl("delete", "configmap", ref.name, "-n", ref.namespace, "--ignore-not-found")
        for ref, obj in reversed(self._written.items()):
            if self.live(obj):
                with contextlib.suppress(ApiError):
                    self.patch(obj, {"metadata": {"finalizers": None}})
                    self.client.request(
                        "DELETE", self.client.path(obj["apiVersion"], ref), propagationPolicy="Background"
                    )
        self.project.kubectl("delete", "pods", "--all", "--force", "-n", self.namespace)

    def _remember(self, objects):
        self._written |= {ObjectRef.of(obj): obj for obj in objects}
