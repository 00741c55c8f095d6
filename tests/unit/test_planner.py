import dataclasses

import pytest
import yaml

from knative_stack.desired.stages import Stage
from knative_stack.knative.serving.names import INVENTORY, KNATIVE_SERVICE, WEBHOOK, config_map
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import put
from knative_stack.planner import dry_run_would_mislead, plan_steps
from tests.unit.cluster_model import cluster, facts

WEB = ObjectRef(*KNATIVE_SERVICE, "default", "web")
PLAIN = {"default/web": {"image": "dev.local/web"}}
TOLERANT = {"default/web": {"image": "dev.local/web", "tolerations": "key=a,operator=exists"}}
GC = {"config-gc": {"min-non-active-revisions": 3}}


def steps_by_object(known):
    return {ref: stage for stage, refs in plan_steps(known, with_inventory=True).items() for ref in refs}


def with_webhook(live, desired, available):
    for webhook in desired.webhooks:
        hooks = [{"name": webhook.configuration.name, "rules": [{}], "clientConfig": {"caBundle": "x"}}]
        live.objects[webhook.configuration] = live.objects[webhook.configuration] | {"webhooks": hooks}
    live.objects[WEBHOOK] = put(live.objects[WEBHOOK], ("status", "availableReplicas"), available)
    return live


def test_every_object_is_in_one_step_and_a_first_install_writes_the_settings_before_the_workloads(stack_of, release):
    stack = stack_of(services=PLAIN)
    known = facts(stack, release, cluster(stack, release, by=None))
    steps = plan_steps(known, with_inventory=True)
    assert sorted(ref for refs in steps.values() for ref in refs) == sorted([*known.desired.objects, INVENTORY])
    names = "CRDS NAMESPACES INVENTORY FOUNDATION SETTINGS WORKLOADS WEBHOOKS SERVICES"
    assert [step.name for step in steps] == names.split()
    assert [step for step in steps if step.needs_webhooks] == [Stage.SERVICES]


@pytest.mark.parametrize(("available", "name"), [(1, Stage.SETTINGS), (0, Stage.SETTINGS_AFTER_REPAIR)])
def test_with_the_webhook_down_the_settings_wait_for_it_and_have_no_dry_run(real, stack_of, release, available, name):
    live = cluster(stack_of(), release)
    live = with_webhook(live, facts(stack_of(), release, live).desired, available)
    known = facts(stack_of(configMaps=GC), release, live)
    assert steps_by_object(known)[config_map("config-gc")] == name
    assert dry_run_would_mislead(known, config_map("config-gc")) == (not available)


def test_a_flag_is_turned_on_before_the_services_and_off_after_them(stack_of, release):
    def flags_step(old, new):
        live = cluster(stack_of(services=old), release)
        live.services = {WEB: live.objects[WEB]}
        known = facts(stack_of(services=new), release, live)
        assert dry_run_would_mislead(known, WEB)
        return steps_by_object(known)[config_map("config-features")]

    assert flags_step(PLAIN, TOLERANT) < Stage.SERVICES < flags_step(TOLERANT, PLAIN)


def test_only_the_extras_that_knatives_webhook_judges_wait_for_it(real, stack_of, release, tmp_path):
    def extra(api_version, kind, name, labels=None):
        metadata = {"name": name, "namespace": "knative-serving", "labels": labels}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata}

    knatives = {"app.kubernetes.io/name": "knative-serving", "app.kubernetes.io/component": "controller"}
    objects = [
        extra("v1", "ConfigMap", "ca"),
        extra("v1", "ConfigMap", "labelled", knatives),
        extra("networking.k8s.io/v1", "NetworkPolicy", "policy"),
        extra("serving.knative.dev/v1beta1", "DomainMapping", "a.example.com")
        | {"spec": {"ref": {"name": "web", "kind": "Service", "apiVersion": "serving.knative.dev/v1"}}},
    ]
    (tmp_path / "more.yaml").write_text(yaml.safe_dump_all(objects))
    stack = dataclasses.replace(stack_of(manifests="more.yaml"), folder=tmp_path)
    steps = {ref.name: step for ref, step in steps_by_object(facts(stack, release, cluster(stack, release))).items()}
    assert [steps[obj["metadata"]["name"]].name for obj in objects] == [
        "FOUNDATION",
        "SETTINGS",
        "EXTRAS",
        "JUDGED_EXTRAS",
    ]
    assert (steps["policy"].needs_webhooks, steps["a.example.com"].needs_webhooks) == (False, True)
