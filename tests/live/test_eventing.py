"""Events really flow: on a first install, and while one made with kubectl is adopted. Each test needs the last."""

# ruff: noqa: T201  The figures are for docs/testing.md.

import contextlib
import http.client
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import story
from knative_stack.knative.eventing.product import EVENTING
from knative_stack.releases import release_paths
from tests import events
from tests.e2e.observe import one, pods, until
from tests.live.gateway import forwarded

# It logs the id and the type of each event.
IMAGE = os.environ.get("LIVE_EVENT_IMAGE") or "gcr.io/knative-releases/knative.dev/eventing/cmd/event_display:latest"
PING = "dev.knative.sources.ping"
SERVING = {"gateway": story.DECLARED["gateway"], "services": {"default/display": {"image": IMAGE, "minScale": 1}}}
LONGEST_STREAM = 6000


@pytest.fixture
def configure(project):
    def write(**eventing):
        manifests = events.write(project.folder, events.example())
        project.configure(SERVING, eventing=events.EVENTING | eventing, manifests=manifests)

    return write


def received(project):
    return project.kubectl("logs", "-l", "serving.knative.dev/service=display", "-c", "user-container", "--tail=-1")


@contextlib.contextmanager
def broker(project):
    """Gives a function that posts an event with an id, and returns the status."""

    def post(name):
        headers = {"Ce-Id": name, "Ce-Type": "test", "Ce-Source": "test", "Ce-Specversion": "1.0"}
        with contextlib.closing(http.client.HTTPConnection(*address, timeout=30)) as connection:
            connection.request("POST", "/default/main", headers=headers)
            return connection.getresponse().status

    with forwarded(project, ("service/broker-ingress", "-n", "knative-eventing"), 80) as address:
        yield post


@contextlib.contextmanager
def stream(project):
    """Posts five events a second. Gives the status of each, by its id, complete after the block."""
    statuses, stop = {}, threading.Event()

    def keep_posting(post):
        for number in range(LONGEST_STREAM):
            if stop.wait(0.2):
                return
            statuses[f"stream-{number}"] = post(f"stream-{number}")

    with broker(project) as post, ThreadPoolExecutor(1) as background:
        posting = background.submit(keep_posting, post)
        try:
            yield statuses
        finally:
            stop.set()
        posting.result()


def is_quiet(project):
    assert "no changes" in project.cli("diff")
    project.pulumi("preview", "--expect-no-changes")
    assert "Warning" not in project.cli("verify", "--wait", "60")


def test_one_up_installs_both_products_and_events_arrive(project, configure):
    configure()
    began = time.monotonic()
    project.up()
    print(f"\nInstall: {time.monotonic() - began:.0f} s")
    with broker(project) as post:
        assert post("the-first") == 202
    until(lambda: "the-first" in received(project))
    until(lambda: PING in received(project), 150)
    is_quiet(project)


def test_a_write_to_the_ping_adapter_leaves_it_pinging(project, configure):
    configure(
        workloads={"pingsource-mt-adapter": {"requests": {"cpu": "20m"}}},
        configMaps={"config-logging": {"loglevel.pingsource": "warn"}},
    )
    assert "events pass through (pingsource-mt-adapter)" in project.up()
    pings = received(project).count(PING)
    until(lambda: received(project).count(PING) > pings, 150)
    is_quiet(project)


def test_removing_it_leaves_a_cluster_that_takes_deployments(project):
    project.configure(SERVING)
    assert "Removes Knative Eventing" in project.up()
    left = project.kubectl("get", "crd,mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "name")
    assert not re.search("eventing|sources|messaging", left)
    assert not [name for name in pods(project) if "knative-eventing" in name]
    project.kubectl("create", "deployment", "any", f"--image={IMAGE}", "--dry-run=server")
    is_quiet(project)


def test_an_install_made_with_kubectl_is_adopted_with_no_event_lost_and_no_restart(project, configure):
    for file in release_paths(events.VERSION, project.folder, events.ADDONS, EVENTING):
        project.kubectl("apply", "-f", file)
    project.kubectl("rollout", "status", "deployment", "-n", "knative-eventing", "--timeout=300s")
    story.wait_for_webhook(project)
    project.kubectl("apply", "-f", events.EXAMPLE)
    project.kubectl("wait", "-f", events.EXAMPLE, "--for=condition=Ready", "--timeout=300s")
    project.kubectl("rollout", "status", "deployment", "-n", "knative-eventing", "--timeout=300s")
    configure()
    before = {name: pod["metadata"]["uid"] for name, pod in pods(project).items()}
    with stream(project) as statuses:
        project.up()
        is_quiet(project)
    print(f"\nAdoption: {len(statuses)} events")
    assert set(statuses.values()) == {202}
    assert len(statuses) > 50
    until(lambda: set(re.findall(r"stream-\d+", received(project))) == statuses.keys())
    assert {name: pod["metadata"]["uid"] for name, pod in pods(project).items()} == before


def test_the_first_update_after_that_keeps_what_the_controller_wrote(project, configure):
    def adapter():
        spec = one(project, "deployment/pingsource-mt-adapter", "-n", "knative-eventing")["spec"]
        return spec["replicas"], spec["template"]["spec"]["containers"][0]["env"]

    before = adapter()
    configure(workloads={"pingsource-mt-adapter": {"requests": {"cpu": "20m"}}})
    project.up()
    assert adapter() == before
    is_quiet(project)
