"""Objects that Knative's webhook denies as they stand. tests/e2e/test_settings.py runs the printed commands."""

import json
import shlex

import pytest

from knative_stack.checks.serving.limits import check_limits
from knative_stack.knative.serving.names import KNATIVE_SERVICE, WEBHOOK, config_map
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, put
from tests.unit.cluster_model import cluster, edited, facts
from tests.unit.gated_fields import service_with

SLOW = ObjectRef(*KNATIVE_SERVICE, "default", "slow")
LONG = {"config-defaults": {"revision-timeout-seconds": 900, "max-revision-timeout-seconds": 900}}
GC = config_map("config-gc")


@pytest.fixture
def said(stack_of, release):
    return lambda live, **values: [
        f"{f.level}: {f.message}" for f in check_limits(facts(stack_of(**values), release, live))
    ]


@pytest.fixture
def with_slow_service(stack_of, release):
    """A declared Service, into which Knative has filled the default timeout of 900 s."""
    live = cluster(stack_of(configMaps=LONG, services={SLOW.key: {"image": "dev.local/one"}}), release)
    live.services[SLOW] = live.objects[SLOW] = put(live.objects[SLOW], (*POD_SPEC, "timeoutSeconds"), 900)
    return live


def patch_in(finding):
    return json.loads(shlex.split(finding.splitlines()[-1])[-1])


@pytest.mark.parametrize(
    ("fields", "annotations", "settings", "message"),
    [
        ({"timeoutSeconds": 500}, {}, {"config-defaults": {"max-revision-timeout-seconds": 400}}, "timeoutSeconds 500"),
        ({"containerConcurrency": 50}, {}, {"config-defaults": {"container-concurrency-max-limit": 9}}, "rency 50"),
        ({"containerConcurrency": 0}, {}, {"config-defaults": {"allow-container-concurrency-zero": False}}, "rency 0"),
        ({}, {"maxScale": "50"}, {"config-autoscaler": {"max-scale-limit": 9, "max-scale": 9}}, "maxScale 50"),
        ({}, {"max-scale": "0"}, {"config-autoscaler": {"max-scale-limit": 9, "max-scale": 9}}, "max-scale 0"),
    ],
)
def test_a_new_limit_warns_of_anothers_service(stack_of, release, said, fields, annotations, settings, message):
    service = service_with(fields, {f"autoscaling.knative.dev/{key}": value for key, value in annotations.items()})
    live, limited = cluster(stack_of(), release), cluster(stack_of(configMaps=settings), release)
    live.services = limited.services = {ObjectRef.of(service): service}
    [warning] = said(live, configMaps=settings)
    assert warning.startswith("warning: With ")
    assert "every edit of Service/default/sample" in warning
    assert message in warning
    assert said(live) == said(limited, configMaps=settings) == []


def test_a_declared_service_is_warned_of_until_it_must_be_written(said, with_slow_service):
    [warning] = said(with_slow_service, services={SLOW.key: {"image": "dev.local/one"}})
    assert warning.startswith("warning: With max-revision-timeout-seconds: 600")
    [refusal] = said(with_slow_service, services={SLOW.key: {"image": "dev.local/two"}})
    assert refusal.startswith("refused: Service/default/slow has timeoutSeconds 900")
    assert patch_in(refusal) == {"spec": {"template": {"spec": {"timeoutSeconds": 300}}}}
    assert said(with_slow_service) == []


def test_the_repair_sets_the_declared_value_and_gives_up_the_revisions_name(said, with_slow_service):
    fixed = {SLOW.key: {"image": "dev.local/one", "timeoutSeconds": 450}}
    assert said(with_slow_service, services=fixed) == [], "One apply fixes a Service that only the stack has written."
    with_slow_service.services[SLOW] = edited(with_slow_service.services[SLOW], (*POD_METADATA, "name"), "slow-v1")
    [refusal] = said(with_slow_service, services=fixed)
    assert patch_in(refusal)["spec"]["template"] == {"spec": {"timeoutSeconds": 450}, "metadata": {"name": None}}


def test_a_declared_value_above_the_limit_is_refused(stack_of, release, said):
    [refusal] = said(cluster(stack_of(), release), services={SLOW.key: {"image": "dev.local/a", "timeoutSeconds": 601}})
    assert "declares timeoutSeconds 601, which Knative denies with max-revision-timeout-seconds: 600" in refusal


def test_a_config_map_that_the_running_webhook_denies_is_refused_with_its_repair(real, stack_of, release, said):
    live = cluster(stack_of(), release)
    live.objects[GC] = put(live.objects[GC], ("data", "max-non-active-revisions"), "10")
    mended = {
        "config-gc": {"max-non-active-revisions": 10, "min-non-active-revisions": 5, "retain-since-create-time": "1h"}
    }
    assert said(live, configMaps=mended) == []

    hook = next(ref for ref in live.objects if ref.name == "config.webhook.serving.knative.dev")
    live.objects[hook] = put(live.objects[hook], ("webhooks",), [{"rules": [{}], "clientConfig": {"caBundle": "x"}}])
    live.objects[WEBHOOK] = put(live.objects[WEBHOOK], ("status", "availableReplicas"), 1)
    [refusal] = said(live, configMaps=mended)
    assert patch_in(refusal) == {"data": {"min-non-active-revisions": "5"}}
