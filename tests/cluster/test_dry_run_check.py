"""The check's verdicts on a real API server's dry runs. No differ takes part: each test says what is listed."""

import itertools

import pytest

from knative_stack.cluster.client import ApiError
from knative_stack.cluster.removal import set_metadata
from knative_stack.dryrun import requests
from knative_stack.dryrun.check import Entry, StoppedError, check_deletion, check_write
from knative_stack.kube.bookkeeping import with_annotations
from knative_stack.kube.declared_fields import declared_fields_annotation
from knative_stack.kube.managed_fields import hidden_from_provider, owning_alone
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.ownership import Writer, writer_of
from knative_stack.kube.paths import POD_SPEC, Item, get, put
from tests.cluster.stacks import eventually

NUMBERS = itertools.count()
POD = ("spec", "jobTemplate", *POD_SPEC)
MAIN = (*POD, "containers", Item("name", "main"))


class Case:
    """One object that the stack has written."""

    def __init__(self, client, api_version, kind, namespace="default", **body):
        metadata = {"name": f"checked-{next(NUMBERS)}", "namespace": namespace}
        declared = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
        self.client, self.declared = client, with_annotations(declared, declared_fields_annotation(declared))
        self.path = client.path(api_version, ObjectRef.of(declared))
        client.apply(self.declared, over=None)
        self.report()

    def edit(self, patch, manager="kubectl-patch"):
        self.client.request("PATCH", self.path, patch, fieldManager=manager)

    def live(self):
        return self.client.find(self.path)

    def report(self):
        self.seen = self.live()

    def verdict(self, sent, removed=(), **entry):
        """Why the write is stopped, or None. The object is never touched."""
        live = self.live()
        try:
            after = requests.apply_and_remove(self.client, sent, live, removed)
            check_write(Entry("it", self.seen, **entry), live, sent, after)
        except StoppedError as error:
            return str(error)
        finally:
            assert self.live() == live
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
    spec = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    return Case(client, "batch/v1", "CronJob", spec=spec)


def with_data(case, **data):
    return case.declared | {"data": data}


def test_only_listed_values_may_change_come_or_go(settings):
    sent = with_data(settings, a="2", c="1")
    assert settings.verdict(sent, paths=[("data", key) for key in "abc"]) is None
    for missing, line in {"a": "data.a   1 → 2", "b": "data.b   1 → (none)", "c": "data.c   (none) → 1"}.items():
        verdict = settings.verdict(sent, paths=[("data", key) for key in "abc" if key != missing])
        assert verdict.splitlines()[1:-1] == [f"    {line}"]
        assert f'"path": "data.{missing}"' in verdict


@pytest.mark.parametrize(("field", "value"), [("runAsUser", 0), ("runAsUser", 1000), ("runAsNonRoot", False)])
def test_a_new_zero_value_must_be_listed_like_any_other(job, field, value):
    assert field in job.verdict(put(job.declared, (*MAIN, "securityContext", field), value))


def test_a_new_order_of_a_named_list_must_be_listed(client, job):
    variables = [{"name": name, "value": "1"} for name in "AB"]
    client.apply(put(job.declared, (*MAIN, "env"), variables), over=None)
    job.report()
    sent = put(job.declared, (*MAIN, "env"), variables[::-1])
    assert 'env   ["A", "B"] → ["B", "A"]' in job.verdict(sent)
    assert job.verdict(sent, paths=[(*MAIN, "env")]) is None


@pytest.mark.parametrize(("old", "new"), [(None, {}), ({}, None)])
def test_an_empty_selector_is_not_taken_for_none(client, old, new):
    selector = ("spec", "selector")
    budget = Case(client, "policy/v1", "PodDisruptionBudget", **put({"spec": {"minAvailable": 0}}, selector, old))
    sent = put(budget.declared, selector, new)
    # Its controller writes the status once, and a dry run over an older version would be a conflict.
    eventually(lambda: budget.live()["status"].get("observedGeneration"))
    try:
        assert "spec.selector" in budget.verdict(sent)
        assert budget.verdict(sent, paths=[selector]) is None
    finally:
        client.request("DELETE", budget.path)


def test_an_object_that_is_not_listed_may_be_written_only_if_nothing_changes(settings):
    marked = put(settings.declared, ("metadata", "annotations", "knative-stack/declared"), "one")
    settings.client.apply(marked, over=None)
    settings.report()
    assert settings.verdict(marked, is_listed=False) is None
    other = put(marked, ("metadata", "annotations", "knative-stack/declared"), "other")
    assert "knative-stack/declared" in settings.verdict(other, is_listed=False)
    assert settings.verdict(other) is None


def test_what_others_added_stays_and_removing_a_persons_field_must_be_listed(settings):
    settings.edit({"data": {"mine": "1"}})
    settings.edit({"data": {"theirs": "1"}}, "a-controller")
    settings.report()
    assert settings.verdict(settings.declared) is None
    assert settings.verdict(settings.declared, [("data", "mine")]).splitlines()[1:-1] == ["    data.mine   1 → (none)"]


@pytest.mark.parametrize("manager", ["kubectl-edit", "a-script"])
def test_an_item_that_anyone_added_to_a_declared_list_is_not_removed_unlisted(client, manager):
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
    role = Case(client, "rbac.authorization.k8s.io/v1", "Role", rules=[rule])
    role.edit({"rules": [rule, rule | {"resources": ["secrets"]}]}, manager)
    role.report()
    assert "rules" in role.verdict(role.declared)


def test_an_edit_after_the_report_stops_the_write_only_if_the_write_would_undo_it(settings):
    sent = with_data(settings, a="2", b="1")
    settings.edit({"data": {"mine": "1"}})
    assert settings.verdict(sent, paths=[("data", "a")]) is None
    settings.edit({"data": {"a": "by hand"}})
    assert "was edited by kubectl-patch after the report was made: data.a." in settings.verdict(
        sent, paths=[("data", "a")]
    )


def test_a_write_over_an_object_that_has_changed_since_its_dry_run_is_a_conflict(client, settings):
    stale = settings.live()
    settings.edit({"data": {"a": "by hand"}})
    with pytest.raises(ApiError, match="has been modified"):
        client.apply(settings.declared, over=stale)


def test_a_secret_is_checked_and_never_shown(client):
    token = Case(client, "v1", "Secret", data={"a": "Zmlyc3Q="})
    verdict = token.verdict(with_data(token, a="c2Vjb25k"))
    assert verdict.splitlines()[1] == "    data.a   (secret) → (secret)"
    assert not any(value in verdict for value in ("Zmlyc3Q", "c2Vjb25k", "first", "second"))


def test_defaults_need_no_listing_and_a_declared_value_that_is_removed_does(job):
    probe = (*MAIN, "livenessProbe", "tcpSocket", "port")
    assert job.verdict(put(job.declared, probe, 80), paths=[probe]) is None
    name, alias = (*POD, "serviceAccountName"), (*POD, "serviceAccount")
    sent = put(job.declared, name, None)
    assert "serviceAccountName   admin → (none)" in job.verdict(sent, [name, alias])
    assert job.verdict(sent, [name, alias], paths=[name]) is None


def test_a_field_that_others_own_too_is_removed_once_we_own_it_alone(client, settings):
    client.request("PATCH", settings.path, settings.declared, force="true", fieldManager="kubectl")
    sent = with_data(settings, a="1")
    assert "b" in requests.apply(client, sent, None)["data"]
    live = settings.live()
    live = set_metadata(client, live, {"managedFields": owning_alone(live, [("data", "b")])})
    assert client.apply(sent, over=live)["data"] == {"a": "1"}


def test_a_manager_that_is_hidden_from_the_provider_twice_keeps_all_its_fields_and_stays_a_person(client, settings):
    for key in ("one", "two"):
        settings.edit({"data": {key: "1"}})
        live = settings.live()
        live = set_metadata(client, live, {"managedFields": hidden_from_provider(live["metadata"]["managedFields"])})
    assert not any(entry["manager"].startswith("kubectl") for entry in live["metadata"]["managedFields"])
    assert [writer_of(live, ("data", key)) for key in ("one", "two", "a")] == [Writer.PERSON] * 2 + [Writer.STACK]


def test_a_create_must_be_listed(settings):
    with pytest.raises(StoppedError, match="would be created, which the report does not list"):
        check_write(Entry("it", None, is_listed=False), None, settings.declared, settings.declared)
    check_write(Entry("it", None), None, settings.declared, settings.declared)


def test_a_deletion_is_of_the_very_object_that_was_reported(client, settings):
    check_deletion(settings.seen, settings.live())
    settings.edit({"data": {"mine": "1"}})
    with pytest.raises(StoppedError, match="was edited by kubectl-patch"):
        check_deletion(settings.seen, settings.live())
    client.request("DELETE", settings.path)
    client.apply(settings.declared, over=None)
    with pytest.raises(StoppedError, match="deleted and created again after the report was made"):
        check_deletion(settings.seen, settings.live())


def test_a_replacement_may_reuse_the_old_objects_name_and_ports_and_must_be_valid(client):
    spec = {"type": "NodePort", "ports": [{"port": 80}]}
    old = Case(client, "v1", "Service", spec=spec)
    same_port = old.declared | {"spec": {key: old.seen["spec"][key] for key in ("type", "ports", "clusterIP")}}
    requests.create_in_place_of(client, same_port, old.seen)
    with pytest.raises(ApiError, match="sessionAffinity"):
        requests.create_in_place_of(client, put(same_port, ("spec", "sessionAffinity"), "Sometimes"), old.seen)


def test_a_replacement_may_reuse_the_old_objects_quota_and_no_more(client, project):
    project.kubectl("create", "namespace", "full")
    project.kubectl("create", "quota", "full", "-n", "full", "--hard=persistentvolumeclaims=1,requests.storage=3Gi")
    project.kubectl("wait", "quota/full", "-n", "full", "--for=jsonpath={.status.used.persistentvolumeclaims}=0")
    size = ("spec", "resources", "requests", "storage")
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
    old = Case(client, "v1", "PersistentVolumeClaim", "full", spec=spec)
    requests.create_in_place_of(client, put(old.declared, size, "3Gi"), old.seen)
    with pytest.raises(ApiError, match="exceeded quota"):
        requests.create_in_place_of(client, put(old.declared, size, "4Gi"), old.seen)
    assert get(old.live(), ("metadata", "uid")) == old.seen["metadata"]["uid"]
