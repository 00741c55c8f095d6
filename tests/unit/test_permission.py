"""The hooks' rule, and the comparison of Pulumi's state with the report."""

import itertools

import pytest

from knative_stack.changes import Action
from knative_stack.changes.permission import Operation, is_permitted
from knative_stack.checks.state import StateEntry, check_state, unlisted_in_state
from knative_stack.components.state import export_resources, state_of
from knative_stack.kube.bookkeeping import INVENTORY
from knative_stack.kube.objects import DEPLOYMENT, NAMESPACE, SECRET, ObjectRef
from tests.unit.cluster_model import cluster, edited, facts

CASES = list(itertools.product(Operation, [None, *Action], [False, True], [False, True]))
TOKEN = ObjectRef(*SECRET, "default", "token")


def permitted():
    return [case for case in CASES if is_permitted(*case[:2], as_declared=case[2], loses_fields=case[3])]


def test_an_object_is_deleted_or_replaced_only_if_the_report_says_so():
    destructive = {(op, listed) for op, listed, _, _ in permitted() if op in (Operation.DELETE, Operation.REPLACE)}
    assert destructive == {
        (Operation.DELETE, Action.DELETE),
        (Operation.DELETE, Action.REPLACE),
        (Operation.REPLACE, Action.REPLACE),
    }


def test_an_unlisted_object_is_written_only_if_that_changes_nothing():
    unlisted = {(op, as_declared) for op, listed, as_declared, _ in permitted() if listed is None}
    assert unlisted == {(Operation.CREATE, True), (Operation.UPDATE, True)}


def test_no_write_removes_a_field_that_is_not_listed():
    assert not [case for case in permitted() if case[3]]


@pytest.mark.parametrize("listed", [Action.CREATE, Action.ADOPT, Action.CHANGE])
def test_a_listed_write_goes_through_whatever_the_state_has(listed):
    assert all(
        is_permitted(op, listed, as_declared=False, loses_fields=False) for op in (Operation.CREATE, Operation.UPDATE)
    )


def resource(ancestors, token, key, provider="p::1", **more):
    urn = f"urn:pulumi:s::p::{ancestors}${token}::knative-{key}"
    return {"urn": urn, "type": token, "id": key, "custom": True, "provider": provider} | {
        "outputs": {"metadata": {"uid": key}},
        **more,
    }


SERVING = "knative-stack:index:KnativeServing"
IN_A_PART = f"{SERVING}$knative-stack:index:Part$kubernetes:yaml:ConfigFile"


def test_of_a_state_only_the_stacks_own_objects_count():
    resources = [
        resource(f"mine:index:Platform${IN_A_PART}", "kubernetes:core/v1:Secret", "default/token"),
        resource(IN_A_PART, "kubernetes:rbac.authorization.k8s.io/v1:ClusterRole", "a:b"),
        resource(SERVING, "kubernetes:core/v1:ConfigMap", INVENTORY.key),
        resource(SERVING, "kubernetes:core/v1:ConfigMap", "default/the-programs-own"),
        resource("kubernetes:yaml:ConfigFile", "kubernetes:core/v1:Secret", "default/theirs"),
        resource(IN_A_PART, "kubernetes:core/v1:Secret", "default/deleted", pendingReplacement=True),
    ]
    assert set(state_of(resources, "renamed", {"default/token"})) == {
        TOKEN,
        INVENTORY,
        ObjectRef("rbac.authorization.k8s.io", "ClusterRole", "", "a:b"),
    }


def test_of_two_clusters_in_one_state_only_this_one_counts():
    providers = [
        {"urn": f"urn:pulumi:s::p::pulumi:providers:kubernetes::{name}", "id": "1", "inputs": {"context": name}}
        | {"type": "pulumi:providers:kubernetes"}
        for name in ("test", "other")
    ]
    secrets = [
        resource(IN_A_PART, "kubernetes:core/v1:Secret", key, f"{provider['urn']}::1")
        for key, provider in zip(("default/token", "default/far"), providers, strict=True)
    ]
    assert set(state_of(providers + secrets, "test", set())) == {TOKEN}
    assert state_of(providers[1:] + secrets[1:], "test", {"another"}) == {}


def test_what_only_the_state_has_is_refused_unless_pulumi_merely_forgets_it(stack_of, release):
    known = facts(stack_of(), release, cluster(stack_of(), release))
    refs = [*known.desired.objects, TOKEN, INVENTORY, ObjectRef(*NAMESPACE, "", "shop")]
    state = {ref: StateEntry(f"urn:{ref}$x", "v1") for ref in refs}
    assert list(unlisted_in_state(known, state)) == [TOKEN]
    (finding,) = check_state(known, state, [TOKEN])
    assert finding.level == "refused"
    assert finding.message.endswith("--yes 'urn:Secret/default/token$x'")


def test_a_lost_state_is_not_rebuilt_over_a_hand_edit_that_any_write_would_remove(stack_of, release):
    stack = stack_of(workloads={"activator": {"tolerations": "key=a,operator=exists"}})
    live, ref = cluster(stack, release), ObjectRef(*DEPLOYMENT, "knative-serving", "activator")
    both = [{"key": key, "operator": "Exists"} for key in "ab"]
    live.objects[ref] = edited(live.objects[ref], ("spec", "template", "spec", "tolerations"), both)
    known = facts(stack, release, live)
    assert (known.changes.objects, known.changes.lose_fields_on_any_write) == ({}, {ref})
    assert [finding.level for finding in check_state(known, {}, [])] == ["refused"]
    assert list(check_state(known, {ref: StateEntry("urn", "apps/v1")}, [])) == []


@pytest.mark.parametrize("deployment", ["null", "{}", '{"resources": null}'])
def test_the_state_of_a_new_stack_is_empty_however_pulumi_prints_it(deployment):
    assert export_resources(["echo", f'{{"version": 3, "deployment": {deployment}}}']) == []
