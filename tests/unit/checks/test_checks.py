import dataclasses

import pytest
import yaml

from knative_stack.checks.install.health import health_problems
from knative_stack.knative.ingress.kourier import GATEWAY_SERVICE
from knative_stack.knative.model import VERSION_LABEL
from knative_stack.knative.serving.names import CONTROLLER, KNATIVE_SERVICE, SERVICE_LABEL, WEBHOOK, config_map
from knative_stack.knative.settings.model import version_key
from knative_stack.kube.objects import CRD, ObjectRef
from knative_stack.kube.paths import POD_SPEC, Item, put
from tests.unit.cluster_model import cluster, edited, facts, findings, node, pod
from tests.unit.scripted_api import knative_service

GC = config_map("config-gc")
KEY = ("data", "min-non-active-revisions")
OTHER_KEY = {"config-gc": {"max-non-active-revisions": 50}}
SMALL = {"activator": {"requests": {"cpu": "50m"}}}
RESERVE = {"reserve": {"cpu": "500m"}}


@pytest.fixture
def live(stack_of, release):
    return cluster(stack_of(), release)


@pytest.fixture
def said(stack_of, release, live):
    return lambda on=live, **values: findings(stack_of(**values), release, on)


def test_an_install_that_is_as_declared_has_no_findings(said):
    assert said() == ""


def test_a_hand_edit_is_a_warning_and_both_printed_ways_out_work(said, live):
    live.objects[GC] = edited(live.objects[GC], KEY, "5")
    assert said().startswith(
        'warning: ConfigMap/knative-serving/config-gc: data.min-non-active-revisions was set to "5" by kubectl'
    )
    warning, keep, give_up = said(configMaps=OTHER_KEY).splitlines()
    assert warning.startswith("warning:")
    kept = yaml.safe_load(keep.partition("knative-stack:")[2])["configMaps"]["config-gc"]
    assert said(configMaps={"config-gc": OTHER_KEY["config-gc"] | kept}) == ""
    assert "It is discarded now" in said(configMaps=OTHER_KEY, **yaml.safe_load(give_up.partition("knative-stack:")[2]))


def test_the_printed_patch_keeps_any_other_edit(said, live):
    path = ("spec", "template", "spec", "containers", Item("name", "controller"), "env", Item("name", "A"))
    live.objects[CONTROLLER] = edited(live.objects[CONTROLLER], path, {"name": "A", "value": "it's: {odd}"})
    assert said(**yaml.safe_load(said().partition("knative-stack:")[2].splitlines()[0])) == ""


def test_several_edits_are_kept_by_one_printed_block(said, live):
    live.objects[GC] = edited(live.objects[GC], KEY, "5")
    for name in "AB":
        live.objects[CONTROLLER] = edited(live.objects[CONTROLLER], ("metadata", "labels", name), "x")
    block = said().partition("To keep all 3 hand edits, merge this into the stack file:\n")[2]
    assert said(**{key.partition(":")[2]: value for key, value in yaml.safe_load(block).items()}) == ""


def test_a_webhook_at_zero_is_a_warning_and_stops_any_change(said, live, stack_of, release):
    live.objects[WEBHOOK] = put(live.objects[WEBHOOK], ("spec", "replicas"), 0)
    assert said().startswith(f"warning: {WEBHOOK} is scaled to zero")
    assert "kubectl --context test -n knative-serving scale deployment.apps/webhook --replicas=1" in said()
    assert said(configMaps=OTHER_KEY).startswith(f"refused: {WEBHOOK} is scaled to zero")
    assert f"{WEBHOOK}: it is scaled to zero" in health_problems(facts(stack_of(), release, live), {})


def test_undeclared_replicas_that_nobody_owns_are_no_hand_edit(said, live):
    """The scale subresource records no manager for them, so a person cannot be told from a controller."""
    live.objects[CONTROLLER] = put(live.objects[CONTROLLER], ("spec", "replicas"), 2)
    assert said() == ""


def test_a_discard_that_matches_nothing_is_pointed_out(said):
    assert "discard[0] matches no hand edit" in said(discard=[{"target": str(GC), "path": "data.x"}])


@pytest.mark.parametrize(
    ("path", "value", "owner"),
    [
        (("annotations", "meta.helm.sh/release-name"), "kn", "The Helm release kn"),
        (("annotations", "argocd.argoproj.io/tracking-id"), "kn:apps/Deployment:x", "The Argo CD application kn"),
        (("labels", "kustomize.toolkit.fluxcd.io/name"), "kn", "Flux's Kustomization kn"),
        (("labels", "knative-stack/stack"), "prod", "The stack prod"),
    ],
)
def test_anothers_object_is_refused_with_the_way_to_hand_it_over(said, live, path, value, owner):
    live.objects[CONTROLLER] = put(live.objects[CONTROLLER], ("metadata", *path), value)
    assert said().startswith(f"refused: {owner} owns 1 object: {CONTROLLER}.\n  To hand them over (")


@pytest.mark.parametrize(("minors", "allowed"), [(-3, False), (-2, False), (-1, True), (1, True), (2, False)])
def test_an_upgrade_or_a_rollback_goes_one_minor_at_a_time(said, live, release, minors, allowed):
    major, minor, _ = version_key(release.version)
    live.objects[CONTROLLER] = put(
        live.objects[CONTROLLER], ("metadata", "labels", VERSION_LABEL), f"{major}.{minor + minors}.4"
    )
    assert ("refused" not in said()) == allowed
    assert said().count(".x → ") == abs(minors) - 1


@pytest.mark.parametrize(
    ("running", "allowed"), [("v1.33.5+k3s1", False), ("v1.33.5-eks-1", False), ("v1.34.0-gke.100", True)]
)
def test_too_old_a_kubernetes_is_refused_unless_overridden(real, said, live, running, allowed):
    live.kubernetes = running
    assert ("exit below 1.34" not in said()) == allowed
    assert "refused" not in said(kubernetesMinVersion="v1.33.0")


def test_a_crd_cannot_drop_a_stored_version(said, live):
    ref = ObjectRef(*CRD, "", "services.serving.knative.dev")
    live.objects[ref] = put(live.objects[ref], ("status", "storedVersions"), ["v1alpha1", "v1"])
    assert f"refused: {ref} would drop v1alpha1" in said()
    assert "add storageMigration to knative-stack:addons" in said()


def test_a_change_of_type_says_what_it_gives_up(said, live):
    service = put(live.objects[GATEWAY_SERVICE], ("status", "loadBalancer", "ingress"), [{"ip": "192.0.2.7"}])
    live.objects[GATEWAY_SERVICE] = put(service, ("spec", "ports", Item("port", 80), "nodePort"), 31080)
    assert "releases its load balancer at 192.0.2.7, node port 31080." in said(gateway={"serviceType": "ClusterIP"})
    assert "releases its load balancer at 192.0.2.7." in said(gateway={"serviceType": "NodePort"})


def test_an_adoption_removes_a_shipped_field_that_the_config_leaves_out(stack_of, release):
    stack = stack_of(workloads={"activator": {"disruptionBudget": {"maxUnavailable": 1}}})
    changes = facts(stack, release, cluster(stack_of(), release, "kubectl")).changes.objects.values()
    assert [path for change in changes for path in change.removed_paths] == [("spec", "minAvailable")]


def test_a_service_needs_its_namespace(said):
    assert "refused: Service/nowhere/a: there is no namespace" in said(services={"nowhere/a": {"image": "a"}})


def test_a_policy_that_the_cluster_does_not_serve_is_refused_with_what_would_work(said):
    assert "use enforce: runtimeClass" in said(placement={"nodeSelector": "a=b", "enforce": "admissionPolicy"})


def test_a_handler_that_the_nodes_lack_is_refused(said, live):
    live.nodes = [dataclasses.replace(node(labels={"a": "b"}), runtime_handlers=("crun",))]
    assert "node-1 cannot run runc. Choose one of: crun" in said(
        placement={"nodeSelector": "a=b", "enforce": "runtimeClass"}
    )


@pytest.mark.parametrize(("zone", "stranded"), [("c", True), ("a", False)])
def test_anothers_service_that_enforcement_leaves_no_node_is_named(said, live, zone, stranded):
    live.nodes = [node("node-1", labels={"zone": "a"}), node("node-2", labels={"zone": "c"})]
    service = put({}, (*POD_SPEC, "nodeSelector"), {"zone": zone})
    live.services = {ObjectRef(*KNATIVE_SERVICE, "default", "other"): knative_service("other") | service}
    live.pods.append(pod("other", 1, "node-2", {SERVICE_LABEL: "other"}))
    live.namespaced["admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy"] = False
    text = said(placement={"nodeAffinity": "key=zone,operator=notin,values=c", "enforce": "admissionPolicy"})
    reasons = "no node.\n  nodeSelector zone=c excludes node-1\n  nodeAffinity zone NotIn [c] excludes node-2"
    assert (f"Service/default/other can run on {reasons}" in text) == stranded
    assert ("Delete them" in text) != stranded


def test_the_refusal_to_take_the_routes_names_the_services_that_set_no_class_of_their_own(said, live, error_of):
    network = config_map("config-network")
    live.objects[network] = edited(live.objects[network], ("data", "ingress-class"), "traefik")
    for name, annotations in (("moved", {}), ("own", {"networking.knative.dev/ingress.class": "traefik"})):
        live.services[ObjectRef(*KNATIVE_SERVICE, "default", name)] = put(
            knative_service(name), ("metadata", "annotations"), annotations
        )
    assert "would move the routes of default/moved to Kourier" in said()
    assert "refused" not in said(ingress="kourier")
    assert "Valid choices: kourier, istio, contour, gatewayApi\n" in error_of(ingress="nginx")


def test_with_no_node_each_rule_says_which_it_excludes(said, live):
    live.nodes += [node("gpu", labels={"a": "b"}, taints=[{"key": "gpu", "effect": "NoSchedule"}])]
    text = said(services={"default/a": {"image": "a", "nodeSelector": "a=b"}})
    assert "no node.\n  nodeSelector a=b excludes node-1\n  the taint gpu:NoSchedule excludes gpu" in text


def test_a_change_that_takes_the_reserve_is_refused_with_the_numbers(said, stack_of, release):
    full = cluster(stack_of(workloads=SMALL), release)
    full.pods.append(pod("others", 2700))
    assert said(full, workloads=SMALL, capacity=RESERVE) == ""
    text = said(full, capacity=RESERVE)
    assert "CPU requested on node-1: 3450m → 3700m of 4000m" in text
    assert (
        "refused: capacity.reserve: after this change, a pod of cpu 500m fits on no node: node-1 has cpu 300m free"
        in text
    )


def test_a_change_that_frees_room_is_never_refused(said, live):
    live.pods.append(pod("others", 2900))
    text = said(workloads=SMALL, capacity=RESERVE)
    assert "warning: capacity.reserve" in text
    assert "refused" not in text
    assert "activator scales out at 50m of CPU a pod (it was 300m). At its maximum of 20 pods it requests 1000m" in text


def test_the_reserve_counts_no_tainted_node(said, live):
    live.pods.append(pod("others", 2900))
    live.nodes += [node("spare", taints=[{"key": "a", "effect": "NoSchedule"}])]
    assert "fits on no node" in said(capacity=RESERVE)
    live.nodes += [node("open")]
    assert said(capacity=RESERVE) == ""


def test_a_surge_pod_with_no_room_is_warned_of_unless_another_rollout_frees_it(said, live):
    live.pods.append(pod("others", 2940))
    larger = {"controller": {"requests": {"cpu": "120m"}}}
    assert "controller: no node has room for a new pod (cpu 120m" in said(workloads=larger)
    assert "no node has room" not in said(workloads=larger | SMALL)


def test_pods_that_are_pending_for_lack_of_room_are_named(said, live):
    live.pods.append(pod("backup", 500, None, unschedulable="0/1 nodes are available: 1 Insufficient cpu."))
    assert said() == "warning: These pods are already Pending for lack of capacity: Pod/default/backup (cpu 500m)."


def test_a_setting_that_wakes_no_controller_restarts_pods_later(said, live):
    live.services = {ObjectRef(*KNATIVE_SERVICE, "default", "other"): knative_service("other")}
    logging, sidecar = {"loglevel.queueproxy": "warn"}, {"queue-sidecar-cpu-request": "30m"}
    assert "within ten hours" in said(configMaps={"config-logging": logging})
    both = said(configMaps={"config-logging": logging, "config-deployment": sidecar})
    assert "restarts the pods of every Knative Service" in both
    assert "within ten hours" not in both


def test_a_service_can_give_a_flag_up_in_one_change_but_not_also_gain_one(said, stack_of, release):
    live = cluster(stack_of(services={"default/a": {"image": "a", "tolerations": "operator=exists"}}), release)
    live.services = {ref: obj for ref, obj in live.objects.items() if ref.key == "default/a"}
    assert "refused" not in said(live, services={"default/a": {"image": "a"}})
    assert "Keep it on for this one `up`" in said(live, services={"default/a": {"image": "a", "nodeSelector": "a=b"}})
