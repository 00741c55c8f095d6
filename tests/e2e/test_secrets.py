"""`secrets` and shared config, with real Pulumi. It is one story: each test goes on from the one before."""

import base64
import json

import pytest

from tests.certificates import certificate, tls_secret
from tests.e2e.observe import one

DB = "Secret/default/db"
# Each has a part that needs no escape, by which it is searched for.
FIRST, SECOND, BY_HAND, EXPORTED = "first-Zq81", 'second-Vk42 "😀\\\nline', "by-hand-Xw73", "exported-Jm64"
NUMBER = "90817263545"
WEB = {"image": "dev.local/web", "env": [{"name": "DB", "valueFrom": {"secretKeyRef": {"name": "db", "key": "a.b"}}}]}
SHARED = "config:\n  knative-stack:configMaps.config-gc.max-non-active-revisions: 50\n"


def encoded(value):
    return base64.b64encode(value.encode()).decode()


@pytest.fixture(scope="module", autouse=True)
def outputs(project):
    """All that Pulumi and the commands print. Only Pulumi is given the passphrase."""
    printed, run = [], project.run

    def run_and_keep(*command, **options):
        project.env.pop("PULUMI_CONFIG_PASSPHRASE", None)
        if command[0] == "pulumi":
            project.env["PULUMI_CONFIG_PASSPHRASE"] = "only Pulumi knows this"
        done = run(*command, **options)
        if command[0] != "kubectl":
            printed.append(done.stdout + done.stderr)
        return done

    project.run = run_and_keep
    return printed


def set_secret(project, key, value, *options):
    path = f'knative-stack:secrets["default/db"]["{key}"]'
    project.run("pulumi", "config", "set", "--secret", "--path", path, *options, stdin=value)


def apply_with_kubectl(project, name, values):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}
    project.kubectl("apply", "-f", "-", stdin=json.dumps(secret))


def listed_keys(project, *readers):
    """Return the Secret's fields in the report, which must list nothing else but these readers."""
    entries = {entry["object"]: entry for entry in project.report()["change"]["objects"]}
    assert entries.keys() == {DB, *readers}
    entry = entries[DB]
    return {field["path"]: (field["old"], field["new"]) for field in entry["fields"]}


def approve_and_up(project):
    project.cli("approve", "--key", "founder", "--yes")
    output = project.pulumi("up", "--yes", "--skip-preview", "--diff")
    assert "Approved by founder" in output
    assert project.report()["change"]["objects"] == []
    project.pulumi("stack", "export")


def test_a_secret_is_adopted_with_its_encrypted_values_and_the_projects_settings(project):
    apply_with_kubectl(project, "db", {"a.b": FIRST})
    apply_with_kubectl(project, "exported", {"token": EXPORTED})
    (project.folder / "exported.yaml").write_text(project.kubectl("get", "secret/exported", "-o", "yaml"))
    with (project.folder / "Pulumi.yaml").open("a") as file:
        file.write(SHARED)
    approval = {"required": True, "approvers": {"founder": project.new_key("founder")}}
    project.configure(approval=approval, services={"default/web": WEB}, manifests=["exported.yaml"])
    project.pulumi("config")
    for key, value in {"a.b": FIRST, "old": FIRST, "same": NUMBER}.items():
        set_secret(project, key, value)
    approve_and_up(project)
    assert one(project, "secret/db")["data"] == {"a.b": encoded(FIRST), "old": encoded(FIRST), "same": encoded(NUMBER)}
    assert one(project, "cm/config-gc", "-n", "knative-serving")["data"]["max-non-active-revisions"] == "50"


def test_the_commands_and_the_preview_give_the_same_keys_with_no_passphrase(project):
    set_secret(project, "a.b", SECOND)
    set_secret(project, "new", FIRST)
    project.pulumi("config", "rm", "--path", 'knative-stack:secrets["default/db"].old')
    assert listed_keys(project, "Service/default/web") == {
        'data["a.b"]': ("(secret)", "(secret)"),
        "data.new": (None, "(secret)"),
        "data.old": ("(secret)", None),
    }
    report = project.cli("diff", "--save", "saved.yaml", expect=1)
    assert "Starts a new version of the app default/web" in report
    assert project.report()["id"] in project.pulumi("preview", "--diff")
    project.cli("diff", "--format", "markdown", "--full", expect=1)
    approve_and_up(project)
    assert one(project, "secret/db")["data"] == {"a.b": encoded(SECOND), "new": encoded(FIRST), "same": encoded(NUMBER)}


def test_a_value_set_by_hand_is_listed_and_taken_back_even_if_it_was_put_right(project):
    for value in (BY_HAND, NUMBER):
        project.kubectl("patch", "secret/db", "-p", json.dumps({"stringData": {"same": value}}))
        assert listed_keys(project).keys() == {"data.same"}
    project.cli("verify", expect=1)
    approve_and_up(project)
    assert one(project, "secret/db")["data"]["same"] == encoded(NUMBER)


def test_a_value_from_a_config_file_that_the_program_was_not_told_of_is_stopped(project):
    (project.folder / "other.yaml").write_bytes(project.stack_file.read_bytes())
    set_secret(project, "same", BY_HAND, "--config-file", "other.yaml")
    assert "set PULUMI_OPTION_CONFIG_FILE" in project.pulumi("preview", "--config-file", "other.yaml", fails=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(project.env, "PULUMI_OPTION_CONFIG_FILE", "other.yaml")
        assert listed_keys(project).keys() == {"data.same"}
        assert project.report()["id"] in project.pulumi("preview", "--diff", "--refresh=false")


def test_a_new_certificate_is_checked_by_the_preview_before_it_is_written(project):
    before = project.stack_file.read_text()
    data = tls_secret("a/b", certificate("*.apps.example.com"))["data"]
    project.pulumi("config", "set", "--plaintext", "--path", "knative-stack:tls.secret", "kourier-system/wildcard")
    project.pulumi("config", "set", "--path", 'knative-stack:domains["a.example.org"].service', "default/web")
    for key, value in data.items():
        path = f'knative-stack:secrets["kourier-system/wildcard"]["{key}"]'
        project.run("pulumi", "config", "set", "--secret", "--path", path, stdin=base64.b64decode(value).decode())
    output = project.pulumi("preview")
    project.stack_file.write_text(before)
    assert "The certificate in Secret/kourier-system/wildcard does not cover a.example.org" in output
    assert "Adds Secret/kourier-system/wildcard, which programs will use" in output


def test_a_renamed_context_goes_on_by_the_advice_of_diff(project):
    before = one(project, "secret/db")
    project.kubectl("config", "rename-context", project.sandbox.client().context, "renamed")
    assert "set knative-stack:cluster's context to the new name" in project.cli("diff", expect=2)
    project.pulumi("config", "set", "--path", "knative-stack:cluster.context", "renamed")
    project.up()
    project.pulumi("preview", "--expect-no-changes")
    assert one(project, "secret/db") == before


def test_no_output_record_or_state_has_a_value_in_clear(project, outputs):
    for command in ("check", "log", "verify"):
        project.cli(command, expect=None)
    # A render has the objects of `manifests` as they are written, and those of `secrets` without their values.
    render = project.cli("render")
    outputs[-1] = render.replace(encoded(EXPORTED), "")
    assert "(encrypted " in render
    files = [path for path in project.folder.rglob("*") if path.is_file() and path.name != "exported.yaml"]
    assert {"changes", ".pulumi", "saved.yaml"} <= {path.relative_to(project.folder).parts[0] for path in files}
    texts = {f"output {number}": text for number, text in enumerate(outputs)}
    texts |= {str(path): path.read_bytes().decode(errors="replace") for path in files}
    texts["ConfigMaps"] = project.kubectl("get", "cm", "-A", "-o", "json")
    values = (FIRST, SECOND, BY_HAND, EXPORTED, NUMBER)
    needles = [value.split()[0] for value in values] + [encoded(value)[:12] for value in values]
    for name, text in texts.items():
        assert [line[:300] for line in text.splitlines() if any(needle in line for needle in needles)] == [], name
