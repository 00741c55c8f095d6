from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knative_stack.changes.comparison import RESTARTED_AT, Surroundings, compare_object
from knative_stack.changes.deviations import deviations
from knative_stack.kinds import normalized
from knative_stack.kube.bookkeeping import FIELD_MANAGER, stamp, with_annotations
from knative_stack.kube.declared_fields import declared_fields_annotation
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.ownership import Writer
from knative_stack.kube.paths import POD_SPEC, Item, container, get, put
from knative_stack.kube.runtime import CLUSTER_IP, REPLICAS
from tests.unit.cluster_model import edited, owned

CPU = (*container("main"), "resources", "requests", "cpu")
ENV = (*container("main"), "env")
HAND = (*ENV, Item("name", "HAND"))


CHANGES, EDIT_LOST, EDIT_STAYS, LEFT_OVER = "changes", "a hand edit is lost", "a hand edit stays", "left over"


def deployment(cpu="50m", env=(), labels=(), **pod):
    main = {"name": "main", "image": "a:1", "resources": {"requests": {"cpu": cpu}}}
    main |= {"env": [{"name": name, "value": value} for name, value in env]} if env else {}
    metadata = {"name": "d", "namespace": "n"} | ({"labels": dict(labels)} if labels else {})
    spec = {"template": {"spec": {"containers": [main], **pod}}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def installed(obj):
    return owned(with_annotations(stamp(obj, "test"), declared_fields_annotation(obj)), FIELD_MANAGER)


def outcome(live, wanted, releases=(), autoscaled=False):
    """What becomes of each field that the report mentions."""
    ref = ObjectRef.of(wanted)
    hpa = {ObjectRef("autoscaling", "HorizontalPodAutoscaler", "n", "h"): {"spec": {"scaleTargetRef": {"name": "d"}}}}
    around = Surroundings(hpa if autoscaled else {}, {}, "test", [{ref: obj} for obj in releases])
    found = {}
    for deviation, writer, is_changed in compare_object(live, wanted, around).fields:
        if writer == Writer.PERSON:
            found[deviation.path] = EDIT_LOST if is_changed else EDIT_STAYS
        elif is_changed or writer == Writer.STACK:
            found[deviation.path] = CHANGES if is_changed else LEFT_OVER
    return found


NAMES = st.dictionaries(st.sampled_from("ABCD"), st.sampled_from("12")).map(lambda d: list(d.items()))
DEPLOYMENTS = st.builds(
    deployment,
    cpu=st.sampled_from(["50m", "0.05", "1", "1000m"]),
    env=NAMES,
    labels=NAMES,
    dnsPolicy=st.sampled_from(["ClusterFirst", "Default"]),
    tolerations=st.none()
    | st.lists(st.sampled_from([{"key": "a"}, {"key": "b"}, {"key": "a", "value": "x"}]), min_size=1),
)


@given(DEPLOYMENTS)
def test_an_object_does_not_differ_from_itself_as_installed(obj):
    assert outcome(installed(obj), obj) == {}


@given(DEPLOYMENTS, DEPLOYMENTS)
def test_the_listed_fields_lead_from_the_live_object_to_the_wanted_one_and_none_is_idle(live, wanted):
    def unordered(obj):
        return put(normalized(obj), ENV, sorted(get(obj, ENV) or [], key=str) or None)

    found = [d for d in deviations(live, wanted) if not d.reordered and not d.foldable]
    assert unordered(reduce(lambda obj, d: put(obj, d.path, d.wanted), found, live)) == unordered(wanted)
    assert all(normalized(put(live, d.path, d.wanted)) != normalized(live) for d in found)
    assert all(d.live == get(live, d.path) for d in found)


@given(DEPLOYMENTS, DEPLOYMENTS)
def test_no_difference_goes_unlisted_and_none_of_our_own_is_a_hand_edit(old, new):
    result = outcome(installed(old), new)
    assert bool(result) == (normalized(old) != normalized(new))
    assert set(result.values()) <= {CHANGES}


@given(DEPLOYMENTS, DEPLOYMENTS)
def test_a_hand_edit_is_always_reported_and_stays(old, new):
    live = edited(installed(old), HAND, {"name": "HAND", "value": "x"})
    assert outcome(live, new)[HAND] == EDIT_STAYS


@given(DEPLOYMENTS, DEPLOYMENTS)
def test_what_a_controller_adds_never_shows(old, new):
    live = edited(installed(old), ("metadata", "annotations", "theirs"), "x", "a-controller")
    assert outcome(live, new) == outcome(installed(old), new)


def test_quantities_go_by_value_and_lists_by_name():
    live = deployment("1000m", [("A", "1"), ("B", "1")])
    assert [d.path for d in deviations(live, deployment("1", [("B", "2")])) if not d.foldable] == [
        (*ENV, Item("name", "B"), "value"),
        (*ENV, Item("name", "A")),
    ]


def test_a_new_order_is_a_change():
    (found,) = deviations(deployment(env=[("A", "1"), ("B", "1")]), deployment(env=[("B", "1"), ("A", "1")]))
    assert (found.path, found.live, found.wanted) == (ENV, ["A", "B"], ["B", "A"])


def test_the_api_servers_spelling_of_a_declared_value_causes_no_update():
    wanted = deployment("1000m", [("A", "")])
    live = put(put(installed(wanted), CPU, "1"), (*ENV, Item("name", "A"), "value"), None)
    assert outcome(edited(live, HAND, {"name": "HAND"}), wanted) == {HAND: EDIT_STAYS}


def test_an_adoption_loses_no_hand_edit():
    live = edited(owned(deployment(), "kubectl-client-side-apply"), HAND, {"name": "HAND", "value": "x"})
    assert outcome(live, deployment("60m")) == {CPU: CHANGES, HAND: EDIT_STAYS}


def test_an_item_added_to_a_list_without_names_is_lost_in_an_adoption_too():
    path = (*POD_SPEC, "tolerations")
    live = owned(deployment(tolerations=[{"key": "a"}, {"key": "b"}]), "kubectl-edit")
    assert outcome(live, deployment(tolerations=[{"key": "a"}])) == {path: EDIT_LOST}


def test_a_rollout_restart_is_no_drift_and_stays():
    live = edited(installed(deployment()), RESTARTED_AT, "now", "kubectl-rollout")
    assert outcome(live, deployment()) == {}
    assert RESTARTED_AT not in outcome(live, deployment(labels={"a": "b"}))


@pytest.mark.parametrize(("autoscaled", "expected"), [(True, None), (False, EDIT_STAYS)])
def test_kubectl_scale_survives_an_update_and_under_an_hpa_never_shows(autoscaled, expected):
    live = edited(installed(deployment()), REPLICAS, 5, "kubectl", "scale")
    assert outcome(live, deployment("60m"), autoscaled=autoscaled).get(REPLICAS) == expected


def test_what_an_older_release_declared_is_no_hand_edit():
    older, path = deployment(env=[("OLD", "1")]), (*ENV, Item("name", "OLD"))
    assert outcome(owned(older, "kubectl"), deployment(), releases=[older]) == {path: CHANGES}
    adopted = edited(installed(deployment()), path, get(older, path), "kubectl")
    assert outcome(adopted, deployment(), releases=[older]) == {path: LEFT_OVER}
    assert outcome(adopted, deployment("60m"), releases=[older])[path] == CHANGES


def manifest(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "namespace": "n"}, "spec": spec}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"selfSigned": {}}),
        ({"selfSigned": {}}, {}),
        ({}, {"allow": []}),
        ({}, {"restartPolicy": "Always"}),
    ],
)
def test_in_a_custom_resource_nothing_is_taken_for_a_default(old, new):
    before, after = (manifest("example.com/v1", "Issuer", name="a", **spec) for spec in (old, new))
    assert outcome(installed(before), after) == {("spec", *old, *new): CHANGES}


def test_a_cluster_ip_shows_only_where_it_is_or_was_declared():
    plain = manifest("v1", "Service", type="ClusterIP")
    fixed, moved = (put(plain, CLUSTER_IP, ip) for ip in ("10.0.0.1", "10.0.0.2"))
    assert outcome(put(installed(plain), CLUSTER_IP, "10.0.0.1"), plain) == {}
    assert outcome(installed(fixed), moved) == outcome(installed(fixed), plain) == {CLUSTER_IP: CHANGES}


@pytest.mark.parametrize(("old", "new"), [(0, False), (True, 1), ([{"a": 1}], [{"a": True}])])
def test_in_a_custom_resource_a_number_is_no_boolean(old, new):
    before, after = (manifest("example.com/v1", "Widget", on=value) for value in (old, new))
    assert outcome(installed(before), after) == {("spec", "on"): CHANGES}


@pytest.mark.parametrize("manager", ["kubectl-edit", "kn", "a-script"])
@pytest.mark.parametrize(
    ("declared", "path"),
    [
        (
            manifest("networking.k8s.io/v1", "NetworkPolicy", ingress=[{"from": [{"podSelector": {}}]}]),
            ("spec", "ingress"),
        ),
        (manifest("rbac.authorization.k8s.io/v1", "Role") | {"rules": [{"verbs": ["get"]}]}, ("rules",)),
    ],
)
def test_an_addition_to_a_declared_list_is_drift_whoever_made_it(declared, path, manager):
    live = edited(installed(declared), path, get(declared, path) * 2, manager)
    assert outcome(live, declared) == {path: EDIT_STAYS}
    assert outcome(live, put(declared, ("metadata", "labels"), {"a": "b"}))[path] == EDIT_LOST


@pytest.mark.parametrize(("manager", "expected"), [("openshift-controller", None), ("kubectl-edit", EDIT_STAYS)])
def test_a_controller_may_extend_a_service_accounts_secrets_and_a_person_may_not(manager, expected):
    declared = manifest("v1", "ServiceAccount") | {"imagePullSecrets": [{"name": "ours"}]}
    theirs = ("imagePullSecrets", Item("name", "theirs"))
    live = edited(installed(declared), theirs, {"name": "theirs"}, manager)
    assert outcome(live, declared).get(theirs) == expected


def test_what_admission_appended_to_our_list_is_no_change_and_what_we_dropped_from_it_is():
    path, ours, theirs = (*POD_SPEC, "tolerations"), {"key": "a"}, {"key": "b"}
    admitted = put(installed(deployment(tolerations=[ours])), path, [ours, theirs])
    assert outcome(admitted, deployment("60m", tolerations=[ours])) == {CPU: CHANGES}
    assert outcome(installed(deployment(tolerations=[ours, theirs])), deployment(tolerations=[ours])) == {path: CHANGES}


def test_a_pull_policy_that_admission_set_is_no_change():
    live = put(installed(deployment()), (*container("main"), "imagePullPolicy"), "Always")
    assert outcome(live, deployment("60m")) == {CPU: CHANGES}


def test_a_zero_value_that_the_server_replaced_stays_settled_through_other_changes():
    probe = (*container("main"), "livenessProbe", "periodSeconds")
    live = put(installed(put(deployment(), probe, 0)), probe, 10)
    assert outcome(live, put(deployment("60m"), probe, 0)) == {CPU: CHANGES}
    assert outcome(edited(live, probe, 20), put(deployment(), probe, 0)) == {probe: CHANGES}


def widget(**spec):
    return {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "n"}, "spec": spec}


def test_a_crds_defaults_are_listed_when_the_mapping_that_they_are_in_is_removed():
    weight = ("spec", "tuning", "weight")
    live = put(installed(widget(size=1, tuning={"name": "a"})), weight, 5)
    for wanted, removed in ((widget(size=1), [weight]), (widget(size=1, tuning={"name": "b"}), [])):
        comparison = compare_object(live, wanted, Surroundings(stack="test"))
        assert [each.path for each in comparison.left_to_cluster] == removed


def test_the_defaults_of_an_empty_list_item_are_listed_when_the_list_is_removed():
    ports = ("spec", "ports")
    live = put(installed(widget(size=1, ports=[{}])), ports, [{"containerPort": 0}])
    assert outcome(live, widget(size=1)) == {(*ports, Item("containerPort", 0)): CHANGES}


def test_the_defaults_beside_a_zero_value_that_was_never_stored_are_listed_when_it_is_removed():
    probe = (*container("main"), "livenessProbe", "httpGet")
    live = put(installed(put(deployment(), probe, {"scheme": ""})), probe, {"port": 0})
    live["metadata"]["managedFields"] = installed(deployment())["metadata"]["managedFields"]
    assert outcome(live, deployment()) == {(*probe, "port"): CHANGES}


@pytest.mark.parametrize("names", [("serviceAccount", "serviceAccountName"), ("serviceAccountName", "serviceAccount")])
def test_a_service_account_is_removed_under_both_of_its_names(names):
    declared, derived = ((*POD_SPEC, name) for name in names)
    live = put(installed(put(deployment(), declared, "robot")), derived, "robot")
    comparison = compare_object(live, deployment(), Surroundings(stack="test"))
    assert [each.path for each in (*comparison.changes, *comparison.left_to_cluster)] == [declared, derived]


@pytest.mark.parametrize(
    ("manager", "expected"), [("kubectl-patch", EDIT_STAYS), ("a-script", EDIT_STAYS), (FIELD_MANAGER, None)]
)
def test_an_addition_to_a_declared_list_inside_an_atomic_value_is_a_hand_edit_unless_our_write_got_it(
    manager, expected
):
    args, declared = ("spec", "run", "args"), widget(run={"args": ["a"]})
    live = put(installed(declared), args, ["a", "b"])
    live["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:spec": {"f:run": {}}}}]
    if manager == FIELD_MANAGER:
        live["metadata"]["managedFields"].append({"manager": "a-controller", "fieldsV1": {"f:other": {}}})
    assert outcome(live, declared).get(args) == expected
