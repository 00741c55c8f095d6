"""An install that is laid out and owned as the Operator's. tests/live has the real one. Each test needs the last."""

import yaml

from harness import story
from tests.e2e.advice import follow_advice, refusal
from tests.e2e.observe import items, one, pods

IN_PLACE = {"namespace": "knative-serving", "serviceType": "ClusterIP"}
PLACED = {"activator": {"nodeSelector": {"kubernetes.io/os": "linux"}}}


def test_it_is_adopted_in_place_once_the_printed_commands_have_run(project):
    project.configure(gateway=IN_PLACE, workloads=PLACED)
    objects = list(yaml.safe_load_all(project.cli("render")))
    for obj in objects:
        obj["metadata"].setdefault("annotations", {})["manifestival"] = "new"
    for is_crd in (True, False):
        stream = yaml.safe_dump_all(obj for obj in objects if (obj["kind"] == "CustomResourceDefinition") == is_crd)
        project.kubectl("create", "--field-manager=manifestival", "-f", "-", stdin=stream)
        project.kubectl("wait", "crd", "--all", "--for=condition=Established")
    story.wait_for_rollouts(project)
    story.wait_for_webhook(project)
    before = pods(project).keys()
    project.write(project.cli("capture", "--context", "sandbox"))
    assert "no field changes" in follow_advice(project, refusal(project), "any of Knative's objects, run:")
    assert "no changes" in project.cli("diff")
    assert pods(project).keys() == before


def test_the_operators_fields_can_be_dropped_and_the_gateway_moves_only_when_told_to(project):
    project.configure(gateway={"serviceType": "ClusterIP"})
    assert "moves the gateway" not in follow_advice(project, refusal(project), "To leave it where it is:")
    project.configure(gateway={"serviceType": "ClusterIP"})
    output = follow_advice(project, refusal(project), "To move it:")
    assert "moves the gateway from knative-serving to kourier-system" in output
    gateways = items(project, "services", "-A", "--field-selector=metadata.name=kourier")
    assert [service["metadata"]["namespace"] for service in gateways] == ["kourier-system"]
    assert (
        "nodeSelector" not in one(project, "deployment/activator", "-n", "knative-serving")["spec"]["template"]["spec"]
    )
    assert "no changes" in project.cli("diff")
