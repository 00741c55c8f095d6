"""The order of the steps, on a made-up cluster. tests/e2e has the same stories with the real Pulumi."""

import dataclasses

import pytest
import yaml

from knative_stack.knative.serving.names import KNATIVE_SERVICE, WEBHOOK, config_map
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import put
from knative_stack.steps import Verb, plan_steps
from knative_stack.steps.forerunners import answer_may_change, is_validated_by_what_changes
from tests.e2e.apps import ANY_FIELDS, custom_kind, deployment, knative_service, secret, template, thing
from tests.unit.cluster_model import cluster, facts

WEB = ObjectRef(*KNATIVE_SERVICE, "default", "web")
PLAIN = {"default/web": {"image": "dev.local/web"}}
TOLERANT = {"default/web": {"image": "dev.local/web", "tolerations": "key=a,operator=exists"}}
QUOTA = thing("v1", "ResourceQuota", "small", spec={"hard": {"pods": "2"}})
POLICY = thing("networking.k8s.io/v1", "NetworkPolicy", "walls", spec={"podSelector": {}})
MIGRATE = thing("batch/v1", "Job", "migrate", spec={"template": template("migrate", restartPolicy="Never")})
WIDGET = thing("example.com/v1", "Widget", "one", spec={})


def after(obj, *targets):
    return put(obj, ("metadata", "annotations"), {"config.kubernetes.io/depends-on": ",".join(targets)})


def webhook(name, *resources, **more):
    """A webhook configuration, with the Service and the Deployment behind it."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": list(resources)}
    hook = {"name": "a.example.com", "clientConfig": {"service": {"name": name, "namespace": "default"}}}
    configuration = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [hook | {"rules": [rule]} | more],
    }
    service = thing("v1", "Service", name, spec={"selector": {"app": name}, "ports": [{"port": 443}]})
    return [configuration, service, deployment(name, {"envFrom": [{"secretRef": {"name": name}}]}), secret(name)]


@pytest.fixture
def change(stack_of, release, tmp_path):
    """Returns the facts of a change from one list of manifests to another."""

    def stack(name, objects):
        (tmp_path / name).write_text(yaml.safe_dump_all(objects))
        return dataclasses.replace(stack_of(**({"manifests": name} if objects else {})), folder=tmp_path)

    def run(old, new):
        live = cluster(stack("old.yaml", old), release)
        live.plurals = {ObjectRef.of(obj).type: f"{obj['kind'].lower()}s" for obj in new}
        return facts(stack("new.yaml", new), release, live)

    return run


def waves(known):
    """The steps as text, wave by wave."""
    found = {}
    for step in plan_steps(known):
        found.setdefault(step.wave, []).append(f"{step.verb} {step.ref.kind}/{step.ref.name}")
    return list(found.values())


def step_of(known, name):
    return next(step for step in plan_steps(known) if f"{step.ref.kind}/{step.ref.name}" == name)


def test_nothing_to_change_is_no_step(change):
    assert plan_steps(change([POLICY], [POLICY])) == []


def test_a_first_install_has_one_step_for_each_object_in_the_order_of_their_kinds(real, stack_of, release):
    stack = stack_of(services=PLAIN)
    known = facts(stack, release, cluster(stack, release, by=None))
    steps = plan_steps(known)
    assert sorted(step.ref for step in steps) == sorted(known.desired.objects)
    assert str(steps[0].ref) == "Namespace/knative-serving"
    kinds = ("CustomResourceDefinition", "ServiceAccount", "Deployment", "ValidatingWebhookConfiguration")
    first_waves = [min(step.wave for step in steps if step.ref.kind == kind) for kind in kinds]
    assert first_waves == sorted(set(first_waves))
    assert steps[-1].ref == WEB
    assert {WEBHOOK, *(each.configuration for each in known.desired.webhooks)} <= steps[-1].needs_ready


@pytest.mark.parametrize("available", [0, 1])
def test_a_setting_waits_for_the_webhook_only_while_that_is_down(real, stack_of, release, available):
    live = cluster(stack_of(), release)
    for each in facts(stack_of(), release, live).desired.webhooks:
        hooks = [{"name": each.configuration.name, "rules": [{}], "clientConfig": {"caBundle": "x"}}]
        live.objects[each.configuration] |= {"webhooks": hooks}
    live.objects[WEBHOOK] = put(live.objects[WEBHOOK], ("status", "availableReplicas"), available)
    known = facts(stack_of(configMaps={"config-gc": {"min-non-active-revisions": 3}}), release, live)
    assert (WEBHOOK in step_of(known, "ConfigMap/config-gc").needs_ready) == (not available)
    assert is_validated_by_what_changes(known, config_map("config-gc")) == (not available)


def test_a_flag_is_turned_on_before_the_services_and_off_after_them(stack_of, release):
    def order(old, new):
        live = cluster(stack_of(services=old), release)
        live.services = {WEB: live.objects[WEB]}
        known = facts(stack_of(services=new), release, live)
        assert is_validated_by_what_changes(known, WEB)
        return waves(known)

    assert order(PLAIN, TOLERANT) == [["apply ConfigMap/config-features"], ["apply Service/web"]]
    assert order(TOLERANT, PLAIN) == [["apply Service/web"], ["apply ConfigMap/config-features"]]


def test_an_object_follows_what_it_depends_on_and_so_does_what_reads_it(change):
    token = after(secret("token"), "batch/namespaces/default/Job/migrate")
    known = change([], [deployment("worker", {"envFrom": [{"secretRef": {"name": "token"}}]}), token, MIGRATE])
    assert waves(known) == [["apply Job/migrate"], ["apply Secret/token"], ["apply Deployment/worker"]]
    step = step_of(known, "Secret/token")
    assert (step.needs_ready, step.reason) == ({ObjectRef.of(MIGRATE)}, "Job/default/migrate is ready")


def test_a_dependency_that_is_not_written_must_still_be_ready(change):
    known = change([MIGRATE], [MIGRATE, after(knative_service("web"), "batch/namespaces/default/Job/migrate")])
    assert ObjectRef.of(MIGRATE) in step_of(known, "Service/web").needs_ready


def test_only_a_crds_own_objects_wait_for_it(change):
    crd = custom_kind("Widget", schema=ANY_FIELDS)
    known = change([], [WIDGET, crd, secret("token")])
    assert step_of(known, "Widget/one").needs_ready == {ObjectRef.of(crd)}
    assert step_of(known, "Secret/token").needs_ready == set()


def test_what_a_webhook_intercepts_waits_for_it_and_what_the_webhook_needs_does_not(change):
    known = change([], [deployment("app"), *webhook("guard", "deployments", "secrets", "services")])
    assert waves(known) == [
        ["apply Service/guard", "apply Secret/guard"],
        ["apply Deployment/guard"],
        ["apply ValidatingWebhookConfiguration/guard"],
        ["apply Deployment/app"],
    ]
    assert step_of(known, "Deployment/app").needs_ready == {ObjectRef.of(deployment("guard"))}


def test_two_webhooks_that_intercept_each_other_do_not_wait_for_each_other(change):
    known = change([], [*webhook("one", "deployments"), *webhook("two", "deployments")])
    first, second = step_of(known, "Deployment/one"), step_of(known, "Deployment/two")
    assert (first.needs_ready, first.wave < second.wave) == (set(), True)


def test_a_webhook_that_selects_other_objects_is_not_waited_for(change):
    known = change([], [deployment("app"), *webhook("guard", "*", objectSelector={"matchLabels": {"a": "b"}})])
    assert step_of(known, "Deployment/app").needs_ready == set()


def test_when_only_a_webhooks_server_is_restored_its_objects_wait_and_their_dry_run_is_excused(change):
    configuration, *server = webhook("guard", "widgets")
    crd = custom_kind("Widget", schema=ANY_FIELDS)
    known = change([crd, configuration], [crd, configuration, WIDGET, *server])
    assert waves(known)[-2:] == [["apply Deployment/guard"], ["apply Widget/one"]]
    assert answer_may_change(known, ObjectRef.of(WIDGET), known.changes.objects)
    assert not answer_may_change(known, ObjectRef.of(WIDGET), [])


@pytest.mark.parametrize(("path", "is_excused"), [(("metadata", "labels"), False), (("webhooks",), True)])
def test_a_new_label_on_a_webhook_configuration_excuses_no_rejection(change, path, is_excused):
    configuration = webhook("guard", "secrets")[0]
    value = webhook("guard", "pods")[0]["webhooks"] if is_excused else {"version": "2"}
    known = change([configuration], [put(configuration, path, value), secret("token")])
    assert answer_may_change(known, ObjectRef.of(secret("token")), known.changes.objects) == is_excused


@pytest.mark.parametrize(("resource", "first"), [("secrets", "delete"), ("pods", "apply")])
def test_a_webhook_that_leaves_is_deleted_before_a_write_that_it_intercepts(change, resource, first):
    assert plan_steps(change([webhook("guard", resource)[0]], [secret("token")]))[0].verb == first


def test_the_owner_of_a_custom_resource_is_deleted_while_its_controller_runs(change):
    owner = thing("v1", "ConfigMap", "owner")
    known = change([owner, deployment("controller")], [])
    known.live.objects[ObjectRef.of(owner)]["metadata"]["uid"] = "1"
    known.live.others[ObjectRef.of(WIDGET)] = put(WIDGET, ("metadata", "ownerReferences"), [{"uid": "1"}])
    assert waves(known) == [["delete ConfigMap/owner"], ["delete Deployment/controller"]]


@pytest.mark.parametrize("is_unfinished", [True, False])
def test_after_a_failed_up_a_service_still_waits_for_the_rollout_in_its_namespace(change, is_unfinished):
    known = change([deployment("backend")], [deployment("backend"), knative_service("web")])
    known.live.stored = dataclasses.replace(known.live.stored, is_unfinished=is_unfinished)
    assert (ObjectRef.of(deployment("backend")) in step_of(known, "Service/web").needs_ready) == is_unfinished


def test_a_network_policy_does_not_wait_for_an_app_that_it_may_be_breaking(change):
    known = change([deployment("unready"), deployment("new"), POLICY], [deployment("unready")])
    assert step_of(known, "NetworkPolicy/walls").needs_ready == set()


def test_a_quota_is_deleted_before_a_write_in_its_namespace_and_written_before_it(change):
    grown = deployment("app", spec={"replicas": 3})
    assert waves(change([QUOTA, deployment("app")], [grown])) == [
        ["delete ResourceQuota/small"],
        ["apply Deployment/app"],
    ]
    assert waves(change([], [grown, QUOTA])) == [["apply ResourceQuota/small"], ["apply Deployment/app"]]


@pytest.mark.parametrize(("protocol", "first"), [("TCP", "delete Deployment/old"), ("UDP", "apply Deployment/new")])
def test_the_holder_of_a_host_port_is_deleted_first(change, protocol, first):
    port = {"containerPort": 80, "hostPort": 9100}
    old, new = deployment("old", {"ports": [port]}), deployment("new", {"ports": [port | {"protocol": protocol}]})
    assert waves(change([old], [new]))[0] == [first]


def test_a_domain_leaves_its_old_namespace_before_it_comes_to_the_new(real, change):
    ref = {"name": "web", "kind": "Service", "apiVersion": "serving.knative.dev/v1"}
    old = thing("serving.knative.dev/v1beta1", "DomainMapping", "a.example.com", spec={"ref": ref})
    steps = plan_steps(change([old], [put(old, ("metadata", "namespace"), "shop")]))
    assert (steps[0].verb, steps[0].ref) == (Verb.DELETE, ObjectRef.of(old))
    assert "takes over the same domain" in steps[0].reason


def test_a_workload_is_deleted_only_once_its_successor_is_ready_and_a_network_policy_at_once(change):
    renamed = change([deployment("old"), POLICY], [deployment("new")])
    for name in ("Deployment/old", "NetworkPolicy/walls"):
        assert ObjectRef.of(deployment("new")) in step_of(renamed, name).needs_ready
    assert step_of(change([deployment("old"), POLICY], [deployment("old")]), "NetworkPolicy/walls").needs_ready == set()


def test_custom_resources_are_deleted_before_their_webhook_and_that_before_its_server(change):
    crd = custom_kind("Widget", schema=ANY_FIELDS)
    assert waves(change([crd, WIDGET, *webhook("guard", "widgets")], [crd])) == [
        ["delete Widget/one"],
        ["delete ValidatingWebhookConfiguration/guard"],
        ["delete Deployment/guard"],
        ["delete Secret/guard", "delete Service/guard"],
    ]
