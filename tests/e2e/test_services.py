"""Placement on the real scheduler. The tests are one story: each needs the cluster that the one before it left."""

import json

from tests.e2e.observe import everything, items, one, pods, until

EXCLUDED = ["mtu-1", "mtu-2"]
AWAY = {"nodeAffinity": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": EXCLUDED}]}
HELLO = {
    "image": "dev.local/hello",
    "nodeSelector": {"disktype": "ssd"},
    "tolerations": ['Key="dedicated", Operator="Equal", Value="web", Effect="NoSchedule"'],
    "nodeAffinity": ['Type=Required,Key=zone,Operator=In,Values="a b"'],
}
PLAIN = {"image": "dev.local/plain"}
KEEP_ON = {"config-features": {"kubernetes.podspec-affinity": "enabled"}}


def nodes_of(project, service, number=6):
    """No autoscaler runs here, so the revision's Deployment is scaled by hand."""
    revision = until(lambda: one(project, f"ksvc/{service}").get("status", {}).get("latestReadyRevisionName"))
    project.kubectl("scale", f"deployment/{revision}-deployment", f"--replicas={number}")
    project.kubectl("rollout", "status", f"deployment/{revision}-deployment", "--timeout=90s")
    return {pod["spec"]["nodeName"] for pod in pods(project, "-l", f"serving.knative.dev/revision={revision}").values()}


def deploy_with_kubectl(project, name):
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone]}}}
    spec = {"template": {"spec": {"containers": [{"image": "dev.local/theirs"}], "affinity": affinity}}}
    service = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}
    project.kubectl("create", "-f", "-", stdin=json.dumps(service))


def test_one_up_installs_knative_and_a_service_with_every_kind_of_placement(project):
    project.kubectl("label", "node/node-1", "zone=a", "disktype=ssd", "mtu=1500")
    project.sandbox.add_node("node-2", {"zone": "b", "disktype": "ssd", "mtu": "1500"})
    # Far larger, so that the scheduler would choose them if it could.
    for name, zone in zip(EXCLUDED, "ab", strict=True):
        project.sandbox.add_node(name, {"zone": zone, "disktype": "ssd", "mtu": "9000"}, cpu="64")
    project.configure(placement=AWAY, services={"default/hello": HELLO, "default/plain": PLAIN})
    output = project.pulumi("up", "--yes")
    assert "default/hello, default/plain can run on node-1, node-2." in output
    assert "these Services are cluster-local" in output
    assert (
        json.loads(project.pulumi("stack", "output", "urls"))["default/hello"]
        == "http://hello.default.svc.cluster.local"
    )
    project.pulumi("preview", "--expect-no-changes")


def test_no_pod_lands_on_an_excluded_node_and_pods_still_spread(project):
    assert nodes_of(project, "hello") == nodes_of(project, "plain") == {"node-1", "node-2"}


def test_removing_a_service_deletes_it_and_nothing_else(project):
    before = everything(project, "ksvc,crd,cm,hpa,clusterrole").keys()
    project.configure(placement=AWAY, services={"default/plain": PLAIN})
    assert "- Deletes the app default/hello." in project.cli("diff", expect=1)
    project.up()
    assert before - everything(project, "ksvc,crd,cm,hpa,clusterrole").keys() == {"Service/default/hello"}
    project.cli("verify", "--wait", "30")


def test_the_first_toleration_takes_one_preview_and_one_up(project):
    assert "kubernetes.podspec-tolerations" not in one(project, "cm/config-features", "-n", "knative-serving")["data"]
    project.configure(placement=AWAY, services={"default/plain": PLAIN | {"tolerations": "key=gpu,operator=exists"}})
    assert 'data["kubernetes.podspec-tolerations"]   (none) → enabled' in project.pulumi("up", "--yes")
    assert one(project, "ksvc/plain")["spec"]["template"]["spec"]["tolerations"] == [
        {"key": "gpu", "operator": "Exists"}
    ]


def test_the_last_toleration_goes_with_its_flag_in_one_up(project):
    project.configure(placement=AWAY, services={"default/plain": PLAIN})
    assert 'data["kubernetes.podspec-tolerations"]   enabled → (none)' in project.up()
    project.cli("verify", "--wait", "30")


def test_turning_off_a_flag_that_anothers_service_uses_is_refused(project):
    deploy_with_kubectl(project, "early")
    assert "mtu-2" in nodes_of(project, "early")
    project.configure()
    output = project.cli("diff", expect=2)
    assert "turns off kubernetes.podspec-affinity, which Service/default/early" in output


def test_an_admission_policy_places_the_services_of_others(project):
    project.configure(placement=AWAY | {"enforce": "admissionPolicy"}, configMaps=KEEP_ON)
    assert "misplaced: Pod/default/early" in project.up()
    deploy_with_kubectl(project, "policed")
    assert nodes_of(project, "policed") == {"node-2"}
    project.pulumi("preview", "--expect-no-changes")


def test_a_runtime_class_places_the_services_of_others_and_moves_those_that_run(project):
    project.configure(placement={"nodeSelector": {"mtu": 1500}, "enforce": "runtimeClass"}, configMaps=KEEP_ON)
    assert "restarts the pods of every Knative Service" in project.up()
    assert not items(project, "mutatingadmissionpolicies")
    deploy_with_kubectl(project, "classed")
    assert nodes_of(project, "classed") == nodes_of(project, "early") == {"node-2"}
    project.cli("verify", "--wait", "30")


def test_a_service_that_fails_gives_knatives_reason(project, monkeypatch):
    monkeypatch.setitem(project.env, "KNATIVE_STACK_WAIT_SECONDS", "10")
    stuck = PLAIN | {"nodeSelector": {"disktype": "tape"}}
    project.configure(configMaps=KEEP_ON, services={"default/stuck": stuck})
    output = project.up(fails=True)
    assert "nodeSelector disktype=tape excludes mtu-1, mtu-2, node-1, node-2" in output
    assert "Service/default/stuck is not Ready: " in output
    assert "0/4 nodes are available" in output
    assert "Traceback" not in output
