"""The manual's roll-back of an adoption, on objects that were written as Pulumi's provider writes them."""

import json
import shutil

import pytest

from knative_stack.desired.secrets import WRITTEN_FROM
from knative_stack.forecast.restarts import STARTED_WITH
from knative_stack.kube.bookkeeping import FIELD_MANAGER, stamp
from tests.manual import blocks

STACK = "railiance01"


def objects(*keys):
    """Each has one field for each key."""
    data = dict.fromkeys(keys, "eA==")
    metadata = {"namespace": "leaving", "annotations": data}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "leaving", "annotations": data}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata | {"name": "adopted"}, "data": data},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata | {"name": "ours:alone"}},
    ]


def as_list(items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


@pytest.mark.parametrize("successor", ["kubectl", "argocd-controller"])
def test_after_the_roll_back_the_next_tool_can_remove_any_field(project, successor):
    def apply(manager, items):
        project.kubectl("apply", "--server-side", f"--field-manager={manager}", "-f", "-", stdin=as_list(items))

    def live():
        printed = project.kubectl("get", "-f", "-", "-o", "json", "--show-managed-fields", stdin=as_list(objects()))
        return json.loads(printed)["items"]

    project.env["KUBECONFIG"] = str(shutil.copy(project.sandbox.kubeconfig, project.folder / "kubeconfig"))
    project.kubectl("config", "rename-context", "sandbox", STACK)
    apply(successor, objects("kept", "shared")[:2])
    apply(FIELD_MANAGER, [stamp(obj, STACK) for obj in objects("kept", "shared", "ours")])
    project.kubectl("annotate", "secret/adopted", "-n", "leaving", f"{WRITTEN_FROM}=a", f"{STARTED_WITH}=b")
    before = live()

    roll_back = blocks("adopting", "sh")[-1].replace("NEXT=kubectl", f"NEXT={successor}")
    # There is no state to forget here. tests/e2e/test_repository.py has Pulumi too.
    project.run("bash", "-euo", "pipefail", "-c", "pulumi() { :; }\n" + roll_back)
    after = live()
    assert "knative-stack" not in json.dumps(after)
    assert "pulumi.com" not in json.dumps(after)
    assert [obj["metadata"]["uid"] for obj in after] == [obj["metadata"]["uid"] for obj in before]
    assert after[1]["data"] == before[1]["data"]

    apply(successor, objects("kept"))
    assert [list(obj["metadata"]["annotations"]) for obj in live()] == [["kept"]] * 3
    assert list(live()[1]["data"]) == ["kept"]
    project.kubectl("delete", "-f", "-", stdin=as_list(objects()[1:]))
