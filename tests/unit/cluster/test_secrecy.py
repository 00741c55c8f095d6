"""No Secret's value is shown, whoever printed it first. tests/cluster/test_secrecy.py has the real API server."""

import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knative_stack.cluster.client import ApiError
from knative_stack.cluster.secrecy import describe_refusal
from knative_stack.config.secrets import encoded
from knative_stack.errors import ConfigError
from knative_stack.kube.masking import without_values
from knative_stack.kube.paths import POD_SPEC, put
from tests.unit import scripted_api
from tests.unit.cluster.test_waits import crashing_pod, look, workload
from tests.unit.scripted_api import knative_service, live

VALUE = 'hunter2/ü"+horse?>'
EARLIER, START, LATER = (f"2026-01-0{day}T00:00:00Z" for day in (1, 2, 3))
FROM_DB = {"containers": [{"name": "app", "envFrom": [{"secretRef": {"name": "db"}}]}]}


def b64(text):
    return base64.b64encode(text.encode()).decode()


def secret(value=VALUE, written=EARLIER):
    metadata = {
        "name": "db",
        "namespace": "default",
        "managedFields": [{"manager": "kubectl", "time": written, "fieldsV1": {"f:data": {"f:k": {}}}}],
    }
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"k": b64(value)}}


@pytest.mark.parametrize(
    "printed",
    [VALUE, VALUE[:9], VALUE[5:], json.dumps(VALUE)[1:-1], quote(VALUE, safe=""), VALUE.encode().hex(), b64(VALUE)],
)
def test_a_value_is_masked_in_part_and_in_any_common_encoding(printed):
    assert without_values(f"bad login: {printed}, giving up", [VALUE.encode()]) == "bad login: (secret), giving up"


@pytest.mark.parametrize("user", ["me:", "you:", "they:"])
def test_a_value_inside_a_longer_base64_text_is_masked(user):
    start, _, end = without_values(b64(f"{user}{VALUE}!"), [VALUE.encode()]).partition("(secret)")
    assert len(start) <= 8
    assert len(end) <= 6


@pytest.mark.parametrize(
    ("value", "text", "shown"),
    [
        ("postgres://app:s3cr3t@db/x", "wrong password s3cr3t", "wrong password (secret)"),
        ("first line\nsecond line\n", "cannot parse second line", "cannot parse (secret)"),
        ("1234\n", "pin=x1234x", "pin=x(secret)x"),
        ("on", "no connection: on", "no connection: (secret)"),
        ("", "nothing", "nothing"),
    ],
)
def test_short_values_and_parts_of_values_are_masked(value, text, shown):
    assert without_values(text, [value.encode()]) == shown


@given(st.text(min_size=8), st.text(), st.text())
def test_no_value_survives(value, before, after):
    assert value not in without_values(before + value + after, [value.encode()]).replace("(secret)", "\ud800")


@pytest.fixture
def api(tmp_path):
    with scripted_api.scripted_api(tmp_path) as started:
        yield started


def crash(api, spec, log, *secrets):
    """Return what `up` says of a Deployment whose pod has this spec, and this log."""
    ended = {"terminated": {"exitCode": 1, "reason": "Error", "startedAt": START}}
    api.objects = [workload("Deployment"), crashing_pod(lastState=ended) | {"spec": spec}, *secrets]
    api.scripts.append(lambda path, *_: (200, log.encode()) if path.endswith("/log") else None)
    return look(api, api.objects[0]).reason.splitlines()[0].partition("Its last log line: ")[2]


@pytest.mark.parametrize(
    "spec",
    [
        FROM_DB,
        {"initContainers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "db", "key": "k", "optional": True}}}]}]},
        {"volumes": [{"name": "v", "secret": {"secretName": "db"}}]},
        {"volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": "db"}}]}}]},
    ],
)
def test_a_log_line_has_no_value_of_a_secret_that_the_pod_reads_and_the_stack_does_not_declare(api, spec):
    assert crash(api, spec, json.dumps({"msg": f"bad login {VALUE}"}), secret()) == "bad login (secret)"


def test_a_value_is_masked_before_the_line_is_cut(api):
    assert crash(api, FROM_DB, "x" * 394 + VALUE, secret()).endswith("x(secre…")


@pytest.mark.parametrize(
    ("spec", "secrets", "reason"),
    [
        (FROM_DB, [secret("rotated", LATER)], "an earlier value of Secret/default/db"),
        (FROM_DB, [], "a value of Secret/default/db, which has been deleted"),
        ({"volumes": [{"name": "v", "csi": {"driver": "secrets-store.csi.k8s.io"}}]}, [], "a value from the volume v"),
    ],
)
def test_a_log_line_is_not_shown_where_the_values_cannot_be_known(api, spec, secrets, reason):
    assert crash(api, spec, VALUE, *secrets) == f"(not shown, because it may contain {reason})"


def test_the_kubelets_word_of_a_missing_secret_is_shown(api):
    waiting = {"waiting": {"reason": "CreateContainerConfigError", "message": 'secret "db" not found'}}
    api.objects = [workload("Deployment"), crashing_pod(state=waiting, lastState={}) | {"spec": FROM_DB}]
    assert look(api, api.objects[0]).reason.splitlines()[0].endswith('secret "db" not found')


@pytest.mark.parametrize(("written", "shown"), [(EARLIER, "Container failed with: (secret)"), (LATER, "not shown")])
def test_knatives_copy_of_a_containers_words_is_held_to_the_secrets_of_its_revision(api, written, shown):
    service = knative_service("web", "False RevisionFailed")
    for condition in service["status"]["conditions"]:
        condition["message"] = f"{condition['type']}: Container failed with: {VALUE}"
    revision = put(
        live("serving.knative.dev/v1", "Revision", "web-00001", FROM_DB), ("metadata", "creationTimestamp"), START
    )
    api.objects = [service, revision, secret(written=written)]
    reason = look(api, service).reason
    assert reason.count(shown) == 3
    assert "hunter2" not in reason


def test_a_webhooks_refusal_has_no_value_of_a_secret_that_the_service_reads(api):
    api.objects = [secret()]
    service = put(knative_service("web"), POD_SPEC, FROM_DB)
    assert describe_refusal(api.client, ApiError(400, "", f"weak: {VALUE}"), service, None) == "weak: (secret)"


@pytest.mark.parametrize("damaged", ["key\ufffd\ufffdstore", "key\udcffstore"])
def test_a_value_that_is_not_text_is_refused_and_not_quoted(damaged):
    assert encoded("shop/db", {"fine": "pä55"}) == {"fine": b64("pä55")}
    with pytest.raises(ConfigError, match=r"secrets.shop/db.jks: is not UTF-8 text.*pulumi config set") as caught:
        encoded("shop/db", {"fine": "pä55", "jks": damaged})
    assert "store" not in str(caught.value)
