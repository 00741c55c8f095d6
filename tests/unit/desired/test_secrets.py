"""No Secret's value reaches any output, and `secrets` are compared without their values."""

import base64
import json

import pytest

from knative_stack.checks.objects.readers import check_readers
from knative_stack.checks.objects.references import check_references
from knative_stack.config import read_stack
from knative_stack.desired.secrets import as_comparable, placeholder_annotation
from knative_stack.knative.serving.names import KNATIVE_SERVICE, SERVICE_API_VERSION
from knative_stack.kube.bookkeeping import FIELD_MANAGER, stamp
from knative_stack.kube.display import MASK, masked
from knative_stack.kube.objects import SECRET, ObjectRef, annotations
from knative_stack.kube.paths import POD_SPEC, put
from tests.unit.cluster_model import cluster, edited, facts, owned

DB = ObjectRef(*SECRET, "default", "db")
VALUE = "hunter2"
ENCODED = base64.b64encode(VALUE.encode()).decode()
HEAD = "apiVersion: v1\nkind: Secret\nmetadata: {name: db, namespace: default}\n"
MISTYPED = [
    f"!{VALUE}",
    f"!{VALUE} x",
    f"!!{VALUE}",
    f"!x!{VALUE}",
    f"*{VALUE}",
    f"&{VALUE}",
    f"@{VALUE}",
    f"%{VALUE}",
    f"|{VALUE}",
    f'"{VALUE}',
    f'"\\{VALUE}"',
    f"{VALUE}: x",
    f"[{VALUE}]",
    f"{{{VALUE}}}",
    f"{{{VALUE}: 1.20, {VALUE}}}",
    f"{VALUE}\xa0x",
    "0x7777",
    "7777.10",
]


def leaks(text):
    return any(part in text for part in (VALUE[1:], ENCODED, "7777"))


def add(folder, lines):
    with (folder / "Pulumi.railiance01.yaml").open("a", encoding="utf-8") as file:
        file.write("".join(f"  {line}\n" for line in lines))


@pytest.mark.parametrize("text", MISTYPED)
def test_a_mistyped_value_in_a_manifest_is_not_quoted(folder, cli, text):
    (folder / "db.yaml").write_text(f"{HEAD}stringData:\n  password: {text}\n", encoding="utf-8")
    add(folder, ["manifests: db.yaml"])
    said = cli("check", expect=2)
    assert "db.yaml:" in said
    assert not leaks(said)


@pytest.mark.parametrize("text", [*MISTYPED, VALUE, f"{{secure: [{VALUE}]}}", f"{{secure: a, b: {VALUE}}}"])
def test_a_value_under_secrets_that_is_not_encrypted_is_refused_and_not_quoted(folder, cli, text):
    add(folder, ["secrets:", "  default/db:", f"    password: {text}"])
    assert not leaks(cli("check", expect=2))


@pytest.mark.parametrize(
    "lines",
    [
        [f"secrets: {VALUE}"],
        [f"secrets: [{VALUE}]"],
        [f"secrets: {{default/db: {VALUE}}}"],
        [f"secrets: {{default/db: {{password: a,{VALUE}}}}}"],
        [f"secret: {{default/db: {{password: {VALUE}}}}}"],
        [f"secret: {{default/db: {{password: !{VALUE} }}}}"],
        [f"patches: {{target: Secret/default/db, patch: {{data: {{a: {ENCODED}}}}}}}"],
        [f"patches: [{{target: Secret/default/db, patch: 'data: {{a: {ENCODED}}}'}}]"],
        [f"patches: [{{target: Secret/default/db, patch: {{data: [{ENCODED}]}}}}]"],
        [f"patches: [{{target: Secret/default/db, patch: {{data: {{b: [{ENCODED}]}}}}}}]"],
        [f"patches: [{{target: Secret/default/db, patch: {{stringData: {{a: {VALUE}}}}}}}]"],
        [f"patches: [{{target: Secret/default/db, patch: {{data: {{a: !{VALUE} , b: 7777.10}}}}}}]"],
        [f"discard: [[{{kind: Secret, data: {{a: {ENCODED}}}}}]]"],
    ],
)
def test_a_misplaced_value_in_a_stack_file_is_not_quoted(folder, cli, lines):
    (folder / "db.yaml").write_text(f"{HEAD}stringData: {{b: c}}\n")
    add(folder, ["manifests: db.yaml", *lines])
    assert not leaks(cli("check", expect=2))


def test_check_shows_no_value_that_a_patch_gives_a_secret(folder, cli):
    (folder / "db.yaml").write_text(f"{HEAD}stringData: {{b: {VALUE}}}\n")
    add(folder, ["manifests: db.yaml", f"patches: [{{target: Secret/default/db, patch: {{data: {{a: {ENCODED}}}}}}}]"])
    assert not leaks(cli("check"))


def test_every_part_of_a_secret_is_masked_and_the_rest_is_shown():
    copies = {
        "kubectl.kubernetes.io/last-applied-configuration": json.dumps({"stringData": {"a": VALUE}}),
        "objectset.rio.cattle.io/applied": ENCODED,
        "example.com/backup": json.dumps({"data": {"a": ENCODED}}),
    }
    metadata = {"annotations": copies | {"team": "shop"}}
    secret = {"metadata": metadata, "data": {"a": ENCODED, "_example": VALUE}, "stringData": {"a": VALUE}}

    def parts(path, value):
        yield path, value
        for key, item in value.items() if isinstance(value, dict) else ():
            yield from parts((*path, key), item)

    assert not leaks(json.dumps([masked(DB, path, value) for path, value in parts((), secret)]))
    assert masked(DB, ("metadata",), metadata) == {"annotations": dict.fromkeys(copies, MASK) | {"team": "shop"}}


def encrypted(**ciphertexts):
    return {"secrets": {DB.key: {key: {"secure": text} for key, text in ciphertexts.items()}}}


FIRST = encrypted(user="v1:a", password="v1:b")


@pytest.fixture
def live(stack_of, release, objects_of):
    """A cluster on which the program has written the Secret."""
    live, wanted = cluster(stack_of(**FIRST), release), objects_of(**FIRST)[str(DB)]
    written = stamp(wanted, "test") | {"data": {"user": "YW5u", "password": ENCODED}}
    written = put(written, ("metadata", "annotations"), annotations(written) | placeholder_annotation(wanted))
    written = owned(written, FIELD_MANAGER)
    written["metadata"]["resourceVersion"] = "7"
    written["metadata"]["managedFields"][0]["operation"] = "Apply"
    live.objects[DB] = written
    return live


@pytest.fixture
def changed_keys(stack_of, release, live):
    def keys(values):
        changes = facts(stack_of(**values), release, live).changes
        assert (DB in changes.objects) == bool(changes.fields(DB))
        return {field.path[1] for field in changes.fields(DB)}

    return keys


def test_the_keys_that_are_added_removed_or_set_again_are_the_change(changed_keys):
    assert changed_keys(FIRST) == set()
    assert changed_keys(encrypted(user="v1:a", password="v1:c")) == {"password"}
    assert changed_keys(encrypted(password="v1:b", host="v1:d")) == {"user", "host"}


@pytest.mark.parametrize("value", ["b3RoZXI=", ENCODED])
def test_a_key_that_someone_else_set_is_listed(stack_of, release, live, value):
    assert facts(stack_of(**FIRST), release, live).changes.objects == {}
    live.objects[DB] = edited(live.objects[DB], ("data", "password"), value)
    known = facts(stack_of(**FIRST), release, live)
    assert [field.path for field in known.changes.fields(DB)] == [("data", "password")]


def test_a_secret_that_someone_else_made_has_no_key_that_is_known(live, objects_of):
    wanted, theirs = objects_of(**FIRST)[str(DB)], owned(live.objects[DB], "kubectl-create")
    assert set(as_comparable(theirs, wanted)["data"].values()) == {"(unknown)"}


def test_a_secrets_type_follows_its_keys_and_a_render_cannot_be_applied_over_its_values(objects_of):
    def secret(*keys):
        return objects_of(**encrypted(**dict.fromkeys(keys, "v1:a")))[str(DB)]

    assert secret("tls.crt", "tls.key")["type"] == "kubernetes.io/tls"
    assert secret(".dockerconfigjson")["type"] == "kubernetes.io/dockerconfigjson"
    assert "type" not in secret("tls.crt")
    with pytest.raises(ValueError, match="base64"):
        base64.b64decode(secret("a")["data"]["a"], validate=True)


def test_the_programs_config_has_the_ciphertexts_of_the_file_that_pulumi_read(folder):
    add(folder, ["secrets: {default/db: {password: {secure: 'v1:b'}}}"])
    commands = read_stack(folder, "railiance01")
    given = commands.source.values | {"secrets": {DB.key: {"password": VALUE}}}
    program = read_stack(folder, "railiance01", given)
    assert (program.config, program.problems) == (commands.config, ())
    assert not leaks(repr(program) + repr(program.source))
    (problem,) = read_stack(folder, "railiance01", given | {"secrets": {DB.key: {"other": VALUE}}}).problems
    assert "PULUMI_OPTION_CONFIG_FILE" in problem.message


def test_the_services_that_use_a_changed_key_are_named(stack_of, release, live):
    def from_key(key, **more):
        return {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": key, **more}}}]}

    pods = {
        "default/by-key": {"containers": [{"name": "a", **from_key("password")}]},
        "default/other-key": {"containers": [{"name": "a", **from_key("user")}]},
        "default/optional": {"containers": [{"name": "a", **from_key("user", optional=True)}]},
        "default/whole": {"initContainers": [{"name": "a", "envFrom": [{"secretRef": {"name": "db"}}]}]},
        "default/mounted": {"volumes": [{"name": "a", "secret": {"secretName": "db"}}]},
        "default/projected": {"volumes": [{"name": "a", "projected": {"sources": [{"secret": {"name": "db"}}]}}]},
        "other/elsewhere": {"containers": [{"name": "a", **from_key("password")}]},
    }
    for key, pod in pods.items():
        ref = ObjectRef(*KNATIVE_SERVICE, *key.split("/"))
        metadata = {"name": ref.name, "namespace": ref.namespace}
        live.services[ref] = put(
            {"apiVersion": SERVICE_API_VERSION, "kind": ref.kind, "metadata": metadata}, POD_SPEC, pod
        )

    def said(values):
        known = facts(stack_of(**values), release, live)
        return [f"{each.level}: {each.message}" for each in [*check_references(known), *check_readers(known)]]

    assert said(FIRST) == said({}) == []
    (kept,) = said(encrypted(user="v1:a", password="v1:c"))
    readers = ", ".join(f"Service/default/{name}" for name in ("by-key", "mounted", "projected", "whole"))
    assert f"the running pods of {readers} keep the old value" in kept
    lost = "refused: Secret/default/db has no key user. It is needed by Service/default/other-key."
    assert said(encrypted(password="v1:b"))[0].startswith(lost)
    assert len(facts(stack_of(), release, live).changes.in_use[DB]) == 6
