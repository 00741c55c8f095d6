"""`capture`, `diff` and `verify` against an install that kubectl made."""

import json
import re

import pytest
import yaml

from harness import ROOT, sample, story
from knative_stack.cluster import client
from knative_stack.knative.ingress.kourier import GATEWAY, INGRESS_CLASS
from knative_stack.kube.bookkeeping import FIELD_MANAGER, STACK_LABEL
from knative_stack.releases import Store
from knative_stack.releases.add import lock_release

CONFIG = story.DECLARED | {"configMaps": {"config-domain": {"apps.example.com": ""}}}

pytestmark = pytest.mark.usefixtures("by_hand")


@pytest.fixture
def edit(project, settle):
    """Patches a Deployment for the time of one test."""
    undo = []

    def patch(name, body):
        on = ("deployment", name, "-n", story.namespace_of(name))
        spec = json.loads(project.kubectl("get", *on, "-o", "json"))["spec"]
        undo.append(
            ("patch", *on, "--type=json", "-p", json.dumps([{"op": "replace", "path": "/spec", "value": spec}]))
        )
        project.kubectl("patch", *on, "-p", json.dumps({"spec": body}))
        settle()

    yield patch
    for command in reversed(undo):
        project.kubectl(*command)
    settle()


def captured(project, cli):
    project.write(text := cli("capture", "--context", "sandbox"))
    return text, {key.removeprefix("knative-stack:"): value for key, value in yaml.safe_load(text)["config"].items()}


def test_capture_gives_the_owners_config_and_no_server_default_shows(project, cli, release):
    text, config = captured(project, cli)
    assert (
        config == {"cluster": {"context": "sandbox", "uid": project.sandbox.uid()}, "version": release.version} | CONFIG
    )
    assert "Not expressed" not in text
    headline, *rest = cli("diff").splitlines()
    assert headline.endswith(f": {len(release.objects)} adopted, no field changes")
    assert rest[0] == "  Users should not notice this change."
    assert len(rest) == 3, "the impact's two lines and the list of kinds, with no field and no warning"


def test_whatever_kubectl_did_is_captured_so_that_nothing_differs(project, cli, edit):
    main = {
        "name": "controller",
        "env": [{"name": "FIRST", "value": "1"}],
        "resources": {"limits": None},
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    pod = {
        "containers": [main],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
        "tolerations": [{"key": "a", "operator": "Exists"}],
    }
    edit("controller", {"revisionHistoryLimit": 3, "replicas": 2, "template": {"spec": pod}})
    edit("autoscaler", {"template": {"spec": {"containers": [{"name": "side", "image": "dev.local/side"}]}}})
    text, config = captured(project, cli)
    assert config["workloads"]["controller"] == {
        "requests": {"cpu": "30m"},
        "replicas": 2,
        "tolerations": pod["tolerations"],
    }
    assert "Not expressed" not in text
    assert "no field changes" in (report := cli("diff"))
    assert "Warning: Deployment" not in report


def test_capture_lists_what_it_cannot_express(project, cli):
    story.set_key(project, "config-autoscaler", "max-scael", "3")
    text, _ = captured(project, cli)
    story.set_key(project, "config-autoscaler", "max-scael", None)
    assert '# Not expressed: ConfigMap/knative-serving/config-autoscaler data.max-scael is "3"' in text
    assert 'Did you mean "max-scale"?' in text


def test_capture_names_the_digest_that_the_pods_run_and_verify_checks_it(project, cli, edit):
    tag, digest = "docker.io/envoyproxy/envoy:v1.37-latest", "sha256:" + "b" * 64
    edit(GATEWAY.name, {"template": {"spec": {"containers": [{"name": "kourier-gateway", "image": tag}]}}})
    status = {
        "name": "kourier-gateway",
        "image": tag,
        "imageID": f"docker.io/envoyproxy/envoy@{digest}",
        "ready": True,
        "restartCount": 0,
    }
    pod = project.kubectl("get", "pods", "-n", GATEWAY.namespace, "-o", "name").strip()
    project.kubectl(
        "patch",
        pod,
        "-n",
        GATEWAY.namespace,
        "--subresource=status",
        "-p",
        json.dumps({"status": {"containerStatuses": [status]}}),
    )
    text, config = captured(project, cli)
    assert "image" not in config["gateway"]
    assert f"gateway.image: {tag}@{digest}" in text
    project.configure(CONFIG)
    assert f"runs {digest}, not sha256:d9b4" in cli("verify", expect=1)


def test_with_the_hpas_deployment_scaled_to_five_there_is_no_diff(project, cli, edit):
    edit("activator", {"replicas": 5})
    project.configure(CONFIG)
    report = cli("diff")
    assert "no field changes" in report
    assert "replicas" not in report


def test_verify_names_what_is_not_ready(project, cli, edit):
    edit("webhook", {})
    story.set_request(project, "webhook", "40m")
    project.configure(
        CONFIG,
        capacity={"reserve": {"cpu": 4}},
        workloads=CONFIG["workloads"] | {"webhook": {"requests": {"cpu": "40m"}}},
    )
    problems = re.findall(r"Not as declared: (.*)", cli("verify", expect=1))
    for expected in (
        "webhook: .*(pods are up to date|not been observed)",
        "requests 30m of cpu, not 40m",
        "has not registered its rules",
        "fits on no node",
    ):
        assert any(re.search(expected, problem) for problem in problems), expected


def test_a_patch_is_held_to_the_clusters_schema(project, cli):
    patch = {"spec": {"revisionHistoryLimt": 3, "minReadySeconds": "5"}}
    project.configure(CONFIG, patches=[{"target": "Deployment/knative-serving/webhook", "patch": patch}])
    report = cli("diff", expect=2)
    assert 'has no field spec.revisionHistoryLimt. Did you mean "revisionHistoryLimit"?' in report
    assert 'spec.minReadySeconds: found "5", expected a value of type integer' in report


@pytest.mark.parametrize(
    ("spec", "expected"),
    [({"replicas": "two"}, "an integer"), ({"template": {"spec": {"nodeSelector": ["a=b"]}}}, "a mapping")],
)
def test_a_malformed_patch_is_refused_before_any_check_relies_on_its_form(project, cli, spec, expected):
    project.configure(CONFIG, patches=[{"target": "Deployment/knative-serving/controller", "patch": {"spec": spec}}])
    assert f"expected {expected}" in cli("diff", expect=2)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"ingress-class": "istio.ingress.networking.knative.dev"}, "istio"),
        ({"ingress-class": None}, "istio"),
        ({"ingress-class": None, "ingress.class": "contour.ingress.networking.knative.dev"}, "contour"),
    ],
)
def test_the_routes_are_taken_from_another_ingress_only_if_the_config_says_so(project, cli, keys, named):
    for key, value in keys.items():
        story.set_key(project, "config-network", key, value)
    try:
        project.configure(CONFIG)
        report = cli("diff", expect=2)
        assert f'Refused: The cluster\'s ingress class is "{named}.ingress.networking.knative.dev"' in report
        assert "knative-stack:ingress: kourier" in report
        explicit = CONFIG["configMaps"] | {"config-network": {"ingress-class": INGRESS_CLASS}}
        for saying_so in ({"ingress": "kourier"}, {"configMaps": explicit}):
            project.configure(CONFIG, **saying_so)
            assert INGRESS_CLASS in cli("diff", expect=1)
    finally:
        story.set_key(project, "config-network", "ingress.class", None)
        story.set_key(project, "config-network", "ingress-class", INGRESS_CLASS)


def test_without_an_approver_the_report_says_how_to_enter_one(project, cli):
    project.configure(CONFIG, approval={"required": True})
    assert "approvers: {founder: ssh-ed25519" in cli("diff")


def test_log_tells_a_failed_change_from_a_pending_one(project, cli, edit, monkeypatch):
    monkeypatch.setenv("PATH", project.env["PATH"])
    workloads = CONFIG["workloads"] | {"controller": {"requests": {"cpu": "31m"}}}
    approval = {"required": True, "approvers": {"founder": project.new_key("founder")}}
    project.configure(CONFIG, workloads=workloads, approval=approval)
    cli("approve", "--key", "founder", "--yes")
    assert " · pending · " in cli("log")
    edit("controller", {})
    container = {"name": "controller", "resources": {"requests": {"cpu": "31m"}}}
    written = {
        "metadata": {"labels": {STACK_LABEL: "sandbox"}},
        "spec": {"template": {"spec": {"containers": [container]}}},
    }
    on = ("deployment", "controller", "-n", "knative-serving")
    project.kubectl("patch", *on, f"--field-manager={FIELD_MANAGER}", "-p", json.dumps(written))
    text = cli("log", "--object", "controller")
    project.kubectl("label", *on, f"{STACK_LABEL}-")
    assert " · failed · " in text
    assert "containers[controller].resources.requests.cpu   30m → 31m" in text


def test_an_object_that_only_the_installed_release_had_is_listed(project, cli, monkeypatch, tmp_path):
    old = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config-old", "namespace": "knative-serving"}}
    sample.write_sample(tmp_path / "mirror", "v0.1.0", (old,))
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("KNATIVE_STACK_MIRROR", str(tmp_path / "mirror"))
        elsewhere.setenv("KNATIVE_STACK_CACHE", str(tmp_path / "store"))
        lock_release(Store(tmp_path), "v0.1.0")
        Store(tmp_path).pull("v0.1.0", vendor=True)
    project.configure(CONFIG)
    label = ("label", "--overwrite", "-n", "knative-serving", "cm/config-gc")
    project.kubectl("create", "cm", "config-old", "-n", "knative-serving")
    project.kubectl(*label, "app.kubernetes.io/version=0.1.0")
    report = cli("diff", expect=1)
    project.kubectl(*label, f"app.kubernetes.io/version={project.source.version[1:]}")
    assert "ConfigMap/knative-serving/config-old belongs to the previously installed release" in report


def test_lists_are_read_in_pages(project, monkeypatch):
    whole = [obj["metadata"]["uid"] for obj in project.sandbox.client().each("v1", "ConfigMap")]
    monkeypatch.setattr(client, "PAGE", 2)
    assert [obj["metadata"]["uid"] for obj in project.sandbox.client().each("v1", "ConfigMap")] == whole


def test_one_unreachable_cluster_stops_no_other(project, cli, monkeypatch, tmp_path):
    dead = {
        "clusters": [{"name": "dead", "cluster": {"server": "https://127.0.0.1:9"}}],
        "contexts": [{"name": "dead", "context": {"cluster": "dead", "user": "sandbox"}}],
    }
    (tmp_path / "dead").write_text(json.dumps(dead))
    monkeypatch.setenv("KUBECONFIG", f"{project.sandbox.kubeconfig}:{tmp_path / 'dead'}")
    project.configure(CONFIG)
    (tmp_path / "Pulumi.dead.yaml").write_text(
        project.stack_file.read_text().replace("context: sandbox", "context: dead")
    )
    output = cli("diff", "--all", expect=2)
    assert "dead · not compared\n  Cannot reach the cluster" in output
    dead, sandbox = output.splitlines()[-2:]
    assert dead == "dead · not compared"
    assert re.fullmatch(r"sandbox · Knative \S+ · change \w+: \d+ adopted, no field changes", sandbox)


def test_the_documented_role_is_enough_and_a_forbidden_read_is_an_error(project, cli, monkeypatch, tmp_path):
    project.kubectl("apply", "-f", ROOT / "docs" / "read-only-role.yaml")
    kubeconfig = json.loads(project.sandbox.kubeconfig.read_text())
    kubeconfig["users"][0]["user"]["token"] = project.kubectl("create", "token", "knative-stack-reader").strip()
    (tmp_path / "reader").write_text(json.dumps(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "reader"))
    captured(project, cli)
    assert "no field changes" in cli("diff")
    assert "Not as declared" in cli("verify", expect=1)
    project.kubectl(
        "patch", "clusterrole", "knative-stack-reader", "--type=json", "-p", '[{"op": "remove", "path": "/rules/1"}]'
    )
    assert "is forbidden" in cli("diff", expect=2)
