"""Every way in which Knative can be told to run more, or larger, pods counts against the reserve."""

import pytest

from knative_stack.forecast.rollouts import play
from knative_stack.knative.serving.names import SERVICE_LABEL, config_map
from knative_stack.knative.serving.revision_pods import revision_requests
from knative_stack.kube.objects import to_yaml
from tests.unit.cluster_model import cluster, edited, facts, findings, pod
from tests.unit.team_model import WEB

SIDECAR = "queue.sidecar.serving.knative.dev"
ONE_POD = {"autoscaling.knative.dev/min-scale": "1"}
RESERVE = {"reserve": {"cpu": "2"}}


def service(annotations, cpu="100m", containers=1):
    container = {"image": "web"} | ({"resources": {"requests": {"cpu": cpu}}} if cpu else {})
    listed = [container | {"name": f"c{number}"} for number in range(containers)]
    listed[0]["ports"] = [{"containerPort": 80}]
    template = {"metadata": {"annotations": annotations}, "spec": {"containers": listed}}
    metadata = {"name": "web", "namespace": "default"}
    return {
        "apiVersion": "serving.knative.dev/v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {"template": template},
    }


@pytest.fixture
def live(stack_of, release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    snapshot = cluster(stack_of(), release)
    snapshot.namespaced["serving.knative.dev/v1", "Service"] = True
    return snapshot


@pytest.mark.parametrize(
    ("declared", "maps", "millicores"),
    [
        (service({"autoscaling.knative.dev/minScale": "10"}), {}, 1250),
        (service({"autoscaling.knative.dev/min-scale": "+10", "autoscaling.knative.dev/minScale": "1"}), {}, 1250),
        (service(ONE_POD), {"config-deployment": {"queueSidecarCPURequest": "1"}}, 1100),
        (service(ONE_POD | {f"{SIDECAR}/cpu-resource-request": "1"}), {}, 1100),
        (service(ONE_POD | {f"{SIDECAR}/resourcePercentage": "8"}, "1"), {}, 1080),
        (service(ONE_POD, None, containers=2), {"config-defaults": {"revision-cpu-limit": "600m"}}, 1225),
        (service({}, "1"), {"config-autoscaler": {"enable-scale-to-zero": "false"}}, 1025),
    ],
)
def test_a_new_service(live, stack_of, release, tmp_path, declared, maps, millicores):
    (tmp_path / "web.yaml").write_text(to_yaml(declared))
    stack = stack_of(manifests=["web.yaml"], configMaps=maps, capacity=RESERVE)
    assert play(facts(stack, release, live)).growth("cpu") == millicores
    assert "refused: capacity.reserve" in findings(stack, release, live)


@pytest.mark.parametrize(
    ("maps", "millicores"),
    [({"config-deployment": {"queueSidecarCPURequest": "1"}}, 975), ({"config-autoscaler": {"min-scale": 9}}, 1000)],
)
def test_a_setting_that_reaches_a_service_of_someone_else(live, stack_of, release, maps, millicores):
    live.services[WEB] = service({})
    live.pods.append(pod("web-1", 125, labels={SERVICE_LABEL: "web"}))
    stack = stack_of(configMaps=maps, capacity=RESERVE)
    assert play(facts(stack, release, live)).growth("cpu") == millicores
    assert "refused: capacity.reserve" in findings(stack, release, live)


def test_a_setting_that_was_made_by_hand_and_stays(live, stack_of, release):
    ref = config_map("config-autoscaler")
    live.objects[ref] = edited(live.objects[ref], ("data", "min-scale"), "4")
    assert play(facts(stack_of(services={"default/web": {"image": "web"}}), release, live)).growth("cpu") == 100


def test_the_flag_for_the_sidecars_defaults_gives_it_memory():
    flags = {config_map("config-features"): {"data": {"queueproxy.resource-defaults": "Enabled"}}}
    assert revision_requests(service({}), flags)["memory"] == 400 * 2**20
