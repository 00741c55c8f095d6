"""Eventing, with its real webhooks and controllers. No event is delivered here: see tests/live.

The tests are one story on one install, and each needs those before it.
"""

import json
import re

import pytest

from harness import ROOT
from harness.project import fresh_project
from knative_stack.cluster.client import ApiError
from knative_stack.knative.eventing.names import config_map
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import WEBHOOK_KINDS, ObjectRef
from knative_stack.kube.paths import put
from tests import events
from tests.certificates import certificate, tls_secret
from tests.e2e.apps import knative_service, listed
from tests.e2e.conftest import QUICK
from tests.e2e.observe import items, killed_afterwards, one, pods, repeatedly, until

BROKER, TRIGGER, PING = events.example()
LABELS = {"app": "worker"}
WORKER = events.custom(
    "apps/v1",
    "Deployment",
    "worker",
    selector={"matchLabels": LABELS},
    template={"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "main", "image": "dev.local/worker"}]}},
)
BINDINGS = [
    events.binding("apps/v1", "Deployment", "worker"),
    events.binding("serving.knative.dev/v1", "Service", "display"),
]
STEP = {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "display"}}
SEQUENCE = events.custom("flows.knative.dev/v1", "Sequence", "steps", steps=[STEP], reply=events.TO_THE_BROKER)
FIRST = [BROKER, TRIGGER, PING, SEQUENCE, WORKER]
ADAPTER = ("deployment/pingsource-mt-adapter", "-n", "knative-eventing")
CONVERTED = "pingsources.sources.knative.dev"
JUDGED = {
    "config-leader-election": ("buckets", "lease-duration"),
    "config-logging": ("loglevel.controller",),
    "config-observability": ("metrics-protocol", "sink-event-error-reporting.enable", "tracing-sampling-rate"),
    "config-sugar": ("namespace-selector", "trigger-selector"),
}
KAFKA = {
    "v1.22.3": {
        "controller": "2f749f3f222cc320df5bd5466fdc83d20b0404ca9fada6df801be4db937275b0",
        "source": "1b560c2c493472d2644d415d8f4df7dd2ca1027a21af585bc0b0b8f8565a6988",
    },
    "v1.23.0": {
        "controller": "d969623c82ee2de280c4bd10cfedc9b9aa472e29b7553e659b7294793643d46c",
        "source": "64140e65c596490efcfa9872c07ede70711e99ecd41ae111dd06cf21f8cde129",
    },
}
VALUES = [
    "",
    "0.5",
    "3",
    "11",
    "90s",
    "true",
    "warn",
    "prometheus",
    "grpc",
    "{}",
    "matchLabels: {a: b}",
    "matchLabels: a",
]


@pytest.fixture(scope="module")
def project(real, source, tmp_path_factory):
    with fresh_project(tmp_path_factory.mktemp("e2e"), source, eventing=True) as fresh:
        fresh.env |= QUICK
        yield fresh


def configure(project, objects, *, target="one", **eventing):
    project.configure(
        eventing=events.EVENTING | eventing,
        services={"default/display": {"image": "dev.local/display", "env": {"TARGET": target}}},
        manifests=events.write(project.folder, objects),
    )


def is_quiet(project):
    verified = project.cli("verify", "--wait", "60")
    assert "no changes" in verified
    assert "Warning" not in verified
    project.pulumi("preview", "--expect-no-changes")


def variables(project, *workload):
    return {each["name"]: each for each in one(project, *workload)["spec"]["template"]["spec"]["containers"][0]["env"]}


def test_one_up_installs_both_products_with_a_broker_that_is_reconciled(project):
    # The programs are 1.23's, which need more rights than the roles of 1.22 give.
    group = "--group=system:serviceaccounts:knative-eventing"
    project.kubectl("create", "clusterrolebinding", "newer-programs", "--clusterrole=cluster-admin", group)
    configure(project, FIRST, version="v1.22.2")
    project.pulumi("up", "--yes")
    for obj in items(project, "brokers,triggers,pingsources,sequences"):
        assert {each["type"]: each["status"] for each in obj["status"]["conditions"]}["Ready"] == "True"
    assert one(project, *ADAPTER)["spec"]["replicas"] == 1
    is_quiet(project)


def test_check_and_the_webhook_agree_on_the_settings_that_it_judges(project):
    client = project.sandbox.client()
    for name, keys in JUDGED.items():
        ref = config_map(name)
        for data in ({key: value} for key in keys for value in VALUES):
            given = Settings.at(ref, data, events.VERSION)
            is_refused = bool(given.fault(*data) or given.broken_rules())
            try:
                client.request("PATCH", client.path("v1", ref), {"data": data}, dryRun="All")
            except ApiError:
                assert is_refused, (name, data)
            else:
                assert not is_refused, (name, data)


def test_a_trigger_without_its_broker_is_refused(project):
    configure(project, [BROKER, put(TRIGGER, ("spec", "broker"), "other"), PING, SEQUENCE, WORKER])
    assert "spec.broker references Broker.eventing.knative.dev/default/other" in project.cli("diff", expect=2)


def test_the_documented_role_can_read_all_that_the_gate_asks_for(project, monkeypatch):
    configure(project, [BROKER, PING], version="v1.22.2")
    project.kubectl("apply", "-f", ROOT / "docs" / "read-only-role.yaml")
    kubeconfig = json.loads(project.sandbox.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": project.kubectl("create", "token", "knative-stack-reader").strip()}
    (project.folder / "reader").write_text(json.dumps(kubeconfig))
    monkeypatch.setitem(project.env, "KUBECONFIG", str(project.folder / "reader"))
    assert "you may not" not in project.cli("diff", expect=1).lower()


def test_an_upgrade_keeps_what_eventing_wrote_and_bindings_come_with_a_change_of_their_subject(project):
    before, conversion = variables(project, *ADAPTER), one(project, "crd", CONVERTED)["spec"]["conversion"]
    configure(
        project,
        [BROKER, TRIGGER, put(PING, ("spec", "data"), "new"), SEQUENCE, WORKER, *BINDINGS],
        target="two",
        addons=[*events.ADDONS, "storageMigration"],
        configMaps={"config-logging": {"loglevel.pingsource": "warn"}},
    )
    assert "from v1.22.2 to v1.23.0" in project.pulumi("up", "--yes")
    project.kubectl("delete", "clusterrolebinding", "newer-programs")
    after = variables(project, *ADAPTER)
    assert list(after) == list(before)
    assert "warn" in after["K_LOGGING_CONFIG"]["value"]
    assert one(project, *ADAPTER)["spec"]["replicas"] == 1
    assert one(project, "crd", CONVERTED)["spec"]["conversion"] == conversion
    until(lambda: all("K_SINK" in variables(project, subject) for subject in ("deployment/worker", "ksvc/display")))
    is_quiet(project)


def test_bound_workloads_take_a_change_and_a_trigger_moves_to_another_broker(project):
    second = put(BROKER, ("metadata", "name"), "second")
    worker = put(WORKER, ("spec", "template", "spec", "containers"), [{"name": "main", "image": "dev.local/worker:2"}])
    objects = [BROKER, second, put(TRIGGER, ("spec", "broker"), "second"), PING, SEQUENCE, worker, *BINDINGS]
    configure(project, objects, target="three")
    assert "Deletes and re-creates the Trigger default/display" in project.pulumi("up", "--yes")
    assert one(project, "trigger/display")["spec"]["broker"] == "second"
    assert variables(project, "ksvc/display").keys() == {"TARGET", "K_SINK", "K_CE_OVERRIDES"}
    is_quiet(project)


def test_removing_it_waits_for_others_objects_and_leaves_nothing_in_the_way(project):
    theirs = json.dumps(put(PING, ("metadata", "name"), "theirs"))
    project.kubectl("create", "-f", "-", stdin=theirs)
    services = {"default/display": {"image": "dev.local/display", "env": {"TARGET": "three"}}}
    project.configure(services=services)
    assert "does not delete them: PingSource/default/theirs" in project.cli("diff", expect=2)
    project.kubectl("delete", "-f", "-", stdin=theirs)
    assert "Removes Knative Eventing" in project.cli("diff", expect=1)
    # A finalizer holds one CRD back, so that `up` is killed when the others are gone.
    held = ("crd/inmemorychannels.messaging.knative.dev", "--type=json", "-p")
    project.kubectl("patch", *held, '[{"op": "add", "path": "/metadata/finalizers", "value": ["example.com/held"]}]')
    with killed_afterwards(project, "pulumi", "up", "--yes", "--skip-preview"):
        until(lambda: not project.kubectl("get", "crd/brokers.eventing.knative.dev", "--ignore-not-found"), 180)
    project.run("pulumi", "cancel", "--yes")
    assert list(listed(project).items()) == [
        ("CustomResourceDefinition/inmemorychannels.messaging.knative.dev", ("deleted", []))
    ]
    project.kubectl("patch", *held, '[{"op": "remove", "path": "/metadata/finalizers"}]')
    project.up()
    left = project.kubectl("get", "crd,mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "name")
    assert not re.search("eventing|sources|messaging", left)
    assert not [name for name in pods(project) if "knative-eventing" in name]
    assert variables(project, "ksvc/display").keys() == {"TARGET"}
    is_quiet(project)


def test_it_can_come_back(project):
    configure(project, FIRST + BINDINGS, target="three")
    project.up()
    is_quiet(project)


def test_a_service_leaves_a_bindings_selector_and_the_preview_shows_the_restart(project):
    subject = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "selector": {"matchLabels": {"sends": "yes"}}}
    by_label = put(put(BINDINGS[1], ("spec", "subject"), subject), ("metadata", "name"), "by-label")
    sender = knative_service("sender")
    configure(project, [BROKER, by_label, put(sender, ("metadata", "labels"), {"sends": "yes"})], target="three")
    project.up()
    until(lambda: "K_SINK" in project.kubectl("get", "ksvc/sender", "-o", "json"))
    configure(project, [BROKER, by_label, sender], target="three")
    output = project.pulumi("up", "--yes")
    assert "Restarts the pods of Service/default/sender, because admission changes their template" in output
    assert "env" not in one(project, "ksvc/sender")["spec"]["template"]["spec"]["containers"][0]


def imitate_kafkas_controllers(client):
    """The writes that the source of its controller and of its webhook shows."""
    bundle = tls_secret("a/b", certificate("kafka-webhook-eventing.knative-eventing.svc"))["data"]["tls.crt"]
    excluded = {"key": "webhooks.knative.dev/exclude", "operator": "DoesNotExist"}
    # No webhook answers here, so the rules are for a kind that does not exist.
    rules = [{"apiGroups": ["stand-in.invalid"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}]

    def update(obj):
        client.request("PUT", client.path(obj["apiVersion"], ObjectRef.of(obj)), obj, fieldManager="kafka-webhook")

    def write(_):
        for _, kind in WEBHOOK_KINDS:
            for obj in client.each("admissionregistration.k8s.io/v1", kind):
                if "kafka" in obj["metadata"]["name"]:
                    (hook,) = obj["webhooks"]
                    hook["namespaceSelector"]["matchExpressions"] = [excluded]
                    hook["clientConfig"]["caBundle"] = bundle
                    hook.setdefault("rules", rules)
                    update(obj)
        for crd in ("kafkasources.sources.knative.dev", "kafkachannels.messaging.knative.dev"):
            at = ("spec", "conversion", "webhook", "clientConfig")
            patch = put({}, at, {"caBundle": bundle, "service": {"path": "/resource-conversion"}})
            path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd}"
            client.request("PATCH", path, patch, fieldManager="kafka-webhook")
        path = "/apis/apps/v1/namespaces/knative-eventing/statefulsets/kafka-source-dispatcher/scale"
        client.request("PATCH", path, {"spec": {"replicas": 0}}, fieldManager="kafka-controller")

    return write


def test_kafkas_release_files_install_and_upgrade_beside_their_controllers(project):
    def declare(version):
        folder = f"knative-extensions/eventing-kafka-broker/releases/download/knative-{version}"
        entries = [
            {"url": f"https://github.com/{folder}/eventing-kafka-{name}.yaml", "sha256": checksum}
            for name, checksum in KAFKA[version].items()
        ]
        project.configure(eventing=events.EVENTING, manifests=entries)

    write = imitate_kafkas_controllers(project.sandbox.client())
    for version in KAFKA:
        declare(version)
        with repeatedly(write, pause=2):
            project.up()
        write(0)
        verified = project.cli("verify", "--wait", "60")
        assert "Warning" not in verified
    assert one(project, "statefulset/kafka-source-dispatcher", "-n", "knative-eventing")["spec"]["replicas"] == 0
    project.configure(eventing=events.EVENTING, removals={"CustomResourceDefinition/*": "delete"})
    project.up()


def test_it_is_uninstalled_with_the_rest(project):
    configure(project, FIRST + BINDINGS, target="three")
    project.up()
    project.write(project.stack_file.read_text().partition("encryptionsalt")[0] + "  knative-stack:uninstall: true\n")
    project.up()
    assert "knative" not in project.kubectl("get", "crd,mutatingwebhookconfigurations", "-o", "name")
    assert pods(project) == {}
