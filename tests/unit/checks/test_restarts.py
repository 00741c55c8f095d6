"""Settings that are read only at start."""

import dataclasses

import pytest

from knative_stack.checks.install.health import check_restarts
from knative_stack.checks.objects.readers import check_readers
from knative_stack.forecast.restarts import STARTED_WITH, started_with_annotation
from knative_stack.knative.serving.names import config_map
from knative_stack.kube.paths import put
from knative_stack.releases import Store, load_release
from tests.unit.cluster_model import as_sent, cluster, edited, facts, findings

NETWORK = config_map("config-network")
TLS = {"system-internal-tls": "Enabled"}
MONDAY, TUESDAY, WEDNESDAY = (f"2026-03-0{day}T12:00:00Z" for day in (2, 3, 4))
COMMAND = "kubectl rollout restart deployment/controller deployment/activator -n knative-serving --context test"


def start(live, time, *names):
    """Starts the pods of these Deployments, or of all of them, at this time."""
    whole = {"status": {"containerStatuses": [{"state": {"running": {"startedAt": time}}}]}}
    live.pods = [dataclasses.replace(pod, whole=whole) if pod.name in names or not names else pod for pod in live.pods]
    return live


@pytest.fixture
def network(stack_of):
    """A stack that opts out of restarts, unless it is told otherwise."""
    return lambda keys, **more: stack_of(configMaps={"config-network": keys}, **{"restartOnChange": False} | more)


@pytest.fixture
def live(network, release):
    return start(cluster(network({}), release), MONDAY)


@pytest.fixture
def said(release):
    return lambda stack, live: "\n".join(f"{f.level}: {f.message}" for f in check_restarts(facts(stack, release, live)))


@pytest.fixture
def up(release):
    """The cluster after an `up` that restarts no pod."""

    def apply(stack, live):
        after = dataclasses.replace(cluster(stack, release), pods=live.pods)
        for key, text in started_with_annotation(facts(stack, release, live), NETWORK).items():
            after.objects[NETWORK] = put(after.objects[NETWORK], ("metadata", "annotations", key), text)
        return after

    return apply


def test_a_fresh_install_needs_no_restart(network, release, said):
    empty = cluster(network(TLS), release, by=None)
    assert said(network(TLS), empty) == said(network(TLS), start(cluster(network(TLS), release), MONDAY)) == ""
    assert started_with_annotation(facts(network(TLS), release, empty), NETWORK) == {}


def test_the_warning_lasts_from_the_preview_until_each_reader_has_restarted(network, live, said, up):
    assert said(network(TLS), live).endswith(f"system-internal-tls.\n  After `up`, run:\n  {COMMAND}")
    live = up(network(TLS), live)
    assert said(network(TLS), live).endswith(f"  Run:\n  {COMMAND}")
    start(live, TUESDAY, "controller")
    assert said(network(TLS), live).startswith("warning: Deployment/knative-serving/activator must restart")
    assert said(network(TLS), start(live, TUESDAY, "activator")) == ""


def test_the_warning_outlives_a_change_of_another_key_and_does_not_come_back_with_one(network, live, said, up):
    live = up(network(TLS | {"rollout-duration": 5}), up(network(TLS), live))
    assert COMMAND in said(network(TLS | {"rollout-duration": 5}), live)
    live = up(network(TLS), start(live, TUESDAY))
    assert said(network(TLS), live) == ""
    assert STARTED_WITH not in live.objects[NETWORK]["metadata"]["annotations"]


def test_a_revert_needs_a_restart_only_of_what_restarted_in_between(network, live, said, up):
    live = start(up(network(TLS), live), TUESDAY, "activator")
    live = up(network({}), live)
    assert said(network({}), live).startswith("warning: Deployment/knative-serving/activator must restart")


def test_an_up_with_no_change_leaves_the_mark_as_it_is(network, release, live, up):
    live = start(up(network(TLS), live), TUESDAY)
    mark = live.objects[NETWORK]["metadata"]["annotations"][STARTED_WITH]
    assert as_sent(facts(network(TLS), release, live), NETWORK)["metadata"]["annotations"][STARTED_WITH] == mark


def test_a_default_or_another_spelling_is_no_change(network, release, live, said):
    assert said(network({"system-internal-tls": "Disabled", "rollout-duration": 5}), live) == ""
    old = start(cluster(network({"auto-tls": "Enabled"}), release), MONDAY)
    assert said(network({"external-domain-tls": "enabled"}), old) == ""


def test_a_hand_edit_after_the_pods_started_is_warned_of(network, live, said):
    live.objects[NETWORK] = edited(live.objects[NETWORK], ("data", "system-internal-tls"), "Enabled")
    live.objects[NETWORK]["metadata"]["managedFields"][-1]["time"] = TUESDAY
    assert COMMAND in said(network({}), live)
    assert said(network({}), start(live, WEDNESDAY)) == ""


@pytest.mark.parametrize("damage", ["{", "[]", '{"a": 1}', '{"a": "b"}'])
def test_a_damaged_mark_is_ignored(network, live, said, damage):
    live.objects[NETWORK] = put(live.objects[NETWORK], ("metadata", "annotations", STARTED_WITH), damage)
    assert said(network({}), live) == ""


def test_restart_on_change_rolls_the_readers_and_no_others(network, release, said):
    live = start(cluster(network({}, restartOnChange=True), release), MONDAY)
    stack = network(TLS, restartOnChange=True)
    rolled = {ref.name for ref, change in facts(stack, release, live).changes.objects.items() if change.restarts}
    assert rolled == {"activator", "controller"}
    assert "value of ConfigMap/knative-serving/config-network's system-internal-tls" in findings(stack, release, live)
    assert said(stack, live) == ""
    assert facts(network({"rollout-duration": 5}, restartOnChange=True), release, live).changes.objects.keys() == {
        NETWORK
    }


def test_only_a_cluster_issuer_rolls_the_controller_unasked(real, network, release, live):
    def rolled(stack):
        return [ref.name for ref in facts(stack, release, live).changes.rolls.reasons]

    assert rolled(network(TLS)) == rolled(network({}, tls={"secret": "default/wildcard"})) == []
    assert rolled(network({}, tls={"clusterIssuer": "acme"})) == ["controller"]


@pytest.mark.parametrize(("asked", "message"), [(False, "gateway must restart"), (True, "replaces the pods of")])
def test_the_new_bootstrap_of_v1_23_needs_the_gateway_restarted(real, stack_of, release, tmp_path, asked, message):
    live = start(cluster(stack_of(restartOnChange=asked), release), MONDAY)
    known = facts(stack_of(version="v1.23.0", restartOnChange=asked), load_release("v1.23.0", Store(tmp_path)), live)
    [finding] = [*check_restarts(known), *check_readers(known)]
    assert message in finding.message
    assert "kourier-bootstrap's envoy-bootstrap.yaml" in finding.message
