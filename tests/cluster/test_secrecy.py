"""A container that prints a password as it crashes, and a policy that quotes one."""

import base64
import json
from dataclasses import replace

import pytest

from harness import ROOT, story
from knative_stack.checks import Level
from knative_stack.cluster.waits import ready_obstacle
from knative_stack.components.secrets import decrypted_values
from knative_stack.config import read_stack
from knative_stack.errors import StackError
from knative_stack.execution.preflight import preflight
from knative_stack.execution.writes import Writes
from knative_stack.gate import review
from knative_stack.kube.objects import DEPLOYMENT, JOB, ObjectRef
from knative_stack.releases import Store
from tests.cluster.stacks import eventually

DECLARED, FOREIGN = "correct-horse-battery", "Tr0ub4dor&3"
APP = f"""
apiVersion: v1
kind: Secret
metadata: {{name: declared, namespace: default}}
stringData: {{password: {DECLARED}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: leaky, namespace: default}}
spec:
  selector: {{matchLabels: {{app: leaky}}}}
  template:
    metadata: {{labels: {{app: leaky}}}}
    spec:
      nodeSelector: {{runs: nowhere}}
      containers:
        - name: app
          image: dev.local/leaky
          envFrom: [{{secretRef: {{name: declared}}}}, {{secretRef: {{name: foreign}}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{name: once, namespace: default}}
spec:
  managedBy: example.com/the-test
  template:
    spec:
      restartPolicy: Never
      containers: [{{name: app, image: dev.local/once, envFrom: [{{secretRef: {{name: foreign}}}}]}}]
"""
POLICY = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: talkative}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]
  validations:
    - expression: "!has(object.data) || !('weak' in object.data)"
      messageExpression: "'too weak: ' + string(object.data.weak)"
    - expression: "!has(object.data) || !('banned' in object.data)"
      message: no such keys
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: talkative}
spec: {policyName: talkative, validationActions: [Deny]}
"""

pytestmark = pytest.mark.usefixtures("by_hand")


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def crashed(project, settle):
    (project.folder / "app.yaml").write_text(APP)
    project.configure(story.DECLARED, manifests=["app.yaml"])
    project.kubectl("create", "secret", "generic", "foreign", f"--from-literal=token={FOREIGN}")
    project.kubectl("apply", "-f", "app.yaml")
    pod = eventually(lambda: project.kubectl("get", "pods", "-l", "app=leaky", "-o", "name").strip())
    ended = {"exitCode": 1, "reason": "Error", "message": f"cannot log in: {DECLARED} {b64(DECLARED)} {FOREIGN}"}
    container = {"name": "app", "image": "x", "imageID": "", "ready": False, "restartCount": 0}
    status = {"containerStatuses": [container | {"state": {"terminated": ended}}]}
    project.kubectl("patch", pod, "--subresource=status", "-p", json.dumps({"status": status}))
    failed = {"status": "True", "reason": "Crashed", "message": f"bad token {FOREIGN}"}
    conditions = [failed | {"type": name} for name in ("FailureTarget", "Failed")]
    status = {"startTime": "2026-01-01T00:00:00Z", "conditions": conditions}
    project.kubectl("patch", "job/once", "--subresource=status", "-p", json.dumps({"status": status}))
    yield
    project.kubectl("delete", "secret/foreign", "secret/declared", "deployment/leaky", "job/once")
    settle()


@pytest.mark.usefixtures("crashed")
def test_neither_verify_nor_up_shows_what_the_container_printed_of_a_secret(project, cli, monkeypatch, tmp_path):
    waited_for = {ObjectRef(*DEPLOYMENT, "default", "leaky"): "apps/v1"}
    job = {ObjectRef(*JOB, "default", "once"): "batch/v1"}
    of_up = "\n".join(ready_obstacle(project.sandbox.client(), each, {}).reason for each in (waited_for, job))
    for output in (cli("verify", expect=1), cli("verify", "--format", "json", expect=1), of_up):
        assert "Its last log line: cannot log in: (secret) (secret) (secret)" in output
        assert "it has failed: Crashed: bad token (secret)" in output
        assert not any(value in output for value in (DECLARED, b64(DECLARED), FOREIGN))

    project.kubectl("apply", "-f", ROOT / "docs" / "read-only-role.yaml")
    project.kubectl("create", "role", "declared", "--verb=get", "--resource=secrets", "--resource-name=declared")
    project.kubectl(
        "create", "rolebinding", "declared", "--role=declared", "--serviceaccount=default:knative-stack-reader"
    )
    kubeconfig = json.loads(project.sandbox.kubeconfig.read_text())
    kubeconfig["users"][0]["user"]["token"] = project.kubectl("create", "token", "knative-stack-reader").strip()
    (tmp_path / "reader").write_text(json.dumps(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "reader"))
    output = cli("verify", expect=1)
    assert "(not shown, because it may contain a value of Secret/default/foreign, which you may not read)" in output
    assert FOREIGN not in output


def check_as_the_program_does(project, monkeypatch, **decrypted):
    """Returns what the dry runs refuse."""
    project.configure(story.DECLARED, secrets={"default/tried": {key: {"secure": "v1:x"} for key in decrypted}})
    monkeypatch.setattr("pulumi.runtime.get_config", lambda _: json.dumps({"default/tried": decrypted}))
    plan = review(read_stack(project.folder, project.stack), Store(project.folder))
    plan = replace(plan, steps=[step for step in plan.steps if step.ref.name == "tried"])
    checked = preflight(plan, Writes(plan.client, plan.facts, decrypted_values(plan.facts)))
    return "\n".join(finding.message for finding in checked.report.having(Level.REFUSE))


def test_a_value_that_is_not_text_stops_the_program_before_its_secret_exists(project, monkeypatch):
    check_as_the_program_does(project, monkeypatch, jks="text")
    with pytest.raises(StackError, match="jks: is not UTF-8 text"):
        check_as_the_program_does(project, monkeypatch, jks="\ufffd\ufffd\x00")


def test_a_refusal_that_quotes_a_secret_is_found_by_a_dry_run_and_masked(project, monkeypatch):
    def refusal(key):
        return check_as_the_program_does(project, monkeypatch, **{key: DECLARED})

    project.kubectl("apply", "-f", "-", stdin=POLICY)
    try:
        assert "too weak: (secret)\n" in eventually(lambda: refusal("weak"))
        assert "Secret/default/tried would be rejected" in refusal("banned")
        assert refusal("fine") == ""
        assert not project.kubectl("get", "secret", "tried", "--ignore-not-found")
        project.kubectl("create", "secret", "generic", "tried", "--from-literal=a=old-value")
        assert "too weak: (secret)\n" in refusal("weak")
    finally:
        project.kubectl("delete", "-f", "-", stdin=POLICY)
        project.kubectl("delete", "secret", "tried", "--ignore-not-found")
