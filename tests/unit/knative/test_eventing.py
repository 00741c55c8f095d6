"""Eventing's config, checks and impact, on its real release files. tests/e2e/test_eventing.py has the cluster."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml

from knative_stack import gate
from knative_stack.capture import describe
from knative_stack.changes import Action
from knative_stack.desired import load_desired
from knative_stack.desired.render import image_sources, render
from knative_stack.errors import ConfigError
from knative_stack.kinds import not_ready
from knative_stack.knative.eventing.names import CONTROLLER, FEATURES, PING_ADAPTER
from knative_stack.knative.eventing.product import EVENTING
from knative_stack.knative.serving.names import KNATIVE_SERVICE, config_map
from knative_stack.kube.objects import CRD, NAMESPACE, STATEFUL_SET, ObjectRef
from knative_stack.kube.paths import POD_SPEC, Item, container, get, put
from knative_stack.kube.runtime import REPLICAS
from knative_stack.kube.status import NotReady
from knative_stack.releases import Store
from knative_stack.report import as_text
from tests import events
from tests.unit.cluster_model import as_sent, cluster, edited

BROKER, TRIGGER, PING = events.example()
DISPLAY = ObjectRef(*KNATIVE_SERVICE, "default", "display")
REPLIER = ObjectRef(*STATEFUL_SET, "knative-eventing", "request-reply")
ADAPTER_ENV = (*container("dispatcher"), "env")
CLASS = ("metadata", "annotations", "eventing.knative.dev/broker.class")
EVERY_ADDON = [*events.ADDONS, "storageMigration"]


@pytest.fixture
def config(real, folder):
    """The example's stack, with other objects or other keys under `eventing`."""

    def values(objects=(BROKER, TRIGGER, PING), services=("display",), **eventing):
        declared = {f"default/{name}": {"image": "dev.local/display"} for name in services}
        manifests = {"manifests": events.write(folder, objects)} if objects else {}
        return {"eventing": events.EVENTING | eventing, "services": declared, **manifests}

    return values


@pytest.fixture
def desired_of(stack_of, folder):
    return lambda values: load_desired(stack_of(**values), Store(folder))


@pytest.fixture
def installed(stack_of, desired_of):
    def snapshot(values, **options):
        live = cluster(stack_of(**values), desired_of(values).release, **options)
        live.namespaces.add("shop")
        for ref, obj in live.objects.items():
            obj["metadata"]["uid"] = str(ref)
        return live

    return snapshot


@pytest.fixture
def review(stack_of, folder, monkeypatch):
    """The gate's plan, on a cluster that has the `others` too. It sees only those that it asks for."""

    def plan(values, live, others=()):
        def look_up(_, wanted):
            there = live.objects | {ObjectRef.of(obj): obj for obj in others}
            return {r: o for r, o in there.items() if r in wanted or r._replace(namespace="", name="") in wanted}, set()

        monkeypatch.setattr(gate, "Client", lambda context: SimpleNamespace(resource=lambda *_: None))
        monkeypatch.setattr(gate, "_read_cluster", lambda *_: replace(live))
        monkeypatch.setattr(gate, "read_objects", lambda *_: {})
        monkeypatch.setattr(gate, "survey_removals", lambda *_: live.survey)
        monkeypatch.setattr(gate, "look_up", look_up)
        return gate.review(stack_of(**values), Store(folder))

    return plan


def of_others(obj):
    return obj | {"metadata": {"name": "theirs", "namespace": "shop", "uid": "theirs"}}


@pytest.mark.parametrize("version", ["v1.21.4", "v1.22.2", "v1.23.0"])
def test_the_mirror_reaches_every_image_wherever_it_is_named(config, desired_of, version):
    values = config(version=version, addons=EVERY_ADDON) | {"registry": {"mirror": "m.example", "pullSecrets": "key"}}
    desired = desired_of(values)
    stream = "".join(yaml.dump(obj) for obj in yaml.safe_load_all(render(desired)) if obj["kind"] != CRD[1])
    assert not re.findall(r"gcr.io/\S+@sha256", stream)
    assert set(re.findall(r"m\.example/\S+@sha256:\w+", stream)) <= image_sources(desired).keys()
    assert get(desired.objects[REPLIER], POD_SPEC)["imagePullSecrets"] == [{"name": "key"}]
    assert {desired.owner(ref).name for ref in desired.objects if ref.type == CRD} == {"crds", "eventing-crds"}


def test_a_config_map_is_never_taken_for_servings_of_the_same_name(config, desired_of, release):
    objects = desired_of(config(configMaps={"config-features": {"transport-encryption": "Strict"}})).objects
    assert objects[FEATURES]["data"]["transport-encryption"] == "Strict"
    assert objects[config_map("config-features")] == release.objects[config_map("config-features")]
    # Without its selector, Eventing's webhook would judge Serving's ConfigMaps of the same names.
    hook = next(obj for ref, obj in objects.items() if ref.name == "config.webhook.eventing.knative.dev")
    assert hook["webhooks"][0]["namespaceSelector"]["matchExpressions"][0]["values"] == ["knative-eventing"]


@pytest.mark.parametrize(
    ("eventing", "message"),
    [
        ({"version": "v1.22.0"}, "version: Eventing v1.22.0 is not a locked release.*\n.*--product eventing"),
        ({"addons": ["hpa"]}, "addons.*\n?.*inMemoryChannel"),
        ({"configMaps": {"config-features": {"delivery-timeout": "true"}}}, "expected enabled, allowed or disabled"),
        ({"configMaps": {"config-features": {"delivery-timeot": "enabled"}}}, 'Did you mean "delivery-timeout"'),
        ({"configMaps": {"config-br-defaults": {"default-br-config": ""}}}, "would exit at every start"),
        ({"configMaps": {"config-autoscaler": {"min-scale": "1"}}}, "Eventing v1.23.0 has no such ConfigMap"),
        ({"workloads": {"pingsource-mt-adapter": {"replicas": 2}}}, "replicas: is set by Knative's controller"),
        ({"workloads": {"pingsource-mt-adapter": {"env": {"A": "b"}}}}, "env.A: is set by Knative's controller"),
        ({"addons": [], "workloads": {"imc-dispatcher": {}}}, "Add inMemoryChannel to knative-stack:eventing.addons"),
    ],
)
def test_a_mistake_is_named_at_its_own_key(config, desired_of, eventing, message):
    with pytest.raises(ConfigError, match=f"^eventing.*{message}"):
        desired_of(config(**eventing))


def test_the_default_workload_reaches_the_stateful_set_and_spares_the_ping_adapters_scale(config, desired_of):
    objects = desired_of(config(workloads={"default": {"replicas": 2}})).objects
    assert [get(objects[ref], REPLICAS) for ref in (CONTROLLER, REPLIER, PING_ADAPTER)] == [2, 2, 0]


def test_a_first_install_fits_on_a_screen_and_brokers_come_after_the_webhooks(config, installed, review):
    plan = review(config(), installed(config(), by=None))
    text = as_text(plan.report)
    assert len(text.splitlines()) < 40
    assert "Users should not notice" in text
    assert "in-memory channel is not for production" in text
    steps = {step.ref: step for step in plan.steps}
    assert {each.configuration for each in plan.facts.desired.webhooks} <= steps[ObjectRef.of(BROKER)].needs_ready
    assert steps[REPLIER].wave == steps[CONTROLLER].wave


def test_what_the_controller_writes_to_the_ping_adapter_is_no_drift_and_is_not_written_back(config, installed, review):
    live, logging = installed(config()), (*ADAPTER_ENV, Item("name", "K_LOGGING_CONFIG"), "value")
    shipped = live.objects[PING_ADAPTER]
    running = edited(edited(shipped, REPLICAS, 1, "controller"), logging, "{}", "controller")
    running = live.objects[PING_ADAPTER] = put(running, (*ADAPTER_ENV, Item("name", "POD_NAME")), None)
    assert review(config(), live).report.change.is_empty
    sent = as_sent(review(config(), live).facts, PING_ADAPTER)
    assert (get(sent, REPLICAS), get(sent, logging)) == (None, None)
    assert [each["name"] for each in get(sent, ADAPTER_ENV)] == [each["name"] for each in get(running, ADAPTER_ENV)]
    assert get(as_sent(review(config(), installed(config(), by=None)).facts, PING_ADAPTER), REPLICAS) == 0


@pytest.mark.parametrize(("names", "is_an_edit"), [(["K_SINK", "K_CE_OVERRIDES"], False), (["K_SINK"], True)])
def test_what_a_sink_binding_injects_is_no_hand_edit(config, installed, review, names, is_an_edit):
    live, variables = installed(config()), [{"name": name, "value": "x"} for name in names]
    live.objects[DISPLAY] = edited(live.objects[DISPLAY], (*container("user-container"), "env"), variables)
    assert ("K_SINK" in as_text(review(config(), live).report)) == is_an_edit


@pytest.mark.parametrize(
    ("changed", "refusal"),
    [
        (
            {"objects": [BROKER, put(TRIGGER, ("spec", "broker"), "mian")]},
            'spec.broker references .*/mian.*Did you mean "main"',
        ),
        ({"services": []}, "spec.subscriber references Service.serving.knative.dev/default/display, which is neither"),
        ({"objects": [PING]}, "PingSource/default/minute: spec.sink references Broker"),
        ({"addons": ["inMemoryChannel"]}, "Broker/default/main: the class .* Add channelBroker to .*eventing.addons"),
        ({"addons": ["channelBroker"]}, "Broker/default/main: an InMemoryChannel needs .* Add inMemoryChannel"),
        ({"objects": [put(BROKER, CLASS, "MTChanelBasedBroker")]}, 'Did you mean "MTChannelBasedBroker"'),
        (
            {"objects": [put(BROKER, ("spec", "config"), {"apiVersion": "v1", "kind": "ConfigMap", "name": "own"})]},
            "ConfigMap/default/own will not exist",
        ),
        (
            {"configMaps": {"config-br-default-channel": {"channel-template-spec": "{apiVersion: a.b/v1, kind: Log}"}}},
            "the cluster has no Log in a.b/v1",
        ),
        (
            {"addons": [], "objects": [events.custom("messaging.knative.dev/v1", "Channel", "one", delivery={})]},
            "Channel/default/one: an InMemoryChannel needs",
        ),
    ],
)
def test_what_would_never_carry_an_event_is_refused(config, installed, review, changed, refusal):
    values = config(**changed)
    assert re.search(f"Refused: .*{refusal}", as_text(review(values, installed(values, by=None)).report))


def test_a_class_of_others_is_a_warning_until_one_of_its_brokers_has_a_status(config, installed, review):
    kafka = put(BROKER, CLASS, "Kafka")
    values = config([kafka], addons=[])
    working = put(of_others(kafka), CLASS, "Kafka") | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    live = installed(values, by=None)
    assert 'Warning: Broker/default/main has the class "Kafka"' in as_text(review(values, live).report)
    assert "Warning" not in as_text(review(values, live, [working]).report)


@pytest.mark.parametrize(
    "sink",
    [
        {"ref": TRIGGER["spec"]["subscriber"]["ref"] | {"namespace": "default"}},
        {"ref": {"apiVersion": "v1", "kind": "Service", "name": "display", "namespace": "default"}},
        {"uri": "http://display.default.svc.cluster.local/events"},
    ],
)
def test_a_service_that_anyone_still_sends_to_is_not_deleted(config, installed, review, sink):
    live, values = installed(config([BROKER])), config([BROKER], services=[])
    assert review(values, live).report.exit_code == 1
    text = as_text(review(values, live, [put(of_others(PING), ("spec", "sink"), sink)]).report)
    assert "Refused: This change deletes Service/default/display, and the events of PingSource/shop/theirs" in text


def test_an_addon_stays_while_a_broker_of_others_needs_it(config, installed, review):
    live, values = installed(config([])), config([], addons=["inMemoryChannel"])
    assert review(values, live).report.exit_code == 1
    assert "Refused: No event would pass through Broker/shop/theirs" in as_text(
        review(values, live, [of_others(BROKER)]).report
    )


def test_the_impact_says_what_restarts_on_the_path_of_events_and_what_is_lost(config, installed, review):
    live, channel = installed(config()), of_others(events.custom("messaging.knative.dev/v1", "InMemoryChannel", "a"))
    restarted = {name: {"requests": {"cpu": "11m"}} for name in ("imc-dispatcher", "imc-controller")}
    text = as_text(review(config(workloads=restarted), live, [channel]).report)
    assert "Users may notice" in text
    assert "events pass through (imc-dispatcher)" in text
    assert "no request passes through (imc-controller)" in text
    assert "The in-memory channel loses its undelivered events" in text


def test_an_upgrade_goes_one_minor_at_a_time(config, installed, review):
    live = installed(config(version="v1.21.4"))
    assert "Refused: Eventing v1.21.4 is installed" in as_text(review(config(), live).report)
    report = review(config(version="v1.22.2"), live).report
    assert report.exit_code == 1
    assert "Moves Knative Eventing, which delivers events, from v1.21.4 to v1.22.2" in as_text(report)


def test_taking_it_out_of_the_config_removes_its_crds_unless_others_use_them(config, installed, review, release):
    live, values = installed(config()), {"services": config()["services"]}
    plan = review(values, live)
    actions = {ref: change.action for ref, change in plan.facts.changes.objects.items()}
    assert actions.pop(ObjectRef(*NAMESPACE, "", "knative-eventing")) == Action.KEEP
    assert set(actions.values()) == {Action.DELETE}
    assert live.objects.keys() - actions.keys() - release.objects.keys() == {
        DISPLAY,
        (*NAMESPACE, "", "knative-eventing"),
    }
    assert "Warning" not in as_text(plan.report)
    assert "does not delete them: Trigger/shop/theirs" in as_text(review(values, live, [of_others(TRIGGER)]).report)


def test_a_broker_without_eventing_is_told_what_to_set(config, installed, review):
    values = {"manifests": config([BROKER])["manifests"]}
    assert "set knative-stack:eventing" in as_text(review(values, installed({})).report)
    assert "does not delete them: Broker/default/main" in as_text(review(values, installed(config([]))).report)


def test_a_trigger_that_no_controller_has_seen_is_not_ready():
    failed = {"type": "Ready", "status": "False", "reason": "BrokerDoesNotExist"}
    assert "no controller has reconciled it" in not_ready(TRIGGER).reason
    assert not_ready(TRIGGER | {"status": {"conditions": [failed]}}) == NotReady("BrokerDoesNotExist")


def test_it_is_captured_with_its_mirror_and_its_settings(config, installed, stack_of, folder, release):
    values = {
        "eventing": events.EVENTING
        | {
            "workloads": {"request-reply": {"replicas": 2}},
            "configMaps": {"config-features": {"kreference-group": "enabled"}},
        },
        "registry": {"mirror": "m.example"},
    }
    live = installed(values, by="kubectl")
    live.objects[PING_ADAPTER] = edited(live.objects[PING_ADAPTER], REPLICAS, 1, "controller")
    captured = yaml.safe_load(describe(release.version, live, Store(folder), folder))["config"]
    assert {key.removeprefix("knative-stack:"): value for key, value in captured.items()} == stack_of(
        **values
    ).config.written()


def test_the_release_commands_cover_it(config, folder, cli):
    stack = folder / "Pulumi.railiance01.yaml"
    stack.write_text(stack.read_text() + "  knative-stack:eventing: {version: v1.22.2, addons: channelBroker}\n")
    assert "Eventing v1.22.2 is verified" in cli("releases", "pull", "--vendor")
    paths = cli("releases", "paths", "v1.22.2", "--product", "eventing", "--addon", "channelBroker").split()
    assert paths == sorted(map(str, (folder / "vendor" / "v1.22.2").iterdir()))
    assert re.search(r"Eventing v1.22.2 .* vendored", cli("releases", "list"))
    assert "Eventing v1.22.2\n  Next minor:  v1.23.0" in cli("releases", "outdated", "--offline", expect=1)
    assert Store(folder).of(EVENTING).lock.options("v1.21.4") == EVERY_ADDON
