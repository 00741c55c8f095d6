"""A kind is its group and its name. Two kinds of one name share no rules, and their objects share no label."""

from dataclasses import replace

import pytest
import yaml

from knative_stack.approval.decision import decide
from knative_stack.desired import build
from knative_stack.desired.stages import Stage
from knative_stack.errors import ConfigError
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.objects import SERVICE, ObjectRef
from tests.unit.cluster_model import cluster, edited, facts, findings

CORE, APP = ObjectRef(*SERVICE, "default", "site"), ObjectRef(*KNATIVE_SERVICE, "default", "site")
SERVICES = {"default/site": {"image": "dev.local/site"}}
CORE_SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "site"}, "spec": {"ports": [{"port": 80}]}}


@pytest.fixture
def stack_with(stack_of, tmp_path):
    def stack(*objects, **values):
        (tmp_path / "more.yaml").write_text(yaml.safe_dump_all(objects))
        return replace(stack_of(manifests=["more.yaml"] if objects else [], **values), folder=tmp_path)

    return stack


def reported(known):
    change = decide(known.stack, known.desired, known.live, known.changes).change
    return {entry.object: entry.action for entry in change.objects}


def test_a_custom_kind_has_none_of_the_rules_of_a_built_in_one_of_its_name(stack_with, release):
    def role(group, **fields):
        return {"apiVersion": f"{group}/v1", "kind": "Role", "metadata": {"name": "a", "namespace": "default"}} | fields

    roles = role("rbac.authorization.k8s.io", rules=[]), role("iam.example", spec={"policy": "a"})
    desired = build(stack_with(*roles), release)
    assert [desired.stage(ObjectRef.of(each)) for each in roles] == [Stage.FOUNDATION, Stage.EXTRAS]


def test_a_report_names_the_group_only_where_two_objects_would_share_a_label(stack_with, stack_of, release):
    live = cluster(stack_with(CORE_SERVICE), release)
    assert reported(facts(stack_of(services=SERVICES), release, live)) == {
        "Service/default/site": "deleted",
        "Service.serving.knative.dev/default/site": "created",
    }
    empty = cluster(stack_of(), release)
    assert reported(facts(stack_of(services=SERVICES), release, empty)) == {"Service/default/site": "created"}


@pytest.mark.parametrize(("target", "patched"), [("Service/default/site", CORE), (APP.qualified, APP)])
def test_a_patch_reaches_the_one_that_it_names(stack_with, release, target, patched):
    patches = [{"target": target, "patch": {"metadata": {"labels": {"a": "b"}}}}]
    objects = build(stack_with(CORE_SERVICE, services=SERVICES, patches=patches), release).objects
    assert [ref for ref in (CORE, APP) if "labels" in objects[ref]["metadata"]] == [patched]


@pytest.mark.parametrize(("target", "kept"), [("Service/default/site", CORE), (APP.qualified, APP)])
def test_a_removal_is_for_the_one_that_it_names(stack_with, stack_of, release, target, kept):
    live = cluster(stack_with(CORE_SERVICE, services=SERVICES), release)
    changes = facts(stack_of(removals={target: "keep"}), release, live).changes
    assert [ref for ref in (CORE, APP) if changes.action(ref) == "kept"] == [kept]


def test_the_line_that_gives_up_a_hand_edit_names_the_group(stack_with, release):
    live = cluster(stack_with(CORE_SERVICE, services=SERVICES), release)
    live.objects[APP] = edited(live.objects[APP], ("metadata", "labels", "a"), "b")
    newer = {"default/site": {"image": "dev.local/site:2"}}

    def said(target):
        discard = [{"target": target, "path": "metadata.labels"}]
        return findings(stack_with(CORE_SERVICE, services=newer, discard=discard), release, live)

    assert "knative-stack:discard: [{target: Service.serving.knative.dev/default/site," in said(str(CORE))
    assert "It is discarded now" in said(APP.qualified)


def test_a_second_copy_of_one_object_is_still_refused(stack_with, release):
    copy = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "knative-serving"}}
    with pytest.raises(ConfigError, match=r"Namespace/knative-serving comes from .* already"):
        build(stack_with(copy), release)
