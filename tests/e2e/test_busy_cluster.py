"""A cluster on which admission and controllers write to the stack's objects. No test needs `ignore` or `discard`.

The tests are one story, and run in order.
"""

import json
import re

import pytest
import yaml

from knative_stack.kube.paths import put
from tests.certificates import certificate, tls_secret
from tests.e2e.advice import follow_advice
from tests.e2e.apps import (
    ANY_FIELDS,
    Apps,
    as_user,
    config_map,
    custom_kind,
    deployment,
    knative_service,
    listed,
    stopped,
    thing,
)
from tests.e2e.observe import items, one, repeatedly, until

ADMISSION = "admissionregistration.k8s.io"
POD = "/spec/template/spec"
THEIR_EXPRESSION = {"key": "platform/managed", "operator": "DoesNotExist"}
THEIR_TOLERATION = {"key": "spot", "operator": "Exists"}


def set_policy(project, name, mutation, condition="true"):
    """Makes a MutatingAdmissionPolicy for Deployments, and returns once the API server applies it."""
    rule = {
        "apiGroups": ["apps"],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["deployments"],
    }
    # Knative's controller would undo a change to the Deployment of a revision, again and again.
    conditions = [condition, "!has(object.metadata.ownerReferences)"]
    spec = {
        "reinvocationPolicy": "Never",
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": f"c{n}", "expression": each} for n, each in enumerate(conditions)],
        "mutations": [mutation],
    }
    named = {"apiVersion": f"{ADMISSION}/v1beta1", "metadata": {"name": name}}
    binding = named | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": name}}
    before = trial(project)
    for obj in (named | {"kind": "MutatingAdmissionPolicy", "spec": spec}, binding):
        project.kubectl("apply", "-f", "-", stdin=json.dumps(obj))
    until(lambda: trial(project) != before, 30)


def trial(project):
    sample = deployment("activator", {"name": "activator", "resources": {"requests": {"cpu": "1m"}}})
    answer = project.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=json.dumps(sample))
    return json.loads(answer)["spec"]


def merged(containers):
    expression = (
        "Object{spec: Object.spec{template: Object.spec.template{spec: Object.spec.template.spec{"
        f"initContainers: [Object.spec.template.spec.initContainers{{{containers}}}]}}}}}}}}"
    )
    return {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}


def json_patch(expression):
    return {"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}


def inject_sidecar(project, version):
    set_policy(project, "sidecar", merged(f'name: "proxy", image: "dev.local/proxy:{version}"'))


@pytest.fixture(scope="module")
def apps(project):
    """The stack, on a cluster with a sidecar injector, a policy, a controller for selectors, and an autoscaler."""
    inject_sidecar(project, 1)
    toleration = '{"key": "spot", "operator": "Exists"}'
    has_any = "has(object.spec.template.spec.tolerations)"
    append = (
        f'{has_any} ? [JSONPatch{{op: "add", path: "{POD}/tolerations/-", value: {toleration}}}]'
        f' : [JSONPatch{{op: "add", path: "{POD}/tolerations", value: [{toleration}]}}]'
    )
    lacks_it = f"!{has_any} || !object.spec.template.spec.tolerations.exists(t, t.key == 'spot')"
    set_policy(project, "toleration", json_patch(append), lacks_it)
    client = project.sandbox.client()

    def interfere(turn):
        for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
            for obj in client.each(f"{ADMISSION}/v1", kind):
                selectors = [hook["namespaceSelector"].setdefault("matchExpressions", []) for hook in obj["webhooks"]]
                if lacking := [each for each in selectors if THEIR_EXPRESSION not in each]:
                    for expressions in lacking:
                        expressions.append(THEIR_EXPRESSION)
                    path = f"/apis/{ADMISSION}/v1/{kind.lower()}s/{obj['metadata']['name']}"
                    client.request("PUT", path, obj, fieldManager="admissionsenforcer")
        if turn % 10 == 0:
            path = "/apis/apps/v1/namespaces/default/deployments/worker/scale"
            client.request("PATCH", path, {"spec": {"replicas": 2 + turn // 10 % 2}}, fieldManager="an-autoscaler")

    rule = {"apiGroups": ["unused.example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["*"]}
    hook = {
        "name": "ours.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "ours", "namespace": "default"}},
        "namespaceSelector": {"matchExpressions": [{"key": "ours/skip", "operator": "DoesNotExist"}]},
        "rules": [rule],
    }
    webhook = {"apiVersion": f"{ADMISSION}/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "ours"}}
    with repeatedly(interfere, pause=0.5):
        yield Apps(
            project,
            worker=deployment("worker", tolerations=[{"key": "ours", "operator": "Exists"}]),
            web=knative_service("web"),
            webhook=webhook | {"webhooks": [hook]},
        )


def assert_quiet(project):
    result = json.loads(project.cli("verify", "--wait", "60", "--format", "json"))
    assert (result["change"]["objects"], [f for f in result["findings"] if f["level"] != "note"]) == ([], [])


def test_a_first_install_on_a_cluster_that_raises_requests_is_refused_with_config_that_works(project, apps):
    raised = f'[JSONPatch{{op: "add", path: "{POD}/containers/0/resources/requests/cpu", value: "500m"}}]'
    set_policy(project, "minimum", json_patch(raised), "object.metadata.name == 'activator'")
    apps.write()
    output = stopped(project)
    assert "containers[activator].resources.requests.cpu is 500m, not 300m" in output
    output = follow_advice(project, output, "To declare what it sets:")
    apps.config["patches"] = yaml.safe_load(project.stack_file.read_text())["config"]["knative-stack:patches"]
    assert re.search(r"Admission also changes .*\n.*initContainers\[proxy\]", output)
    assert "The dry runs for knative-serving, kourier-system are approximate" in output
    assert_quiet(project)


def test_an_upgrade_shows_the_newer_sidecar_and_keeps_the_controllers_selectors(project, apps):
    inject_sidecar(project, 2)
    relabelled = put(apps.manifests["webhook"], ("metadata", "labels"), {"release": "2"})
    apps.manifests["webhook"] = relabelled
    apps.config["version"] = "v1.22.1"
    apps.write()
    output = project.pulumi("up", "--yes")
    assert "initContainers[proxy].image   dev.local/proxy:1 → dev.local/proxy:2" in output
    (hook,) = one(project, "validatingwebhookconfiguration/ours")["webhooks"]
    assert [each["key"] for each in hook["namespaceSelector"]["matchExpressions"]] == ["ours/skip", "platform/managed"]
    assert_quiet(project)


def test_a_restart_that_only_admission_causes_is_in_the_preview(project, apps):
    inject_sidecar(project, 3)
    output = apps.apply(worker=put(apps.manifests["worker"], ("metadata", "labels"), {"team": "a"}))
    assert "Restarts the pods of Deployment/default/worker, because admission changes their template" in output
    worker = one(project, "deployment/worker")["spec"]
    assert (worker["replicas"] > 1, worker["template"]["spec"]["tolerations"][1:]) == (True, [THEIR_TOLERATION])
    assert_quiet(project)


def test_an_injector_may_replace_a_placeholder_which_is_not_put_back(project, apps):
    at = ("spec", "conversion", "webhook", "clientConfig", "caBundle")
    client_config = {"caBundle": "Cg==", "service": {"name": "convert", "namespace": "default"}}
    conversion = {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client_config}}
    crd = put(custom_kind("Cog", schema=ANY_FIELDS), ("spec", "conversion"), conversion)
    bundle = tls_secret("a/b", certificate("convert.default.svc"))["data"]["tls.crt"]
    client = project.sandbox.client()

    def inject(_):
        client.request("GET", "/api/v1/namespaces/default/configmaps/certificate")
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/cogs.example.com"
        client.request("PATCH", path, put({}, at, bundle), fieldManager="cainjector")

    with repeatedly(inject):
        apps.apply(crd=crd, certificate=config_map("certificate"))
    assert listed(project) == {}
    apps.apply(crd=put(crd, ("metadata", "labels"), {"release": "2"}))
    assert one(project, "crd/cogs.example.com")["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] == bundle


def test_what_the_api_server_would_reject_or_drop_is_refused_before_any_write_and_its_warnings_are_shown(project, apps):
    twice = deployment("twice", {"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]})
    gated = deployment("gated", hostnameOverride="a.example.com")
    apps.write(twice=twice, gated=gated, old=thing("v1", "Endpoints", "old"), older=thing("v1", "Endpoints", "older"))
    output = project.up(fails=True)
    assert not {"old", "older"} & {each["metadata"]["name"] for each in items(project, "endpoints")}
    assert re.search("Deployment/default/twice would be rejected: .*duplicate entries", output)
    assert "Deployment/default/gated: hostnameOverride is (none), not a.example.com" in output
    assert output.count("The API server warns: v1 Endpoints is deprecated") == 1


def test_missing_permissions_are_listed_as_rules_that_are_enough(project, apps):
    project.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=*.*")
    project.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=limited")
    limited = as_user(project, "limited")
    apps.manifests |= {"certificate": None, "new": config_map("new"), "worker": deployment("worker")}
    apps.write({"configMaps": {"config-gc": {"min-non-active-revisions": 3}}})

    def grant(advice):
        roles = re.findall(r"# In a Role of the namespace (\S+):((?:\n\s*- .*)+)", advice)
        assert {namespace for namespace, _ in roles} == {"default", "knative-serving"}
        for namespace, rules in roles:
            role = thing("rbac.authorization.k8s.io/v1", "Role", "writer", rules=yaml.safe_load(rules))
            project.kubectl("create", "-f", "-", stdin=json.dumps(put(role, ("metadata", "namespace"), namespace)))
            project.kubectl("create", "rolebinding", "writer", "--role=writer", "--user=limited", "-n", namespace)

    follow_advice(limited, limited.up(fails=True), "Grant these RBAC rules:", act=grant)
    assert_quiet(project)


def test_the_uninstall_passes(project, apps):
    apps.apply({"uninstall": True})
    assert not items(project, "deployments,validatingwebhookconfigurations", "-A")
    assert listed(project) == {}
