"""A new product and a new ingress are values. No release has these two, and no code but this file knows of them."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml

from harness.sample import sample_object, sample_webhook, sample_workload, write_part
from knative_stack import capture, gate
from knative_stack.config import StackConfig, load
from knative_stack.config.ingress import IngressClass
from knative_stack.config.stack import ProductConfig
from knative_stack.desired import load_desired
from knative_stack.desired.render import render
from knative_stack.errors import ConfigError
from knative_stack.knative.catalog import PRODUCTS
from knative_stack.knative.ingress import INGRESSES
from knative_stack.knative.model import CertificateFields, Gateway, Ingress, Part, Product, Webhook
from knative_stack.knative.serving.names import CONTROLLER, NETWORK
from knative_stack.knative.settings.forms import INT32
from knative_stack.knative.settings.model import Setting
from knative_stack.kube.objects import CONFIG_MAP, CRD, DEPLOYMENT, SERVICE, ObjectRef
from knative_stack.kube.paths import POD_SPEC, get
from knative_stack.releases import Store
from knative_stack.releases.add import lock_release
from knative_stack.report import as_text
from knative_stack.steps import plan_steps
from tests import made_up_part
from tests.unit.cluster_model import cluster

KEEPER = ObjectRef(*DEPLOYMENT, "tides", "controller")
TIDE_SETTINGS = ObjectRef(*CONFIG_MAP, "tides", "config-gc")
TIDE_CRD = ObjectRef(*CRD, "", "tides.tides.example")
HOOK = ObjectRef("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "", "hook.tides.example")
FLOOD = ObjectRef(*DEPLOYMENT, "tides", "flood")
TIDE_CRDS = Part("tide-crds", "Tides", "example/tides", "1-tide-crds.yaml", TIDE_CRD, owns_crds=True)
TIDE_CORE = Part(
    "tide-core",
    "Tides",
    "example/tides",
    "2-tide-core.yaml",
    KEEPER,
    webhooks=(Webhook(HOOK, KEEPER, ("tides.example",)),),
    settings={"tides/config-gc": (Setting("height", INT32, since=(3, 1)),)},
)
TIDE_FLOOD = Part("flood", "the flood", "example/tides", "3-flood.yaml", FLOOD, addon="flood")
TIDES = Product("tides", "Tides", KEEPER, [TIDE_CRDS, TIDE_CORE, TIDE_FLOOD], {(3, 0): "1.30", (3, 2): "1.99"}, (3, 3))

PROXY = ObjectRef(*DEPLOYMENT, "ferry", "proxy")
QUAY = ObjectRef(*SERVICE, "ferry", "quay")
FERRY_SETTINGS = ObjectRef(*CONFIG_MAP, "ferry", "config-ferry")
HARBOUR = ObjectRef(*CRD, "", "harbours.ferry.example")
FERRY = Ingress(
    "ferry",
    "Ferry",
    "ferry.ingress.example",
    part=Part("ferry", "Ferry", "example/ferry", "3-ferry.yaml", PROXY),
    needs={HARBOUR: "apiextensions.k8s.io/v1"},
    gateway=Gateway("Skiff", PROXY, "skiff", QUAY),
    certificate_fields=(CertificateFields(FERRY_SETTINGS, ("data", "cert-namespace"), ("data", "cert-name")),),
)
BARE = {"class": "bare.example"}

CONFIG = {
    "ingress": "ferry",
    "gateway": {"serviceType": "ClusterIP"},
    "tides": {
        "version": "v3.1.0",
        "addons": ["flood"],
        "workloads": {"controller": {"requests": {"cpu": "32m"}}},
        "configMaps": {"config-gc": {"height": "4"}},
    },
}


class ConfigWithTides(StackConfig):
    ingress: IngressClass | str | None = None
    tides: ProductConfig | None = None


def write_tides(mirror, version):
    spec = {"group": "tides.example", "scope": "Namespaced", "names": {"kind": "Tide"}, "versions": [{"name": "v1"}]}
    crd = sample_object("apiextensions.k8s.io/v1", TIDE_CRD.kind, TIDE_CRD.name, spec=spec)
    core = [
        sample_webhook("Validating", HOOK.name, "tides"),
        *sample_workload(KEEPER.key, "main", f"images.example/tides:{version}", "10m"),
        sample_object("v1", "ConfigMap", TIDE_SETTINGS.key, data={"_example": "height: 1"}),
        sample_object("v1", "Namespace", "tides"),
        crd,
    ]
    write_part(mirror, TIDE_CRDS, version, [crd])
    write_part(mirror, TIDE_CORE, version, core)
    write_part(mirror, TIDE_FLOOD, version, sample_workload(FLOOD.key, "main", "images.example/flood:1", "10m"))


def write_ferry(mirror, version):
    objects = [
        sample_object("v1", "Namespace", "ferry"),
        sample_object("v1", "ConfigMap", FERRY_SETTINGS.key, data={"_example": "cert-name: a\ncert-namespace: b"}),
        sample_object("v1", "Service", QUAY.key, spec={"type": "LoadBalancer", "ports": [{"port": 80}]}),
        *sample_workload(PROXY.key, "skiff", f"images.example/skiff@sha256:{'a' * 64}", "10m"),
    ]
    write_part(mirror, FERRY.part, version, objects)


@pytest.fixture
def store(folder, source, monkeypatch, cli):
    """The store of a project that has locked the ingress, and three versions of the product."""
    mirror = folder / "mirror"
    made_up_part.write_mirror(mirror, Store(folder), source.version)
    write_ferry(mirror, source.version)
    monkeypatch.setenv("KNATIVE_STACK_MIRROR", str(mirror))
    monkeypatch.setenv("KNATIVE_STACK_CACHE", str(folder / "store"))
    monkeypatch.setattr(load, "StackConfig", ConfigWithTides)
    PRODUCTS.append(TIDES)
    INGRESSES.append(FERRY)
    try:
        for version in ("v3.0.0", "v3.1.0", "v3.2.0"):
            write_tides(mirror, version)
            lock_release(Store(folder).of(TIDES), version)
        cli("releases", "lock", source.version)
        yield Store(folder)
    finally:
        PRODUCTS.remove(TIDES)
        INGRESSES.remove(FERRY)


@pytest.fixture
def desired_of(store, stack_of):
    return lambda values: load_desired(stack_of(**values), store)


@pytest.fixture
def installed(stack_of, desired_of):
    return lambda values, **options: cluster(stack_of(**values), desired_of(values).release, **options)


@pytest.fixture
def review(store, stack_of, monkeypatch):
    def plan(values, live, others=(HARBOUR,)):
        monkeypatch.setattr(gate, "Client", lambda context: None)
        monkeypatch.setattr(gate, "_read_cluster", lambda *_: live)
        monkeypatch.setattr(gate, "read_objects", lambda *_: {})
        monkeypatch.setattr(gate, "survey_removals", lambda *_: live.survey)
        monkeypatch.setattr(gate, "look_up", lambda _, wanted: ({ref: {} for ref in others if ref in wanted}, set()))
        return gate.review(stack_of(**values), store)

    return plan


def with_tides(**values):
    return CONFIG | {"tides": CONFIG["tides"] | values}


def test_each_product_has_its_own_versions_in_the_lock_and_the_ingress_is_locked_with_serving(store, source):
    lock = json.loads(store.lock.path.read_text())
    assert list(lock["tides"]) == store.of(TIDES).lock.versions == ["v3.0.0", "v3.1.0", "v3.2.0"]
    assert list(lock["tides"]["v3.1.0"]) == ["1-tide-crds.yaml", "2-tide-core.yaml", "3-flood.yaml"]
    assert "3-ferry.yaml" in lock["releases"][source.version]
    assert "v3.1.0" not in store.lock.versions


def test_a_stack_that_names_neither_is_as_before(desired_of, release):
    assert desired_of({}).objects.keys() == release.objects.keys()


def test_they_are_rendered_with_their_settings_and_without_the_default_ingress(desired_of, release):
    desired = desired_of(CONFIG | {"tls": {"secret": "ferry/wildcard"}})
    objects = {ObjectRef.of(obj): obj for obj in yaml.safe_load_all(render(desired))}
    assert get(objects[KEEPER], POD_SPEC)["containers"][0]["resources"]["requests"]["cpu"] == "32m"
    assert objects[CONTROLLER] == release.objects[CONTROLLER]
    assert objects[TIDE_SETTINGS]["data"]["height"] == "4"
    assert "rules" not in objects[HOOK]["webhooks"][0]
    assert objects[NETWORK]["data"]["ingress-class"] == "ferry.ingress.example"
    assert objects[QUAY]["spec"]["type"] == "ClusterIP"
    assert objects[FERRY_SETTINGS]["data"]["cert-name"] == "wildcard"
    assert FLOOD in objects
    assert INGRESSES[0].gateway.deployment not in objects


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (with_tides(configMaps={"config-gc": {"height": "tall"}}), 'tides.configMaps.config-gc.height: found "tall"'),
        (with_tides(workloads={"activator": {}}), "tides.workloads.activator: Tides v3.1.0 has no such Deployment"),
        (with_tides(version="v3.9.0"), "tides.version: Tides v3.9.0 is not a locked release"),
        (with_tides(addons=["hpa"]), "tides.addons: there is no add-on hpa"),
        (CONFIG | {"workloads": {"flood": {}}}, "workloads.flood: .* has no such Deployment"),
        (CONFIG | {"gateway": {"probe": True}}, "gateway.probe: cannot reach Ferry"),
        (CONFIG | {"ingress": BARE}, "gateway: the stack installs no gateway for bare.example"),
        ({"ingress": BARE, "tls": {"secret": "a/b"}}, "tls.secret: bare.example takes no certificate"),
    ],
)
def test_a_mistake_is_named_at_its_own_key(desired_of, values, message):
    with pytest.raises(ConfigError, match=f"^{message}"):
        desired_of(values)


def test_they_are_ordered_and_each_product_owns_its_crds(review, installed):
    facts = review(CONFIG, installed(CONFIG, by=None)).facts
    waves = {step.ref: step.wave for step in plan_steps(facts)}
    assert waves[TIDE_CRD] < waves[QUAY] < waves[KEEPER] == waves[PROXY] < waves[HOOK]
    assert [facts.desired.owner(ref).name for ref in (TIDE_CRD, KEEPER, PROXY)] == ["tide-crds", "tide-core", "ferry"]


def test_they_are_compared_and_reported(review, installed):
    live = installed(CONFIG)
    assert review(CONFIG, live).report.change.is_empty
    values = with_tides(configMaps={"config-gc": {"height": "5"}}) | {"workloads": {"proxy": {"labels": {"a": "b"}}}}
    plan = review(values, live)
    assert plan.facts.changes.objects.keys() == {TIDE_SETTINGS, PROXY}
    assert "data.height   4 → 5" in as_text(plan.report)
    assert "Restarts the part of Knative that requests pass through (proxy)" in as_text(plan.report)


def test_the_gate_asks_for_what_the_ingress_needs(review, installed):
    assert f"lacks what Knative needs from Ferry: {HARBOUR}" in as_text(
        review(CONFIG, installed(CONFIG), others=()).report
    )


def test_an_upgrade_of_the_product_is_judged_by_its_own_versions(review, installed):
    old = installed(with_tides(version="v3.0.0"))
    upgrade = review(CONFIG, old).report
    fields = [field for entry in upgrade.change.objects for field in entry.fields]
    assert (upgrade.exit_code, {field.upstream for field in fields}) == (1, {True})
    refused = as_text(review(with_tides(version="v3.2.0"), old).report)
    assert "v3.0.0 → v3.1.x → v3.2.0" in refused
    assert "the pods of Tides v3.2.0 exit below 1.99" in refused


@pytest.mark.parametrize("values", [CONFIG, CONFIG | {"tls": {"secret": "ferry/wildcard"}}, {"ingress": BARE}])
def test_they_are_captured(store, folder, stack_of, installed, monkeypatch, values):
    everything, config = installed(values), stack_of(**values).config

    def among(wanted):
        return {ref: obj for ref, obj in everything.objects.items() if ref in wanted}

    client = SimpleNamespace(context="test", get=lambda _, ref: everything.objects.get(ref))
    monkeypatch.setattr(capture, "look_up", lambda _, wanted: (among(wanted), set()))
    monkeypatch.setattr(capture, "read_snapshot", lambda _, __, wanted: replace(everything, objects=among(wanted)))
    text = yaml.safe_load(capture.capture(client, store, folder))["config"]
    captured = {key.removeprefix("knative-stack:"): value for key, value in text.items()}
    captured.get("gateway", {}).pop("image", None)  # The file has a digest.
    assert captured == config.written()
