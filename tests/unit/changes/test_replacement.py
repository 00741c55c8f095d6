"""What the differ predicts of fixed fields, of other owners and of Knative's defaults."""

import dataclasses

import pytest
import yaml

from knative_stack.changes import Action
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import POD_SPEC, Item, put
from tests.unit.cluster_model import cluster, edited, facts, findings, pod

WEB = ObjectRef(*KNATIVE_SERVICE, "default", "web")
CONTAINERS = (*POD_SPEC, "containers")


def thing(kind, **body):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a", "namespace": "default"}, **body}


@pytest.fixture
def stack_with(stack_of, tmp_path):
    def stack(obj):
        (tmp_path / "a.yaml").write_text(yaml.safe_dump(obj))
        return dataclasses.replace(stack_of(manifests="a.yaml"), folder=tmp_path)

    return stack


@pytest.mark.parametrize(
    ("old", "new", "action", "left_alone"),
    [
        (thing("Secret"), thing("Secret", type="Opaque"), Action.CHANGE, []),
        (thing("Secret", type="Opaque"), thing("Secret"), Action.CHANGE, [("type",)]),
        (thing("Secret"), thing("Secret", type="a/b"), Action.REPLACE, None),
        (thing("ConfigMap", data={"a": "1"}), thing("ConfigMap", data={"a": "2"}), Action.CHANGE, []),
        (
            thing("ConfigMap", data={"a": "1"}),
            thing("ConfigMap", data={"a": "2"}, immutable=True),
            Action.REPLACE,
            None,
        ),
        (thing("ConfigMap", immutable=True), thing("ConfigMap"), Action.REPLACE, None),
        (
            thing("Service", spec={"type": "LoadBalancer", "loadBalancerClass": "example.com/a"}),
            thing("Service", spec={"type": "LoadBalancer", "loadBalancerClass": "example.com/b"}),
            Action.REPLACE,
            None,
        ),
        (
            thing("ConfigMap", data={"a": "1"}),
            thing("ConfigMap", data={"a": "1"}, immutable=True),
            Action.CHANGE,
            [("binaryData",)],
        ),
    ],
)
def test_a_fixed_field_replaces_the_object_only_if_its_value_changes(stack_with, release, old, new, action, left_alone):
    live, ref = cluster(stack_with(old), release), ObjectRef.of(new)
    if ref.kind == "Secret":
        live.objects[ref] |= {"type": "Opaque"}  # As the API server fills it in.
    changes = facts(stack_with(new), release, live).changes
    assert {ref: change.action for ref, change in changes.objects.items()} == {ref: action}
    assert left_alone is None or changes.left_alone[ref] == left_alone
    assert changes.objects[ref].loses_data == (action == Action.REPLACE and ref.kind == "Secret")


def test_a_replacement_lists_the_keys_that_others_added_and_loses_a_hand_edit_only_if_told(stack_with, release):
    live, ref = cluster(stack_with(thing("Secret")), release), ObjectRef.of(thing("Secret"))
    live.objects[ref] = edited(live.objects[ref], ("data", "theirs"), "eA==", "a-controller")
    live.objects[ref] = edited(live.objects[ref], ("metadata", "labels", "a"), "b", "kubectl", "status")
    stack = stack_with(thing("Secret", type="a/b"))
    assert {field.path[-1] for field in facts(stack, release, live).changes.fields(ref)} == {"type", "theirs", "a"}
    assert "and this change would delete it" in findings(stack, release, live)


def test_a_claim_is_not_replaced_for_a_dropped_field_or_while_it_is_mounted(stack_with, release):
    def pvc(**spec):
        return thing("PersistentVolumeClaim", spec={"accessModes": ["ReadWriteOnce"], **spec})

    live, ref = cluster(stack_with(pvc(storageClassName="fast")), release), ObjectRef.of(pvc())
    changes = facts(stack_with(pvc()), release, live).changes
    assert (changes.action(ref), changes.fields(ref)) == (Action.CHANGE, [])
    assert ("spec", "storageClassName") in changes.left_alone[ref]
    live.pods.append(pod("db", 1, pvcs=("a",)))
    assert "while Pod/default/db mounts it" in findings(stack_with(pvc(storageClassName="slow")), release, live)


def test_a_node_port_stays_as_long_as_a_type_that_was_set_by_hand(stack_with, release):
    service = thing("Service", spec={"ports": [{"port": 80}]})
    live, ref = cluster(stack_with(service), release), ObjectRef.of(service)
    live.objects[ref] = edited(live.objects[ref], ("spec", "type"), "NodePort")
    live.objects[ref] = put(live.objects[ref], ("spec", "ports", Item("port", 80), "nodePort"), 30001)
    assert facts(stack_with(service), release, live).changes.objects == {}


def test_an_adoption_that_needs_a_replacement_is_refused(stack_with, release):
    live = cluster(stack_with(thing("Secret")), release, by="kubectl")
    assert "an adoption cannot replace one" in findings(stack_with(thing("Secret", type="a/b")), release, live)


@pytest.mark.parametrize(
    ("mark", "owner"),
    [
        (("labels", "kustomize.toolkit.fluxcd.io/name"), "Flux's Kustomization x"),
        (("annotations", "objectset.rio.cattle.io/owner-gvk"), "K3s's auto-deploy controller"),
    ],
)
def test_what_another_tool_took_over_is_neither_written_nor_deleted(stack_with, stack_of, release, mark, owner):
    stack, ref = stack_with(thing("Secret")), ObjectRef.of(thing("Secret"))
    live = cluster(stack, release)
    live.objects[ref] = edited(live.objects[ref], ("metadata", *mark), "x", "a-controller")
    assert f"refused: {owner}" in findings(stack, release, live)
    assert "and this change would delete it" in findings(stack_of(), release, live)
    live.objects[ref] = put(live.objects[ref], ("metadata", "labels", "knative-stack/stack"), None)
    assert facts(stack_of(), release, live).changes.objects == {}


def service_changes(stack_of, release, old, new, defaults, filled_in=()):
    def stack(service):
        services = {"default/web": {"image": "dev.local/web"} | service}
        return stack_of(services=services, configMaps={"config-defaults": defaults})

    live = cluster(stack(old), release)
    for path, value in dict(filled_in).items():
        live.objects[WEB] = put(live.objects[WEB], path, value)
    changes = facts(stack(new), release, live).changes
    assert changes.hand_edits == {}
    return {field.path[-1]: (field.live, field.wanted) for field in changes.fields(WEB)}, changes.left_alone[WEB]


@pytest.mark.parametrize(("default", "expected"), [(300, {}), (100, {"timeoutSeconds": (300, 100)})])
def test_a_value_that_is_no_longer_declared_becomes_the_configured_default(stack_of, release, default, expected):
    defaults = {"revision-timeout-seconds": default}
    filled_in = {(*POD_SPEC, "responseStartTimeoutSeconds"): 100} if default < 300 else {}
    assert service_changes(stack_of, release, {"timeoutSeconds": 300}, {}, defaults, filled_in)[0] == expected


@pytest.mark.parametrize(("named", "expected"), [({}, {"cpu": (None, "20m")}), ({"revision": "web-v1"}, {})])
def test_a_write_fills_in_a_new_default_unless_the_revision_keeps_its_name(stack_of, release, named, expected):
    new = named | {"traffic": [{"percent": 100, "tag": "a"}]}
    fields, left_alone = service_changes(stack_of, release, named, new, {"revision-cpu-request": "20m"})
    assert fields.keys() - expected.keys() == {"traffic"}
    assert fields.get("cpu") == expected.get("cpu")
    assert (CONTAINERS in left_alone) == bool(named)


def test_a_new_default_is_said_to_make_a_revision_of_the_services_that_lack_the_field(stack_of, release):
    services = {"default/web": {"image": "dev.local/web"}, "default/own": {"image": "a", "requests": {"cpu": 1}}}
    services["default/named"] = {"image": "a", "revision": "named-v1"}
    live = cluster(stack_of(services=services), release)
    live.services = {ref: obj for ref, obj in live.objects.items() if ref.type == KNATIVE_SERVICE}
    stack = stack_of(services=services, configMaps={"config-defaults": {"revision-cpu-request": "20m"}})
    said = findings(stack, release, live)
    assert "The new defaults make a new revision of default/web.\n" in said
    assert "The new defaults can restart the pods of default/named, default/web.\n" in said
    assert "The new defaults leave default/named stuck" in said
    services["default/named"]["revision"] = "named-v2"
    renamed = stack_of(services=services, configMaps=stack.config.written()["configMaps"])
    assert "stuck" not in findings(renamed, release, live)
