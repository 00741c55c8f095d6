"""Which pods a changed value replaces. tests/e2e/test_changing_apps.py has the same on a cluster."""

import json

import pytest

from knative_stack.changes.rolls import ON_TEMPLATE
from knative_stack.kube.bookkeeping import CHANGED_KEYS, TAKEN_UP
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import POD_METADATA, get, put
from tests.e2e.apps import config_map, deployment, knative_service, secret
from tests.unit.cluster_model import as_sent, cluster, edited, facts, findings, owned, pod

WHOLE = {"envFrom": [{"secretRef": {"name": "db"}}]}
ONE_KEY = {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "user"}}}]}
READERS = [
    deployment("whole", WHOLE),
    deployment("one-key", ONE_KEY),
    deployment("mounted", volumes=[{"name": "a", "projected": {"sources": [{"secret": {"name": "db"}}]}}]),
    deployment("puller", imagePullSecrets=[{"name": "db"}]),
    deployment("set", WHOLE) | {"kind": "StatefulSet"},
    knative_service("app", WHOLE),
]
DB, WHOLE_REF = ObjectRef.of(secret("db")), ObjectRef.of(READERS[0])


@pytest.fixture
def stack(stack_of, tmp_path):
    def with_password(password, readers=READERS, **values):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml"
        file.write_text("\n---\n".join(map(json.dumps, [secret("db", user="ann", password=password), *readers])))
        return stack_of(manifests=[str(file)], **values)

    return with_password


def rolled(known):
    return {ref.name for ref, change in known.changes.objects.items() if ON_TEMPLATE in [f.path for f in change.fields]}


def write(known, *refs):
    for ref in refs:
        known.live.objects[ref]["metadata"]["resourceVersion"] = "7"
        known.live.objects[ref] = owned(as_sent(known, ref), "knative-stack")


def test_those_roll_that_read_the_changed_key(stack, release):
    live = cluster(stack("a"), release)
    assert facts(stack("a"), release, live).changes.objects == {}
    assert rolled(facts(stack("b"), release, live)) == {"whole", "mounted", "set", "app"}


def test_an_up_that_is_cut_off_after_the_secret_leaves_the_same_roll_to_the_next(stack, release):
    live = cluster(stack("a", READERS[:1]), release)
    first = facts(stack("b", READERS[:1]), release, live)
    write(first, DB)
    second = facts(stack("b", READERS[:1]), release, live)
    assert second.changes.objects == {WHOLE_REF: first.changes.objects[WHOLE_REF]}
    write(second, WHOLE_REF)
    assert facts(stack("b", READERS[:1]), release, live).changes.objects == {}
    assert rolled(facts(stack("a", READERS[:1]), release, live)) == {"whole"}


def test_no_mark_depends_on_a_value(stack, release):
    def marks(old, new):
        return facts(stack(new), release, cluster(stack(old), release)).changes.rolls.annotations

    assert marks("a", "b") == marks("c", "d") != marks("a", "a")


def test_opting_out_rolls_nothing_and_says_who_keeps_the_old_value(stack, release):
    live, wanted = cluster(stack("a", READERS[:2]), release), stack("b", READERS[:2], restartOnChange=False)
    assert rolled(facts(wanted, release, live)) == set()
    assert "the running pods of Deployment/default/whole keep the old value" in findings(wanted, release, live)


def test_a_mark_of_another_name_stays_on_the_template(stack, release):
    live, mark = cluster(stack("a"), release), (*POD_METADATA, "annotations", "knative-stack/config-network")
    live.objects[WHOLE_REF] = edited(live.objects[WHOLE_REF], mark, "1234", "knative-stack")
    known = facts(stack("a"), release, live)
    assert (known.changes.objects, get(as_sent(known, WHOLE_REF), mark)) == ({}, "1234")


def test_a_named_revision_asks_for_a_new_name_unless_a_value_is_only_put_back(stack, release):
    named = [put(READERS[-1], (*POD_METADATA, "name"), "app-v1")]
    live = cluster(stack("a", named), release)
    said = findings(stack("b", named), release, live)
    assert "is still named app-v1" in said
    assert "What changes: Secret/default/db's password" in said

    metadata = {"name": "app-v1", "namespace": "default", "labels": {"serving.knative.dev/service": "app"}}
    revision = named[0] | {"kind": "Revision", "metadata": metadata, "spec": named[0]["spec"]["template"]["spec"]}
    live.others[ObjectRef.of(revision)] = revision
    live.objects[DB] = edited(live.objects[DB], ("data", "password"), "eA==")
    assert list(facts(stack("a", named), release, live).changes.objects) == [DB, ObjectRef.of(revision)]


@pytest.mark.parametrize(
    ("of_pods", "is_restarted"), [(["new"], False), (["old"], True), (["new", "old"], True), ([], False)]
)
def test_a_revisions_restart_is_judged_by_its_pods(stack, release, of_pods, is_restarted):
    named = [put(READERS[-1], (*POD_METADATA, "name"), "app-v1")]
    live = cluster(stack("a", named), release)
    live.objects[DB] = put(live.objects[DB], ("metadata", "annotations", CHANGED_KEYS), '{"password": "new"}')
    labels = {"serving.knative.dev/service": "app", "serving.knative.dev/revision": "app-v1"}
    metadata = {"name": "app-v1", "namespace": "default", "labels": labels, "annotations": {TAKEN_UP: "new"}}
    revision = named[0] | {"kind": "Revision", "metadata": metadata, "spec": named[0]["spec"]["template"]["spec"]}
    live.others[ObjectRef.of(revision)] = revision
    live.pods += [pod("app", 1, labels=labels, taken_up=tokens) for tokens in of_pods]
    assert (ObjectRef.of(revision) in facts(stack("a", named), release, live).changes.objects) == is_restarted


@pytest.mark.parametrize(("optional", "expected"), [(True, {"reader"}), (False, set())])
def test_a_source_that_appears_rolls_only_what_could_start_without_it(stack, release, optional, expected):
    reader = deployment("reader", {"envFrom": [{"configMapRef": {"name": "extra", "optional": optional}}]})
    live = cluster(stack("a", [reader]), release)
    assert rolled(facts(stack("a", [reader, config_map("extra", a="1")]), release, live)) == expected
