"""The report's first lines, which must tell a reader who does not know Kubernetes whether users may notice."""

import copy
import json

import pytest

from knative_stack.approval.decision import decide
from knative_stack.approval.records import Record
from knative_stack.checks import run_checks
from knative_stack.checks.findings import note, warn
from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.cluster.snapshot import api_versions
from knative_stack.knative.ingress.kourier import GATEWAY_SERVICE
from knative_stack.knative.serving.names import SERVICE_LABEL, config_map
from knative_stack.kube.objects import DEPLOYMENT, ObjectRef
from knative_stack.kube.paths import container, put
from knative_stack.releases import Store, load_release
from knative_stack.report import as_markdown, as_text, report_of, report_of_record
from tests.e2e.apps import config_map as data
from tests.e2e.apps import deployment, thing
from tests.manual import blocks
from tests.unit.cluster_model import cluster, edited, facts, pod
from tests.unit.team_model import WEB as WEB_REF
from tests.unit.team_model import Team, make_keys, running_cluster

WEB = {"image": "dev.local/web:v1", "revision": "web-v1"}
RUNNING = {"services": {"default/web": WEB}, "configMaps": {"config-domain": {"example.com": ""}}}
MAY_NOTICE, SHOULD_NOT = "Users may notice this change.", "Users should not notice this change."


@pytest.fixture
def report_on(real, stack_of, release, folder):
    """Gives the report of a change to the config, on a cluster where two pods of the app `web` run."""

    def report(*, before=(), installed=release, missing=(), **after):
        running = RUNNING | dict(before)
        live = running_cluster(stack_of(**running, version=installed.version), installed)
        live.pods += [pod(f"web-{number}", 25, labels={SERVICE_LABEL: "web"}) for number in range(2)]
        live.stored = ReceiptAndInventory(
            Receipt("test", "00000001", installed.version, None, api_versions(live.objects))
        )
        live.namespaced |= {("networking.k8s.io/v1", "NetworkPolicy"): True}
        for ref in missing:
            del live.objects[ref]
        earlier = [] if installed is release else [installed]
        known = facts(stack_of(**copy.deepcopy(running | after)), release, live, earlier)
        return report_of(known, run_checks(known), decide(known.stack, known.desired, live, known.changes, earlier))

    return report


def revision_named(name):
    return put(thing("serving.knative.dev/v1", "Revision", name), ("metadata", "labels"), {SERVICE_LABEL: "web"})


def impact(report):
    """The lines of the text after the headline, as far as the impact goes."""
    lines = as_text(report).splitlines()[1 : 2 + len(report.impact.lines)]
    return [line.strip() for line in lines]


def test_an_upgrade(report_on, folder):
    assert impact(report_on(installed=load_release("v1.21.1", Store(folder))))[:4] == [
        MAY_NOTICE,
        "- Moves Knative, the platform that runs the apps, from v1.21.1 to v1.22.0.",
        "- Restarts every app (2 running copies). Slow requests may be cut off.",
        "- Restarts the part of Knative that requests pass through (activator, 3scale-kourier-gateway). "
        "Slow requests may be cut off.",
    ]


def test_a_restart_where_there_is_no_app_warns_of_no_request(report_on):
    report = report_on(before={"services": {}}, workloads={"activator": {"requests": {"cpu": "50m"}}})
    assert impact(report) == [
        SHOULD_NOT,
        "- Restarts the part of Knative that requests pass through (activator). There is no app yet.",
    ]


def test_a_canary(report_on):
    split = [{"revision": "web-v1", "percent": 90}, {"revision": "web-v2", "percent": 10}]
    report = report_on(services={"default/web": {"image": "dev.local/web:v2", "revision": "web-v2", "traffic": split}})
    assert impact(report) == [
        MAY_NOTICE,
        "- Starts a new version of the app default/web. Once ready, it gets 10% of the requests.",
        "- Moves requests between versions of the app default/web: web-v1 100% → 90%, web-v2 0% → 10%.",
    ]
    assert "    spec.traffic   web-v1 100% → 90%, web-v2 0% → 10%\n" in as_text(report) + "\n"
    assert '"revisionName": "web-v2"' in as_text(report, full=True)


def test_a_deletion(report_on):
    assert impact(report_on(services={})) == [
        MAY_NOTICE,
        "- Deletes the app default/web. Requests sent there will fail.",
    ]


def test_a_changed_request(report_on):
    assert impact(report_on(workloads={"controller": {"requests": {"cpu": "350m"}}})) == [
        SHOULD_NOT,
        "- Restarts a part of Knative that no request passes through (controller).",
        "- Uses more capacity on the cluster's machines: 0.25 of a CPU core.",
    ]
    assert impact(report_on(workloads={"activator": {"requests": {"cpu": "50m"}}})) == [
        MAY_NOTICE,
        "- Restarts the part of Knative that requests pass through (activator). Slow requests may be cut off.",
    ]


def test_a_change_with_none_of_these_says_so_and_leaves_out_a_generated_objects_labels(report_on):
    report = report_on(workloads={"controller": {"disruptionBudget": {"maxUnavailable": 1}}})
    assert impact(report) == [
        SHOULD_NOT,
        "- Nothing is deleted or replaced, no traffic moves, nothing restarts, no address is removed, "
        "and no more capacity is used.",
    ]
    assert "metadata.labels" not in as_text(report)
    assert "metadata.labels" in as_text(report, full=True)


def test_a_new_restriction_is_not_called_harmless_and_a_new_object_is_shown_whole(report_on, folder):
    (folder / "deny.yaml").write_text(
        "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: deny, namespace: default}\n"
        "spec: {podSelector: {}, policyTypes: [Ingress]}"
    )
    report = report_on(manifests=["deny.yaml"])
    assert report.impact.notice == "possible"
    assert '    spec.podSelector   {}\n    spec.policyTypes   ["Ingress"]' in as_text(report)


def test_a_setting_is_not_called_harmless(report_on):
    assert impact(report_on(configMaps=RUNNING["configMaps"] | {"config-autoscaler": {"max-scale": "1"}}))[:2] == [
        MAY_NOTICE,
        "- Changes how many copies of each app run, through ConfigMap/knative-serving/config-autoscaler.",
    ]


ACCOUNT = thing("v1", "ServiceAccount", "robot")
ROBOT = deployment("worker", serviceAccountName="robot")
READER = deployment("worker", {"envFrom": [{"configMapRef": {"name": "settings"}}]}, {"replicas": 3})
SETTINGS = data("settings", a="1")
GATEWAY = "3scale-kourier-gateway"


@pytest.mark.parametrize(
    ("before", "after", "notice", "words"),
    [
        ([ACCOUNT, ROBOT], [ROBOT], "possible", "without which Deployment/default/worker cannot start"),
        ([ACCOUNT], [], "unlikely", "which nothing needs after this change"),
        ([], [ACCOUNT], "unlikely", "Adds ServiceAccount/default/robot. No running program depends on that yet"),
        ([], [ACCOUNT, ROBOT], "unlikely", "Adds ServiceAccount/default/robot, which programs will use"),
        ([SETTINGS, READER], [data("settings", a="2"), READER], "possible", "Restarts your own programs"),
        ([SETTINGS], [data("settings", a="2")], "unlikely", "That restarts nothing"),
        ([SETTINGS, READER], [SETTINGS, put(READER, ("spec", "replicas"), 1)], "possible", "Lowers the number"),
        ([SETTINGS, READER], [SETTINGS, put(READER, ("spec", "replicas"), 4)], "unlikely", "That restarts nothing"),
        ([thing("a.b/v1", "Lamp", "a", spec={"on": 1})], [], "unknown", "cannot predict the effect of Lamp/"),
    ],
)
def test_only_a_kind_that_we_do_not_know_gets_no_plain_answer(report_on, folder, before, after, notice, words):
    for name, objects in (("before.yaml", before), ("after.yaml", after)):
        (folder / name).write_text("\n---\n".join(map(json.dumps, [data("other"), *objects])))
    told = report_on(before={"manifests": ["before.yaml"]}, manifests=["after.yaml"]).impact
    assert (told.notice, words in " ".join(told.lines)) == (notice, True)


@pytest.mark.parametrize(
    ("name", "notice"), [(GATEWAY, "possible"), ("activator", "possible"), ("webhook", "unlikely")]
)
def test_fewer_copies_may_be_noticed_where_requests_pass(report_on, name, notice):
    assert report_on(workloads={name: {"maxReplicas": 1}}).impact.notice == notice


def test_a_first_install_is_not_noticed_whatever_it_has(stack_of, release, folder):
    policy = thing("networking.k8s.io/v1", "NetworkPolicy", "deny", spec={"podSelector": {}})
    (folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, [ACCOUNT, ROBOT, policy])))
    stack = stack_of(**RUNNING, manifests=["all.yaml"])
    known = facts(stack, release, cluster(stack, release, by=None))
    assert report_of(known, [], decide(stack, known.desired, known.live, known.changes)).impact.notice == "unlikely"


@pytest.mark.parametrize(
    ("after", "line"),
    [
        ({"gateway": {"serviceType": "ClusterIP"}}, "Removes an address or port at which Service/kourier-system/"),
        ({"configMaps": {"config-domain": {"example.org": ""}}}, "Changes how the apps' addresses are made."),
        ({"services": {"default/web": WEB | {"visibility": "cluster-local"}}}, "Removes the public address of the"),
    ],
)
def test_an_address_that_is_given_up(report_on, after, line):
    verdict, first, *_ = impact(report_on(**after))
    assert verdict == MAY_NOTICE
    assert first.startswith(f"- {line}")


def test_a_service_that_is_made_again_has_no_old_values(report_on):
    report = report_on(before={"gateway": {"serviceType": "ClusterIP"}}, missing=[GATEWAY_SERVICE])
    assert impact(report)[1] == "- Puts back what has gone missing from the cluster: Service/kourier-system/kourier."
    assert "spec.type   ClusterIP" in as_text(report)
    assert "LoadBalancer" not in as_text(report, full=True) + as_markdown(report)
    assert report.as_json()["change"]["objects"][0]["fields"][0]["old"] is None


def test_what_tells_nothing_is_left_out(report_on):
    services = RUNNING["services"] | {"default/new": {"image": "dev.local/new"}}
    text = as_text(report_on(services=services, workloads={"activator": {"maxReplicas": 5}}))
    assert "At activator's maximum of 5 pods it requests 1500m." in text
    assert "can run on" not in text
    assert "(it was" not in text


def test_every_form_and_a_saved_record_put_the_impact_first(report_on, folder):
    report = report_on(services={}, gateway={"serviceType": "ClusterIP"})
    report = report.model_copy(update={"findings": [warn("Mind this."), note("And this.")]})
    sentence = "Deletes the app default/web. Requests sent there will fail."
    markdown = as_markdown(report)
    places = [markdown.index(part) for part in (MAY_NOTICE, sentence, "**Warnings**", "<details>", "spec.type")]
    assert places == sorted(places)
    assert report.as_json()["impact"]["notice"] == "possible"
    assert report.as_json()["impact"]["lines"][0] == sentence
    report.record().write(folder / "saved.yaml")
    assert (
        as_text(report_of_record(Record.read(folder / "saved.yaml"))).splitlines()[:3]
        == (as_text(report).splitlines()[:3])
    )


def test_the_manuals_annotated_report_is_a_real_one(real, folder, stack_of, release, monkeypatch):
    config = {"configMaps": RUNNING["configMaps"], "services": {"default/web": WEB, "default/old": {"image": "old"}}}
    team = Team(folder, make_keys(folder, monkeypatch, "founder", "ci", "oncall"), stack_of, release, **config)
    activator, settings = ObjectRef(*DEPLOYMENT, "knative-serving", "activator"), config_map("config-gc")
    cpu, key = (*container("activator"), "resources", "requests", "cpu"), ("data", "min-non-active-revisions")
    team.live.objects[activator] = edited(team.live.objects[activator], cpu, "500m", "kubectl-set")
    team.live.objects[settings] = edited(team.live.objects[settings], key, "5")
    split = [{"revision": "web-v1", "percent": 90}, {"revision": "web-v2", "percent": 10}]
    team.values["services"] = {"default/web": {"image": "dev.local/web:v2", "revision": "web-v2", "traffic": split}}
    revision = ObjectRef("serving.knative.dev", "Revision", "default", "web-v1")
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    team.live.others[revision] = put(revision_named(revision.name), ("status",), ready)
    plan = team.review()
    text = as_text(report_of(plan.facts, run_checks(plan.facts), plan.decision))
    without_margin = "\n".join(line[4:] for line in blocks("report", "text")[0].splitlines())
    assert without_margin == text.replace(plan.report.change.id, "3f9c2a71")


def test_two_settings_with_the_same_effect_give_one_line(report_on):
    template = {"domain-template": "{{.Name}}-{{.Namespace}}.{{.Domain}}"}
    lines = report_on(configMaps={"config-domain": {"example.org": ""}, "config-network": template}).impact.lines
    assert sum("addresses are made" in line for line in lines) == 1


def test_a_domain_that_comes_is_harmless_and_one_that_goes_is_not(report_on):
    domains = {"shop.example.org": {"service": "default/web"}}
    assert "- Adds the address shop.example.org." in impact(report_on(domains=domains))
    assert impact(report_on(before={"domains": domains}, domains={}))[:2] == [
        MAY_NOTICE,
        "- Removes the address shop.example.org. Requests sent there will fail.",
    ]


def test_a_domains_claim_is_not_spoken_of(report_on):
    domains = {"shop.example.org": {"service": "default/web"}}
    assert impact(report_on(domains=domains))[0] == SHOULD_NOT
    assert len(impact(report_on(before={"domains": domains}, domains={}))) == 2


def test_a_domain_that_is_pointed_at_another_app_moves_requests(report_on):
    services = RUNNING["services"] | {"default/new": {"image": "dev.local/new"}}
    before = {"services": services, "domains": {"shop.example.org": {"service": "default/web"}}}
    assert impact(report_on(before=before, domains={"shop.example.org": {"service": "default/new"}})) == [
        MAY_NOTICE,
        "- Moves the requests for shop.example.org to the app default/new.",
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"secret": "kourier-system/site"}, None),
        ({"clusterIssuer": "letsencrypt"}, None),
        ({"secret": "kourier-system/site"}, {"secret": "kourier-system/site", "redirect": True}),
    ],
)
def test_giving_up_https_or_plain_http_is_noticed(report_on, before, after):
    assert impact(report_on(before={"tls": before}, tls=after))[:2] == [
        MAY_NOTICE,
        "- Changes whether the apps answer at http:// or https://. Old addresses may stop working.",
    ]


def test_a_tag_is_an_address_and_moves_no_share(report_on):
    tagged = {"default/web": WEB | {"traffic": [{"percent": 100, "tag": "next"}]}}
    assert impact(report_on(services=tagged)) == [
        SHOULD_NOT,
        "- Adds an extra address to the app default/web: tag next (none) → web-v1.",
    ]
    assert impact(report_on(before={"services": tagged}, **RUNNING)) == [
        MAY_NOTICE,
        "- Moves or removes an extra address of the app default/web: tag next web-v1 → (none).",
    ]


@pytest.mark.parametrize("new", [{}, {"revision": "web-00002"}])
def test_a_canary_of_revisions_that_knative_names(stack_of, release, new):
    live = running_cluster(stack_of(services={"default/web": {"image": "dev.local/web:v1"}}), release)
    live.objects[WEB_REF]["status"] = {"latestReadyRevisionName": "web-00001"}
    live.others[WEB_REF._replace(kind="Configuration")] = {"metadata": {"generation": 1}}
    split = [{"revision": "web-00001", "percent": 90}, new | {"percent": 10}]
    known = facts(stack_of(services={"default/web": {"image": "dev.local/web:v2", "traffic": split}}), release, live)
    assert impact(report_of(known, [], decide(known.stack, known.desired, live, known.changes))) == [
        MAY_NOTICE,
        "- Starts a new version of the app default/web. Once ready, it gets 10% of the requests.",
        "- Moves requests between versions of the app default/web: web-00001 100% → 90%, web-00002 0% → 10%.",
    ]


def test_a_revision_that_exists_is_not_called_new(stack_of, release):
    live = running_cluster(stack_of(services={"default/web": {"image": "dev.local/web:v2"}}), release)
    live.others[WEB_REF._replace(kind="Revision", name="web-v1")] = revision_named("web-v1")
    known = facts(stack_of(services={"default/web": WEB}), release, live)
    assert impact(report_of(known, [], decide(known.stack, known.desired, live, known.changes))) == [
        MAY_NOTICE,
        "- Goes back to an earlier version of the app default/web. Once ready, it gets 100% of the requests.",
    ]


@pytest.mark.parametrize("kind", ["DaemonSet", "StatefulSet"])
def test_a_program_that_is_no_deployment_restarts_too(report_on, folder, kind):
    for tag in ("v1", "v2"):
        (folder / f"{tag}.yaml").write_text(
            f"apiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: db, namespace: default}}\n"
            "spec:\n  selector: {matchLabels: {app: db}}\n  template:\n    metadata: {labels: {app: db}}\n"
            f"    spec: {{containers: [{{name: db, image: 'dev.local/db:{tag}'}}]}}"
        )
    assert impact(report_on(before={"manifests": ["v1.yaml"]}, manifests=["v2.yaml"])) == [
        MAY_NOTICE,
        "- Restarts your own programs (db).",
    ]


def test_more_copies_of_knatives_programs_only_take_room(report_on):
    assert impact(report_on(workloads={"default": {"replicas": 2}})) == [
        SHOULD_NOT,
        "- Uses more capacity on the cluster's machines: 1 CPU core and 760 MiB of memory.",
    ]
