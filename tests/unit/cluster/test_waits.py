"""What counts as ready, and how long `up` waits for it. The clock is made up, so no test sleeps."""

import json

import pytest

from knative_stack.cluster.diagnosis import last_words
from knative_stack.cluster.waits import (
    GRACE,
    LONGEST_PAUSE,
    PATIENCE,
    PATIENCE_VARIABLE,
    SHORTEST_PAUSE,
    Wait,
    ready_obstacle,
)
from knative_stack.errors import StackError
from knative_stack.kinds import has_readiness, not_ready
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import put
from knative_stack.kube.status import NotReady
from tests.unit.scripted_api import NO_ANSWER, conditions, domain_mapping, knative_service, live, scripted_api, status

READY, WAITING, FAILED = "ready", "waiting", "failed"
TIMED_OUT = conditions(Progressing="False ProgressDeadlineExceeded")


def workload(kind, spec=None, **state):
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}} | (spec or {})
    return live("batch/v1" if kind == "Job" else "apps/v1", kind, "web", spec, **state)


def certificate(*listed):
    return live("cert-manager.io/v1", "Certificate", "web", conditions=list(listed))


def lamp(**state):
    return live("example.com/v1", "Lamp", "desk", **state)


def crashing_pod(**state):
    ended = {"terminated": {"exitCode": 1, "reason": "Error", "message": "from the termination message"}}
    container = {"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended} | state
    return live("v1", "Pod", "web-1", labels={"app": "web"}, containerStatuses=[container])


def verdict(obstacle):
    if obstacle is None:
        return READY
    return FAILED if obstacle.final else WAITING


@pytest.fixture
def api(tmp_path):
    with scripted_api(tmp_path) as started:
        yield started


def look(api, *objects, seen=None):
    listing = {ObjectRef.of(obj): obj["apiVersion"] for obj in objects}
    return ready_obstacle(api.client, listing, {} if seen is None else seen)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def run(self, wait):
        """As `up` runs a wait. Returns the pauses."""
        pauses = []
        while wait.reason():
            pauses.append(wait.pause)
            self.now += wait.pause
        return pauses


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (workload("Deployment", replicas=2, updatedReplicas=2, availableReplicas=2), READY),
        (workload("Deployment", replicas=3, updatedReplicas=2, availableReplicas=2), WAITING),
        (workload("Deployment", replicas=2, updatedReplicas=2, availableReplicas=1), WAITING),
        (workload("Deployment", conditions=TIMED_OUT), FAILED),
        (workload("Deployment", conditions=TIMED_OUT, observedGeneration=1), WAITING),
        (workload("StatefulSet", updatedReplicas=2, availableReplicas=2), READY),
        (workload("StatefulSet", updatedReplicas=1, availableReplicas=2), WAITING),
        (workload("StatefulSet", updatedReplicas=2, availableReplicas=2, observedGeneration=1), WAITING),
        (workload("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}, availableReplicas=2), READY),
        (workload("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 2}}}, availableReplicas=2), READY),
        (workload("DaemonSet", desiredNumberScheduled=3, updatedNumberScheduled=3, numberAvailable=3), READY),
        (workload("DaemonSet", desiredNumberScheduled=3, updatedNumberScheduled=3, numberAvailable=2), WAITING),
        (workload("Job", conditions=conditions(Complete="True")), READY),
        (workload("Job", {"suspend": True}), READY),
        (workload("Job", active=1), WAITING),
        (workload("Job", conditions=conditions(Failed="True BackoffLimitExceeded")), FAILED),
        (knative_service("web"), READY),
        (knative_service("web", "Unknown"), WAITING),
        (knative_service("web", "False RevisionFailed"), FAILED),
        (put(knative_service("web"), ("status", "observedGeneration"), 1), WAITING),
        (domain_mapping("shop.example.org"), READY),
        (domain_mapping("shop.example.org", "False DomainAlreadyClaimed"), FAILED),
        (certificate({"type": "Ready", "status": "True", "observedGeneration": 2}), READY),
        (certificate({"type": "Ready", "status": "True", "observedGeneration": 1}), WAITING),
        (certificate(*conditions(Ready="False DoesNotExist", Issuing="True")), WAITING),
        (certificate(*conditions(Ready="False DoesNotExist", Issuing="False Failed")), FAILED),
        (live("v1", "ConfigMap", "web"), READY),
        (live("v1", "Pod", "web", phase="Succeeded", conditions=conditions(Ready="False")), READY),
        (live("v1", "Pod", "web", phase="Failed"), FAILED),
        (lamp(), READY),
        (lamp(conditions=conditions(Ready="True")), READY),
        (lamp(conditions=conditions(Ready="True"), observedGeneration=1), WAITING),
        (lamp(conditions=conditions(Ready="False")), WAITING),
        (lamp(conditions=conditions(Ready="Unknown")), WAITING),
        (lamp(conditions=conditions(Ready="True", Reconciling="True")), WAITING),
        (lamp(conditions=conditions(Stalled="True")), FAILED),
        (put(lamp(), ("metadata", "deletionTimestamp"), "2026-01-01T00:00:00Z"), FAILED),
        (lamp(conditions={"odd": 1}, observedGeneration="odd"), READY),
        (lamp() | {"status": "odd"}, READY),
    ],
)
def test_each_kind_is_judged_by_its_own_status(obj, expected):
    assert verdict(not_ready(obj)) == expected


def test_the_releases_certificate_is_not_waited_for(release):
    """Its Certificate is never issued unless internal TLS is on."""
    assert {ref.kind for ref in release.objects if has_readiness(ref)} == {
        "CustomResourceDefinition",
        "Deployment",
        "Image",
    }


def test_with_an_issuer_a_public_host_waits_for_its_certificate():
    public = knative_service("web")
    exempt = ("metadata", "annotations", "networking.knative.dev/disable-external-domain-tls")
    for obj in (public, domain_mapping("shop.example.org")):
        assert "certificate is not issued yet" in not_ready(obj, https=True).reason
    assert not not_ready(put(public, ("status", "url"), "https://web.default.example.com"), https=True)
    for value, waits in {"true": False, "1": False, "T": False, "tRUE": True, "0": True}.items():
        assert bool(not_ready(put(public, exempt, value), https=True)) == waits
    assert not not_ready(knative_service("web", domain=None), https=True)


def test_five_hundred_services_take_one_list_and_the_message_stays_short(api):
    api.objects = [knative_service(f"web-{n}", "Unknown" if n % 2 else "True") for n in range(500)]
    seen = {}
    reason = look(api, *api.objects, seen=seen).reason
    assert len(seen) == 500
    assert len(api.paths) < 25
    assert reason.splitlines()[5:] == ["And 245 more."]


def test_a_failure_is_named_before_what_is_only_slow(api):
    api.objects = [knative_service("slow", "Unknown"), knative_service("bad", "False RevisionFailed")]
    assert look(api, *api.objects) == NotReady("Service/default/bad is not Ready: RevisionFailed", True)


@pytest.mark.parametrize(("reason", "expected"), [("Unschedulable", WAITING), ("ProgressDeadlineExceeded", FAILED)])
def test_a_service_whose_pod_waits_for_a_node_has_not_failed(api, reason, expected):
    service, state = knative_service("web", "False RevisionFailed"), conditions(ResourcesAvailable=f"False {reason}")
    api.objects = [service, live("serving.knative.dev/v1", "Revision", "web-00001", conditions=state)]
    assert verdict(look(api, service)) == expected


def test_a_deployment_whose_pod_waits_for_a_node_has_not_failed(api):
    deployment = workload("Deployment", conditions=TIMED_OUT)
    pod = live("v1", "Pod", "web-1", labels={"app": "web"}, conditions=conditions(PodScheduled="False Unschedulable"))
    api.objects = [deployment]
    assert verdict(look(api, deployment)) == FAILED
    api.objects.append(pod)
    assert verdict(look(api, deployment)) == WAITING
    assert look(api, deployment).reason.startswith("Deployment/default/web is not Ready: Unschedulable\n")


@pytest.mark.parametrize(("service", "expected"), [("Unknown", WAITING), ("True", FAILED)])
def test_a_domain_has_not_failed_while_a_service_is_starting(api, service, expected):
    api.objects = [domain_mapping("shop.example.org", "False ResolveFailed"), knative_service("web", service)]
    assert verdict(look(api, *api.objects)) == expected


def test_an_object_that_is_gone_has_failed_but_a_job_was_cleaned_up(api):
    assert look(api, workload("Deployment")) == NotReady("Deployment/default/web is not Ready: it is gone", True)
    assert look(api, workload("Job")) is None


def test_a_failed_job_stays_failed_after_it_is_cleaned_up(api):
    job, seen = workload("Job", conditions=conditions(Failed="True BackoffLimitExceeded")), {}
    api.objects = [job]
    look(api, job, seen=seen)
    api.objects = []
    assert "BackoffLimitExceeded" in look(api, job, seen=seen).reason


def event(kind, reason, **more):
    return live("v1", "Event", "web.1") | {"type": kind, "reason": reason, **more}


@pytest.mark.parametrize(("last", "expected"), [(("Normal", "Completed"), READY), (("Warning", "Deadline"), FAILED)])
def test_a_job_that_went_before_it_was_seen_is_judged_by_its_last_event(api, last, expected):
    api.objects = [event(*last)]
    assert verdict(look(api, workload("Job"))) == expected


def test_a_routed_revision_whose_pod_cannot_start_is_named_with_the_pods_event(api):
    service = put(knative_service("web"), ("status", "traffic"), [{"revisionName": "web-v1", "percent": 90}])
    api.objects = [service, live("v1", "Pod", "web-v1-a", labels={"serving.knative.dev/revision": "web-v1"})]
    api.objects.append(event("Warning", "Unhealthy", count=1))
    assert look(api, service) is None, "A cold start is no failure."
    api.objects[-1] = event("Warning", "FailedMount", message="no such volume")
    assert look(api, service).reason.endswith(
        "FailedMount: no such volume\n  its revision web-v1 has traffic, and no pod that is ready"
    )


@pytest.mark.parametrize(("own", "setting", "lasts"), [("900s", "0", 900), (None, "300", 300), ("2m", "300", 120)])
def test_a_gradual_rollout_adds_to_the_wait_unless_something_else_is_late(api, own, setting, lasts):
    service = knative_service("web", "Unknown RolloutInProgress")
    service = put(service, ("metadata", "annotations", "serving.knative.dev/rollout-duration"), own)
    api.objects = [service, knative_service("late", "Unknown")]
    network = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config-network"}}
    api.scripts.append(lambda path, *_: "config-n" in path and (200, network | {"data": {"rollout-duration": setting}}))
    assert (look(api, service).takes, look(api, *api.objects).takes) == (lasts, 0)


def test_a_crashing_containers_last_log_line_is_in_the_reason(api):
    api.objects = [workload("Deployment"), crashing_pod()]
    assert "exited with code 1 (Error). Its last log line: from the termination" in look(api, api.objects[0]).reason

    def log(path, query, _):
        asked = (path.rpartition("/pods/")[2], query.get("container"), query.get("previous"))
        return (200, b"starting\nno such \x1b[2Jfile\n\n") if asked == ("web-1/log", "app", "true") else None

    api.scripts.append(log)
    assert "Its last log line: no such \\u001b[2Jfile\n" in look(api, api.objects[0]).reason


def test_a_container_that_has_recovered_is_not_blamed(api):
    api.objects = [workload("Deployment"), crashing_pod(ready=True, state={"running": {}})]
    assert "exited" not in look(api, api.objects[0]).reason


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("", ""),
        ("one\n[1]\n", "[1]"),
        (
            json.dumps({"severity": "EMERGENCY", "message": "Failed to start", "error": "no CRD"}),
            "Failed to start: no CRD",
        ),
        ("panic: no key\n\ngoroutine 1 [running]:\nmain.main()\n\t/main.go:3 +0x1d\n", "panic: no key"),
        ("x" * 5000, "x" * 400 + "…"),
    ],
    ids=["empty", "plain", "json", "panic", "long"],
)
def test_the_last_log_line_is_made_readable(log, expected):
    assert last_words(log, str) == expected


@pytest.mark.parametrize("answer", [NO_ANSWER, *map(status, (401, 429, 500, 503)), (502, b"<h1>Bad Gateway</h1>")])
def test_a_wait_outlasts_an_outage_and_backs_off(api, answer):
    clock, service = Clock(), knative_service("web")
    api.objects = [service]
    api.scripts.append(lambda *_: answer if clock.now < 3 * GRACE else None)
    wait = Wait(lambda: look(api, service), clock)
    pauses = clock.run(wait)
    assert pauses == sorted(pauses)
    assert pauses[0] < 1
    assert pauses[-1] == LONGEST_PAUSE
    assert wait.pause == SHORTEST_PAUSE


def test_a_forbidden_read_ends_the_wait_at_once(api):
    api.scripts.append(lambda *_: status(403, "services is forbidden"))
    with pytest.raises(StackError, match="services is forbidden"):
        Wait(lambda: look(api, knative_service("web"))).reason()


@pytest.mark.parametrize(("final", "variable", "lasts"), [(True, "", GRACE), (False, "", PATIENCE), (False, "30", 30)])
def test_a_wait_ends_after_its_grace_or_its_patience(monkeypatch, final, variable, lasts):
    monkeypatch.setenv(PATIENCE_VARIABLE, variable)
    clock = Clock()
    with pytest.raises(StackError, match=r"the cause\n.*run pulumi up again"):
        clock.run(Wait(lambda: NotReady("the cause", final), clock))
    assert lasts < clock.now < lasts + 1


def test_a_time_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv(PATIENCE_VARIABLE, "5m")
    with pytest.raises(StackError, match=f'{PATIENCE_VARIABLE} is "5m". Expected an integer number of seconds'):
        Wait(lambda: None)
