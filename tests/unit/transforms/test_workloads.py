import pytest

from knative_stack.kube.paths import POD_SPEC, get

ACTIVATOR = "Deployment/knative-serving/activator"
CONTROLLER = "Deployment/knative-serving/controller"
HPA = "HorizontalPodAutoscaler/knative-serving/activator"
KOURIER = "Service/kourier-system/kourier"
DIGEST = "@sha256:" + "a" * 64


def main(deployment):
    return get(deployment, POD_SPEC)["containers"][0]


def test_only_the_declared_request_changes(objects_of):
    before, after = (main(objects_of(workloads=w)[ACTIVATOR]) for w in ({}, {"activator": {"requests": {"cpu": 0.05}}}))
    assert after["resources"]["requests"] == before["resources"]["requests"] | {"cpu": "50m"}
    assert after["resources"]["limits"] == before["resources"]["limits"]


def test_a_deployments_own_setting_wins_over_the_default(objects_of):
    objects = objects_of(workloads={"default": {"requests": {"cpu": "20m"}}, "activator": {"requests": {"cpu": "50m"}}})
    assert [main(objects[name])["resources"]["requests"]["cpu"] for name in (ACTIVATOR, CONTROLLER)] == ["50m", "20m"]


def test_under_an_hpa_replicas_is_its_minimum(objects_of):
    objects = objects_of(
        workloads={"default": {"replicas": 2}, "activator": {"maxReplicas": 4, "targetCpuUtilization": 400}}
    )
    assert "replicas" not in objects[ACTIVATOR]["spec"]
    assert objects[CONTROLLER]["spec"]["replicas"] == 2
    spec = objects[HPA]["spec"]
    assert (spec["minReplicas"], spec["maxReplicas"]) == (2, 4)
    assert spec["metrics"][0]["resource"]["target"]["averageUtilization"] == 400


def test_a_budget_by_one_field_drops_the_other_and_is_made_where_there_is_none(objects_of):
    objects = objects_of(workloads={"default": {"disruptionBudget": {"maxUnavailable": 1}}})
    for name in ("activator", "controller"):
        spec = objects[f"PodDisruptionBudget/knative-serving/{name}-pdb"]["spec"]
        assert (spec["maxUnavailable"], spec.get("minAvailable")) == (1, None)


@pytest.mark.parametrize(("replicas", "drains"), [(4, False), (5, True)])
def test_a_budget_that_lets_no_node_drain_is_warned_of(advice_of, replicas, drains):
    assert ("can be drained" not in advice_of(workloads={"activator": {"replicas": replicas}})) == drains


@pytest.mark.parametrize(
    ("workloads", "message"),
    [
        ({"activater": {}}, 'Did you mean "activator"?\n  It has: activator, autoscaler'),
        (
            {"activator": {"requests": {"cpu": 2}}},
            "workloads.activator.requests.cpu: Deployment/knative-serving/activator would request 2",
        ),
        ({"net-kourier-controller": {"containers": {"kourier": {}}}}, "The containers: controller"),
        ({"controller": {"maxReplicas": 3}}, "controller has no HPA"),
        ({"activator": {"replicas": 21}}, "expected 1 to its maximum of 20"),
        ({"activator": {"labels": {"app": "other"}}}, "finds its pods by"),
        ({"activator": {"requests": {"cpus": 1}}}, "expected cpu, memory"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(error_of, workloads, message):
    assert message in error_of(workloads=workloads)


def test_the_override_of_the_minimum_kubernetes_reaches_every_container(objects_of):
    deployments = [obj for obj in objects_of(kubernetesMinVersion="1.30.0").values() if obj["kind"] == "Deployment"]
    assert len(deployments) == 6
    assert all({"name": "KUBERNETES_MIN_VERSION", "value": "v1.30.0"} in main(d)["env"] for d in deployments)


def test_node_ports_and_an_address(objects_of):
    gateway = {"nodePorts": {"http": 30080}, "loadBalancerIP": "192.0.2.7", "annotations": {"a": True}}
    service = objects_of(gateway=gateway)[KOURIER]
    assert [port.get("nodePort") for port in service["spec"]["ports"]] == [30080, None]
    assert (service["spec"]["loadBalancerIP"], service["metadata"]["annotations"]["a"]) == ("192.0.2.7", "true")


@pytest.mark.parametrize(
    ("gateway", "message"),
    [
        ({"image": "envoyproxy/envoy:v1.37-latest"}, "an image with its digest"),
        ({"serviceType": "ClusterIP", "nodePorts": {"http": 30080}}, "a ClusterIP Service has no nodePorts"),
        ({"serviceType": "NodePort", "loadBalancerIP": "192.0.2.7"}, "a NodePort Service has no loadBalancerIP"),
    ],
)
def test_a_gateway_setting_that_cannot_work_is_refused(error_of, gateway, message):
    assert message in error_of(gateway=gateway)


def test_an_envoy_of_another_series_is_warned_of(advice_of):
    assert "pins Envoy v1.30" in advice_of(gateway={"image": f"envoyproxy/envoy:v1.30.1{DIGEST}"})
    assert not advice_of(gateway={"image": f"envoyproxy/envoy:v1.37.2{DIGEST}"})


@pytest.mark.parametrize("budget", [{}, {"minAvailable": 1, "maxUnavailable": 1}])
def test_a_budget_takes_one_bound(error_of, budget):
    error = error_of(workloads={"activator": {"disruptionBudget": budget}})
    assert "needs exactly one of minAvailable and maxUnavailable" in error


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gateway": {"nodePorts": {"http": 8080}}}, "8080 is outside 30000–32767"),
        ({"workloads": {"webhook": {"requests": {"memory": "100m"}}}}, "100m of memory is less than 1Mi"),
        ({"approval": {"approvers": {"a": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5"}}}, "until approval.required is true"),
    ],
)
def test_a_value_that_is_valid_and_probably_not_meant_is_a_warning(advice_of, values, message):
    assert message in advice_of(**values)


def test_a_key_one_level_too_high_is_shown_its_section(error_of):
    assert "serviceType: unknown key. It belongs under gateway." in error_of(serviceType="ClusterIP")
    assert "http: unknown key. It belongs under nodePorts." in error_of(gateway={"http": 30080})


def test_a_variable_that_knative_sets_is_refused(error_of):
    assert "env has PORT, which Knative sets" in error_of(services={"default/a": {"image": "a", "env": {"PORT": 80}}})
