"""Canaries: how a traffic change is worded, and which ones the gate refuses."""

import pytest

from knative_stack.checks.serving.traffic import check_traffic, lookups
from knative_stack.desired.services import service_object
from knative_stack.knative.serving.names import CONFIGURATION, KNATIVE_SERVICE, REVISION
from knative_stack.knative.serving.service_defaults import service_defaults
from knative_stack.knative.serving.traffic import describe_traffic_change
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import POD_SPEC, get, put_all
from tests.unit.cluster_model import cluster, facts

WEB = ObjectRef(*KNATIVE_SERVICE, "default", "web")


def web(image, revision=None, **percents):
    traffic = [{"revision": name.replace("_", "-"), "percent": percent} for name, percent in percents.items()]
    return {"image": f"dev.local/web:{image}", "revision": revision, "traffic": traffic}


V1, CANARY = web(1, "web-v1"), web(2, "web-v2", web_v1=90, web_v2=10)


@pytest.fixture
def as_object(stack_of):
    return lambda entry: service_object(WEB.key, stack_of(services={WEB.key: entry}).config.services[WEB.key])


@pytest.fixture
def said(stack_of, release, as_object):
    """What the check says of the last entry, on a cluster that has had each of the others in turn."""

    def check(*entries, adjust=lambda live: None):
        *history, wanted = entries
        live = cluster(stack_of(services={WEB.key: history[-1]} if history else {}), release)
        for number, entry in enumerate(history, 1):
            metadata = {
                "name": entry["revision"] or f"web-{number:05d}",
                "labels": {"serving.knative.dev/service": "web"},
            }
            spec = get(as_object(entry), POD_SPEC)
            revision = as_object(entry) | {
                "kind": "Revision",
                "metadata": metadata | {"namespace": "default"},
                "spec": spec,
            }
            live.others[ObjectRef(*REVISION, "default", metadata["name"])] = revision
            live.others[ObjectRef(*CONFIGURATION, "default", "web")] = {"metadata": {"generation": number}}
        if history:
            defaults = service_defaults(live.objects[WEB], {})
            live.objects[WEB] = put_all(live.objects[WEB], defaults)
        adjust(live)
        found = check_traffic(facts(stack_of(services={WEB.key: wanted}), release, live))
        return "\n".join(f"{finding.level}: {finding.message}" for finding in found)

    return check


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (CANARY, web(2, "web-v2", web_v2=100), "web-v1 90% → 0%, web-v2 10% → 100%"),
        (CANARY, web(2, "web-v2"), "web-v1 90% → 0%, web-v2 10% → 100%"),
        (V1, CANARY, "web-v1 100% → 90%, web-v2 0% → 10%"),
        (web(1), web(2, web_00001=50, latest=50), "latest 100% → 50%, web-00001 0% → 50%"),
        (V1, V1 | {"traffic": [{"percent": 100, "tag": "live"}]}, "tag live (none) → web-v1"),
        (CANARY, web(2, "web-v2", latest=10, web_v1=90), ""),
        (None, V1, "web-v1 100%"),
    ],
)
def test_traffic_is_worded_as_people_say_it(as_object, old, new, words):
    assert describe_traffic_change(old and as_object(old), as_object(new)) == words


@pytest.mark.parametrize(
    "entries",
    [
        [web(1, "web-v1", web_v1=100)],
        [V1, CANARY],
        [V1, CANARY, web(2, "web-v2", web_v2=100)],
        [V1, CANARY, V1],
        [web(1, web_00001=100)],
        [web(1), web(2, web_00001=90, web_00002=10)],
    ],
)
def test_each_step_of_a_canary_and_its_revert_passes(said, entries):
    assert said(*entries) == ""


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([V1, web(2, "web-v1")], "is still named web-v1"),
        ([V1, V1 | {"minScale": 1}], "min-scale"),
        ([V1, CANARY, web(3, "web-v1")], "the revision web-v1 exists already"),
        ([V1 | {"env": {"A": "b"}}, CANARY, V1], "the revision web-v1 exists already"),
        ([CANARY], "references the revision web-v1, which is not on the cluster"),
        ([V1, web(2, "web-v2", web_v3=100)], "It will have: web-v1, web-v2"),
        ([web(1), web(1, web_00002=100)], "references the revision web-00002"),
    ],
)
def test_what_knative_would_refuse_or_never_finish_is_refused(said, entries, message):
    assert said(*entries).startswith("refused: Service/default/web: ")
    assert message in said(*entries)


def test_more_traffic_to_a_failed_revision_is_refused_and_less_is_warned_of(said):
    def fail(live):
        ready = {"type": "Ready", "status": "False", "reason": "ExitCode1", "message": "Container failed with: pw"}
        live.others[ObjectRef(*REVISION, "default", "web-v1")]["status"] = {"conditions": [ready]}

    assert said(V1, CANARY, web(2, "web-v2", web_v1=100), adjust=fail).startswith("refused: ")
    text = said(V1, CANARY, adjust=fail)
    assert text.startswith("warning: Service/default/web: its traffic references web-v1, which has failed (ExitCode1).")
    assert "Container failed" not in text, "A container's words may have a Secret's value, and records get committed."


def test_revisions_that_cannot_be_read_are_not_taken_to_be_missing(said):
    assert said(CANARY, adjust=lambda live: live.forbidden.add(ObjectRef(*REVISION, "default", ""))).startswith("note")


def test_revisions_are_read_only_for_a_service_that_names_one(stack_of, release):
    def wanted(entry):
        stack = stack_of(services={WEB.key: entry})
        return [ref.type for ref in lookups(stack, facts(stack, release, cluster(stack, release)).desired)]

    assert (wanted(web(1)), wanted(V1), wanted(web(1, web_00001=100))) == ([], [REVISION], [REVISION, CONFIGURATION])
