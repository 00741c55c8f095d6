"""The referee's verdicts, by a real API server's dry runs. No differ takes part: each test says what is listed."""

import itertools

import pytest

from knative_stack.cluster.removal import again_on_conflict
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.ownership import with_claims
from knative_stack.kube.paths import POD_SPEC, Item, get, put
from knative_stack.referee import Entry, Listed, Referee, StoppedError

NUMBERS = itertools.count()


class Case:
    """One object that the stack has written, and the referee's view of it."""

    def __init__(self, client, api_version, kind, **body):
        metadata = {"name": f"refereed-{next(NUMBERS)}", "namespace": "default"}
        self.client, self.declared = client, {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
        self.ref = ObjectRef.of(self.declared)
        self.path = client.path(api_version, self.ref)
        self.apply(self.declared)
        self.report()

    def apply(self, obj, manager="knative-stack"):
        self.client.request("PATCH", self.path, obj, force="true", fieldManager=manager)

    def edit(self, patch, manager="kubectl-patch"):
        self.client.request("PATCH", self.path, patch, fieldManager=manager)

    def live(self):
        return self.client.find(self.path)

    def report(self):
        self.seen = self.live()

    def referee(self, listed=Listed.WRITE, **entry):
        return Referee(self.client, {self.ref: Entry(listed, self.seen, self.declared, **entry)})

    def verdict(self, sent, *, is_update=True, live=None, **entry):
        """Why the write is stopped, or None. The object is never touched."""
        before = self.live()
        try:
            self.referee(**entry).permit_write(live or before, sent, is_update=is_update)
        except StoppedError as error:
            return str(error)
        finally:
            assert self.live() == before
        return None


@pytest.fixture
def client(sandbox):
    return sandbox.client()


@pytest.fixture
def settings(client):
    return Case(client, "v1", "ConfigMap", data={"a": "1", "b": "1"})


@pytest.fixture
def job(client):
    """No controller writes to a CronJob that is never due."""
    pod = {"containers": [{"name": "main", "image": "a:1"}], "restartPolicy": "Never", "serviceAccountName": "admin"}
    return Case(
        client,
        "batch/v1",
        "CronJob",
        spec={"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": {"spec": pod}}}},
    )


def with_data(case, **data):
    return case.declared | {"data": data}


def test_only_listed_values_may_change_come_or_go(settings):
    sent = with_data(settings, a="2", c="1")
    assert settings.verdict(sent, paths=[("data", key) for key in "abc"]) is None
    for missing, line in {"a": "data.a   1 → 2", "b": "data.b   1 → (none)", "c": "data.c   (none) → 1"}.items():
        verdict = settings.verdict(sent, paths=[("data", key) for key in "abc" if key != missing])
        assert verdict.splitlines()[1:-1] == [f"    {line}"]
        assert f'"path": "data.{missing}"' in verdict


def test_an_object_that_is_not_listed_may_be_written_only_if_nothing_changes(settings):
    assert settings.verdict(settings.declared, listed=Listed.NOTHING) is None
    marked = put(settings.declared, ("metadata", "annotations", "knative-stack/declared"), "other")
    assert "knative-stack/declared" in settings.verdict(marked, listed=Listed.NOTHING)
    assert settings.verdict(marked) is None


def test_an_update_removes_what_kubectl_added_and_creating_over_the_object_does_not(settings):
    settings.edit({"data": {"mine": "1"}})
    settings.edit({"data": {"theirs": "1"}}, "a-controller")
    settings.report()
    assert settings.verdict(settings.declared).splitlines()[1:-1] == ["    data.mine   1 → (none)"]
    assert settings.verdict(settings.declared, is_update=False) is None


def test_an_edit_after_the_report_stops_the_write_also_where_the_field_is_listed(settings):
    settings.edit({"data": {"a": "by hand"}})
    verdict = settings.verdict(with_data(settings, a="2", b="1"), paths=[("data", "a")])
    assert "was edited by kubectl-patch after the report was made: data.a" in verdict


def test_a_controller_may_go_on_writing_what_the_write_leaves_alone(settings):
    settings.edit({"data": {"theirs": "1"}}, "a-controller")
    settings.report()
    settings.edit({"data": {"theirs": "2"}}, "a-controller")
    sent = with_data(settings, a="2", b="1")
    assert settings.verdict(sent, paths=[("data", "a")]) is None
    settings.edit({"data": {"a": "3"}}, "a-controller")
    assert "was edited after the report was made: data.a" in settings.verdict(sent, paths=[("data", "a")])


def test_what_is_written_between_the_reading_and_the_trial_is_not_blamed_on_the_write(settings):
    settings.edit({"data": {"theirs": "1"}}, "a-controller")
    settings.report()
    stale = settings.live()
    settings.edit({"data": {"theirs": "2"}}, "a-controller")
    readings = iter([stale, settings.live()])
    again_on_conflict(lambda: settings.referee().permit_write(next(readings), settings.declared, is_update=False))
    assert not list(readings)


def test_a_secret_is_judged_and_never_shown(client):
    token = Case(client, "v1", "Secret", data={"a": "Zmlyc3Q="})
    verdict = token.verdict(with_data(token, a="c2Vjb25k"))
    assert verdict.splitlines()[1] == "    data.a   (secret) → (secret)"
    assert not any(value in verdict for value in ("Zmlyc3Q", "c2Vjb25k", "first", "second"))


def test_what_the_server_fills_in_needs_no_listing_and_what_it_changes_does(job):
    pod = ("spec", "jobTemplate", *POD_SPEC)
    probe = (*pod, "containers", Item("name", "main"), "livenessProbe", "tcpSocket", "port")
    assert job.verdict(put(job.declared, probe, 80), paths=[probe]) is None

    name, alias = (*pod, "serviceAccountName"), (*pod, "serviceAccount")
    sent, live = put(job.declared, name, None), job.live()
    live = with_claims(live, [alias])
    assert "serviceAccount   admin → (none)" in job.verdict(sent, live=live, paths=[name])
    after = job.referee(paths=[name, alias]).permit_write(live, sent, is_update=True)
    assert (get(after, name), get(after, alias)) == (None, None)


def test_a_pinned_field_is_sent_as_it_is_live(settings):
    assert settings.verdict(with_data(settings, a="2", b="1"), pinned=[("data", "a")]) is None


def test_a_create_must_be_listed(client, settings):
    new = put(settings.declared, ("metadata", "name"), "absent")
    with pytest.raises(StoppedError, match="would create ConfigMap/default/absent"):
        Referee(client).permit_write(None, new, is_update=False)
    assert Referee(client, {ObjectRef.of(new): Entry(Listed.CREATION)}).permit_write(None, new, is_update=False) is None


@pytest.mark.parametrize("listed", Listed)
def test_a_deletion_must_be_listed_unless_the_object_is_gone(settings, listed):
    settings.referee(listed).permit_deletion(settings.ref, None)
    if listed in (Listed.DELETION, Listed.REPLACEMENT):
        settings.referee(listed).permit_deletion(settings.ref, settings.live())
    else:
        with pytest.raises(StoppedError, match="would delete or replace"):
            settings.referee(listed).permit_deletion(settings.ref, settings.live())


def test_a_deletion_is_of_the_very_object_that_was_reported(client, settings):
    client.request("DELETE", settings.path)
    settings.apply(settings.declared)
    with pytest.raises(StoppedError, match="after the report was made"):
        settings.referee(Listed.DELETION).permit_deletion(settings.ref, settings.live())
