"""The feature flags that Services need. tests/e2e/test_settings.py holds the same cases to Knative's webhook."""

import json

import pytest

from knative_stack.knative.serving.flags import missing_flags
from knative_stack.knative.serving.names import config_map
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import put
from tests.unit.cluster_model import cluster, findings
from tests.unit.gated_fields import GATED_FIELDS, POD, service_with

FEATURES = "ConfigMap/knative-serving/config-features"
SECURE = {"config-features": {"secure-pod-defaults": "enabled"}}


@pytest.fixture
def manifest(tmp_path):
    def write(case, annotations=None):
        (tmp_path / "app.yaml").write_text(json.dumps(service_with(GATED_FIELDS[case][0], annotations)))
        return [str(tmp_path / "app.yaml")]

    return write


def flags_in(objects):
    return {key: value for key, value in objects[FEATURES]["data"].items() if key != "_example"}


@pytest.mark.parametrize("case", [case for case in GATED_FIELDS if case != "ephemeral"])
def test_just_the_flags_that_a_service_needs_are_turned_on(real, objects_of, manifest, case):
    assert flags_in(objects_of(manifests=manifest(case))) == dict.fromkeys(GATED_FIELDS[case][1], "enabled")


def test_a_flag_that_the_release_lacks_is_blamed_on_the_manifest(error_of, manifest):
    error = error_of(manifests=manifest("ephemeral"))
    assert error.startswith("manifests[0]: ")
    assert f"needs the flag {POD}volumes-ephemeral, which this release lacks" in error


def test_allowed_is_enough_for_some_flags_only(objects_of, error_of, manifest):
    allowed = {"config-features": {f"{POD}affinity": "allowed", f"{POD}init-containers": "allowed"}}
    assert flags_in(objects_of(manifests=manifest("affinity"), configMaps=allowed)) == allowed["config-features"]
    assert "init-containers: is allowed, and is needed" in error_of(
        manifests=manifest("initContainers"), configMaps=allowed
    )


def test_secure_pod_defaults_stand_in_for_the_low_port_capability_only(objects_of, manifest):
    assert flags_in(objects_of(manifests=manifest("low port"), configMaps=SECURE)) == SECURE["config-features"]
    assert missing_flags(
        service_with(GATED_FIELDS["capability"][0]),
        {config_map("config-features"): {"data": SECURE["config-features"]}},
    )


def test_flags_are_known_without_the_example(objects_of, manifest):
    patches = [{"target": FEATURES, "patch": {"data": {"_example": None}}}]
    assert flags_in(objects_of(manifests=manifest("tolerations"), patches=patches)) == {f"{POD}tolerations": "enabled"}
    assert flags_in(objects_of(manifests=manifest("sidecar"), patches=patches)) == {}


def test_an_annotation_that_needs_a_flag_to_have_effect_is_warned_of(advice_of, manifest):
    manifests = manifest("plain", {"features.knative.dev/queueproxy-podinfo": "enabled"})
    assert "does nothing until config-features has queueproxy.mount-podinfo" in advice_of(manifests=manifests)


@pytest.mark.parametrize(
    ("case", "before", "after", "lost"),
    [
        (
            "initContainers",
            {f"{POD}init-containers": "enabled"},
            {f"{POD}init-containers": "allowed"},
            "init-containers",
        ),
        ("emptyDir", {}, {f"{POD}volumes-emptydir": "disabled"}, "volumes-emptydir"),
        ("low port", {"secure-pod-defaults": "enabled"}, {}, "secure-pod-defaults"),
    ],
)
def test_taking_a_flag_from_anothers_service_is_refused(stack_of, release, case, before, after, lost):
    live = cluster(stack_of(configMaps={"config-features": before}), release)
    service = service_with(GATED_FIELDS[case][0])
    live.services[ObjectRef.of(service)] = service
    said = findings(stack_of(configMaps={"config-features": after}), release, live)
    assert "refused: This change turns off " in said
    assert f"{lost}, which Service/default/sample requires" in said


def test_a_service_can_stop_using_a_flag_that_is_off_already(stack_of, release):
    tolerant = {"default/a": {"image": "dev.local/a", "tolerations": [{"operator": "Exists"}]}}
    live = cluster(stack_of(services=tolerant), release)
    live.services = {ref: obj for ref, obj in live.objects.items() if ref.key == "default/a"}
    features = config_map("config-features")
    live.objects[features] = put(live.objects[features], ("data", f"{POD}tolerations"), None)
    plain = {"default/a": {"image": "dev.local/a"}}
    assert "refused" not in findings(stack_of(services=plain), release, live)


def test_giving_up_a_flag_and_changing_the_secure_defaults_takes_two_steps(stack_of, release):
    tolerant = {"default/a": {"image": "dev.local/a", "tolerations": [{"operator": "Exists"}]}}
    live = cluster(stack_of(services=tolerant), release)
    live.services = {ref: obj for ref, obj in live.objects.items() if ref.key == "default/a"}
    plain = {"default/a": {"image": "dev.local/a"}}
    assert "refused" not in findings(stack_of(services=plain), release, live)
    said = findings(stack_of(services=plain, configMaps=SECURE), release, live)
    assert "would still get the old secure-pod-defaults.\n  Keep it on for this one `up`" in said
    kept_on = {"config-features": SECURE["config-features"] | {f"{POD}tolerations": "enabled"}}
    assert "refused" not in findings(stack_of(services=plain, configMaps=kept_on), release, live)
