"""A pull request's `diff`, under the documented role, against Secrets that were written as `up` writes them."""

import base64
import json

import pytest
import yaml

from harness import ROOT, story
from knative_stack.approval.scopes import beyond
from knative_stack.cluster.receipt import ReceiptAndInventory
from knative_stack.config import read_stack
from knative_stack.desired.secrets import placeholders
from knative_stack.execution.payload import payload
from knative_stack.gate import review
from knative_stack.kube.bookkeeping import FIELD_MANAGER, declaration_digest
from knative_stack.kube.objects import SECRET, ObjectRef
from knative_stack.releases import Store

pytestmark = pytest.mark.usefixtures("by_hand")

PASSWORD = base64.b64encode(b"correct horse").decode()
READER = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "reader", "namespace": "default"},
    "spec": {
        "selector": {"matchLabels": {"app": "reader"}},
        "template": {
            "metadata": {"labels": {"app": "reader"}},
            "spec": {"containers": [{"name": "main", "image": "reader", "envFrom": [{"secretRef": {"name": "db"}}]}]},
        },
    },
}
PLAIN = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "plain", "namespace": "default"},
    "data": {"token": PASSWORD},
}


class Repository:
    """Tests edit `secrets`, which has the ciphertexts, `manifests`, `delegates` and `more`."""

    def __init__(self, project, cli, monkeypatch):
        self.project, self.cli, self.monkeypatch = project, cli, monkeypatch
        self.secrets = {"default/db": {"password": "a", "user": "b"}, "default/unused": {"key": "c"}}
        self.manifests, self.delegates, self.more = [READER, PLAIN], {}, {}

    def configure(self):
        (self.project.folder / "apps.yaml").write_text(yaml.safe_dump_all(self.manifests))
        secrets = {
            name: {key: {"secure": f"v1:{text}"} for key, text in keys.items()} for name, keys in self.secrets.items()
        }
        approval = {
            "required": True,
            "delegates": self.delegates,
            "approvers": {"founder": (self.project.folder / "founder.pub").read_text().strip()},
        }
        settings = story.DECLARED | {"configMaps": {"config-domain": {"apps.example.com": ""}}}
        self.project.configure(settings, secrets=secrets, manifests=["apps.yaml"], approval=approval, **self.more)

    def plan(self):
        self.configure()
        return review(read_stack(self.project.folder, self.project.stack), Store(self.project.folder))

    def apply(self, obj):
        options = ("--server-side", "--force-conflicts", f"--field-manager={FIELD_MANAGER}")
        self.project.kubectl("apply", *options, "-f", "-", stdin=json.dumps(obj))

    def up(self, *, fails=False):
        """Write the config's own objects and the receipt. Other tests share the release, so that is left alone."""
        plan = self.plan()
        self.apply(
            ReceiptAndInventory(inventory=plan.inventory).inventory_manifest()
            | {"binaryData": {plan.receipt.change: ""}}
        )
        for ref in plan.facts.desired.causes.keys() & plan.facts.changes.objects.keys():
            values = {ref: dict.fromkeys(placeholders(plan.facts.desired.objects[ref]), PASSWORD)}
            self.apply(payload(plan.facts, ref, plan.facts.live.objects.get(ref), values))
        if not fails:
            self.apply(plan.receipt.manifest())

    def pull_request(self, *command):
        """Run the job's command as the reader, have the approver sign what it saves, and return its report."""
        self.configure()
        with self.monkeypatch.context() as patch:
            patch.setenv("KUBECONFIG", str(self.project.folder / "reader"))
            report = self.cli("diff", "--format", "markdown", "--save", "change.yaml", expect=1)
        self.cli("approve", "--record", "change.yaml", "--key", "founder", "--yes")
        return report


@pytest.fixture
def repository(project, cli, monkeypatch, settle):
    monkeypatch.setenv("PATH", project.env["PATH"])
    project.kubectl("apply", "-f", ROOT / "docs" / "read-only-role.yaml")
    kubeconfig = json.loads(project.sandbox.kubeconfig.read_text())
    kubeconfig["users"][0]["user"]["token"] = project.kubectl("create", "token", "knative-stack-reader").strip()
    (project.folder / "reader").write_text(json.dumps(kubeconfig))
    project.new_key("founder")
    made = Repository(project, cli, monkeypatch)
    made.up()
    yield made
    project.kubectl("delete", "deployments,jobs,secrets", "-l", "knative-stack/stack")
    project.kubectl("delete", "configmap", "knative-stack-receipt", "knative-stack-inventory", "-n", "knative-serving")
    settle()


def test_the_change_that_a_reader_saves_is_the_one_that_up_accepts(repository, project):
    assert "forbidden" in project.kubectl("--kubeconfig=reader", "get", "secret/db", expect=1).lower()
    # The second rotation's restart token is made from the first one's.
    repository.secrets["default/db"]["password"] = "rotated"
    repository.up()
    repository.secrets["default/db"] = {"password": "rotated again", "host": "d"}
    repository.secrets["default/new"] = {"key": "e"}
    del repository.secrets["default/unused"]
    repository.manifests[1] = PLAIN | {"data": PLAIN["data"] | {"second": PASSWORD}}

    report = repository.pull_request()
    assert "was not checked, because you may not read Secrets" in report
    assert "assumes that the cluster does not have Secret/default/new yet" in report
    plan = repository.plan()
    assert plan.decision.verdict.approved == plan.report.change.id
    own = {entry.object for entry in plan.report.change.objects if not entry.upstream}
    assert own == {
        "Deployment/default/reader",
        *(f"Secret/default/{name}" for name in ("db", "new", "plain", "unused")),
    }


def test_a_secret_that_was_changed_by_hand_stops_the_saved_change(repository, project):
    project.kubectl("patch", "secret/db", "-p", json.dumps({"stringData": {"user": "by hand"}}))
    repository.secrets["default/db"]["password"] = "rotated"
    assert "data.user" not in repository.pull_request()
    verdict = repository.plan().decision.verdict
    assert not verdict.approved
    assert "Secret/default/db data.user" in verdict.nearest


def test_the_report_says_what_it_cannot_tell(repository):
    labels = {"team": "a"}
    repository.more["patches"] = [{"target": "Secret/default/db", "patch": {"metadata": {"labels": labels}}}]
    assert "metadata.labels.team" in repository.pull_request()
    assert repository.plan().decision.verdict.approved
    repository.up()
    labels["team"] = "b"
    report = repository.pull_request()
    assert "cannot tell what changes in Secret/default/db: its labels" in report
    assert "cannot tell what changes in Secret/default/plain, other than the names of its keys" in report
    assert "has failed" not in report
    repository.up(fails=True)
    assert "because an `up` has failed or is still running" in repository.pull_request().replace("\\", "")


def test_the_receipt_has_nothing_of_a_plain_value_and_an_older_one_is_read(repository, project):
    plan = repository.plan()
    manifest = plan.facts.live.receipt.manifest()
    stored = json.loads(manifest["data"]["receipt.json"])
    assert stored["secrets"]["default/plain"] == {"keys": {"token": None}}
    assert declaration_digest(plan.facts.desired.objects[ObjectRef(*SECRET, "default", "plain")]) not in str(stored)
    del stored["secrets"]
    repository.apply(manifest | {"data": {"receipt.json": json.dumps(stored)}})
    repository.manifests.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": PLAIN["metadata"]})
    assert "the receipt has no record of its keys" in repository.pull_request()
    assert repository.plan().decision.verdict.approved


def test_a_job_that_gets_another_image_is_within_the_image_scope_as_the_api_server_stores_it(repository, project):
    container = {"name": "main", "image": "dev.local/shop:v1", "envFrom": [{"secretRef": {"name": "db"}}]}
    spec = {"suspend": True, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    metadata = {"name": "migrate", "namespace": "default"}
    repository.manifests.append({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    repository.delegates["ci"] = {"key": project.new_key("ci"), "may": ["image"], "namespaces": ["default"]}
    repository.up()
    container["image"] = "dev.local/shop:v2"
    decision = repository.plan().decision
    needs = [need for need in decision.needs if not need.step.endswith("is adopted")]
    assert "Job/default/migrate is replaced" in [need.step for need in needs]
    assert beyond(decision.change.approvers.delegates_before["ci"], needs, emergency=False) == []
