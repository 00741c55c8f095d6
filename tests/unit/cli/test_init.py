"""`knative-stack init`. The cluster here is a loopback server; tests/installed runs it against the sandbox."""

import re
import shlex
import sys

import pytest
import yaml
from click.testing import CliRunner

from harness import ROOT
from knative_stack.cli import main, project
from knative_stack.config import read_stack
from knative_stack.sandbox.tools import PROVIDER_VERSION
from tests.unit.scripted_api import NO_ANSWER, scripted_api, status

UID = "5f0c0000-0000-4000-8000-00000000000a"
CONTROLLER = "/apis/apps/v1/namespaces/knative-serving/deployments/controller"


@pytest.fixture(autouse=True)
def empty(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name in ("PULUMI_BACKEND_URL", "KNATIVE_STACK_SAMPLE_IMAGE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "work"


@pytest.fixture
def init():
    """Runs the command, and returns both of its streams in the order in which they were written."""

    def run(*arguments, expect=0):
        result = CliRunner().invoke(main, ["init", *arguments], catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result.output

    return run


@pytest.fixture
def api(tmp_path, monkeypatch):
    """The cluster of the context `test`. Its `answers` are by path."""
    with scripted_api(tmp_path) as api:
        api.answers = {"/api/v1/namespaces/kube-system": (200, {"metadata": {"name": "kube-system", "uid": UID}})}
        api.scripts.append(lambda path, *_: api.answers.get(path))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        yield api


def commands(output):
    return [line.strip() for line in output.partition("Wrote ")[2].splitlines() if line.startswith("  ")]


def test_it_writes_this_projects_own_program(empty, init):
    init("prod", "--version", "1.22.0")
    assert (empty / "__main__.py").read_text() == (ROOT / "__main__.py").read_text()
    assert "options" not in yaml.safe_load((empty / "Pulumi.yaml").read_text())
    assert read_stack(empty, "prod").config.cluster.context == "prod"


def test_it_reads_the_uid_says_so_and_prints_the_next_commands(empty, init, api):
    output = init("dev", "--context", "test")
    assert f'Read the cluster\'s UID from context "test": {UID}' in output
    assert read_stack(empty, "dev").config.cluster.uid == UID
    assert commands(output) == ['pulumi login "file://$HOME"', "pulumi stack init dev", "pulumi up"]
    assert "PULUMI_CONFIG_PASSPHRASE" in output


@pytest.mark.parametrize(
    ("context", "answer", "reason"),
    [
        ("tset", None, 'has no context "tset". Did you mean "test"?'),
        ("test", NO_ANSWER, "Cannot reach the cluster"),
        ("test", status(403, "namespaces is forbidden"), "namespaces is forbidden"),
        ("test", (200, b"<html>Log in</html>"), "is not a Kubernetes API response"),
    ],
)
def test_a_cluster_that_cannot_be_read_is_a_warning_with_the_reason(empty, init, api, context, answer, reason):
    api.answers["/api/v1/namespaces/kube-system"] = answer
    output = init("dev", "--context", context)
    assert "Warning: Could not read the cluster's UID" in output
    assert reason in output
    assert read_stack(empty, "dev").config.cluster.uid is None
    assert commands(output)[-1] == "pulumi preview"


def test_the_uid_is_kept_if_only_the_search_for_knative_is_forbidden(empty, init, api):
    api.answers[CONTROLLER] = status(403)
    assert "Could not check whether the cluster has Knative" in init("test")
    assert read_stack(empty, "test").config.cluster.uid == UID


def test_a_cluster_that_has_knative_is_pointed_to_adoption_and_keeps_its_version(empty, init, api):
    labels = {"app.kubernetes.io/version": "1.22.0"}
    api.answers[CONTROLLER] = (200, {"metadata": {"name": "controller", "labels": labels}})
    output = init("dev", "--context", "test", "--sample")
    assert "has Knative already, so adopt it" in output
    assert "The sample Service is left out" in output
    assert commands(output)[0] == "knative-stack capture --context test > Pulumi.dev.yaml"
    config = read_stack(empty, "dev").config
    assert (config.version, config.services) == ("v1.22.0", {})


@pytest.mark.parametrize(
    ("options", "variable", "image"),
    [
        ([], "dev.local/a", None),
        (["--sample"], "", project.SAMPLE_IMAGE),
        (["--sample"], "dev.local/a", "dev.local/a"),
        (["--image", "dev.local/b"], "dev.local/a", "dev.local/b"),
    ],
)
def test_the_sample_has_the_image_that_is_given_or_a_public_one(empty, init, monkeypatch, options, variable, image):
    monkeypatch.setenv("KNATIVE_STACK_SAMPLE_IMAGE", variable)
    output = init(*options, "dev")
    services = read_stack(empty, "dev").config.services
    assert [service.image for service in services.values()] == ([image] if image else [])
    assert ("Host: hello.default.svc.cluster.local" in output) == bool(image)


def test_the_sample_passes_check_with_no_warning(real, init, cli):
    init("dev", "--sample")
    assert "Warning" not in cli("check")


def test_a_context_stays_one_word_in_the_printed_commands(init):
    context = "it's $(odd)"
    [forward] = [line for line in commands(init("dev", "--sample", "--context", context)) if "kubectl" in line]
    assert shlex.split(forward)[:3] == ["kubectl", "--context", context]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--version", "v1.22.0"], "Name it too"),
        (["--sample"], "Name it too"),
        (["dev", "-s", "prod"], "name once"),
        (["me@cluster"], "knative-stack init dev --context CONTEXT"),
        (["test", "--image", "two words"], "image"),
        (["test", "--version", "latest"], 'found "latest", expected a release of Knative such as v1.'),
        (["test", "--version", "1.2"], "releases lock v1.2.0"),
        (["test", "--version", "1.22.9"], "releases lock v1.22.9"),
    ],
)
def test_a_mistake_in_the_options_writes_nothing_and_contacts_no_cluster(empty, init, api, arguments, message):
    assert message in init(*arguments, expect=2)
    assert (list(empty.iterdir()), api.paths) == ([], [])


def test_the_version_that_is_written_is_always_exact(empty, init, cli):
    locked = re.findall(r"^v\S+", cli("releases", "list"), re.MULTILINE)
    patch = max(version for version in locked if version.startswith("v1.22."))
    init("newest")
    assert f"Using {patch}, the newest locked patch of 1.22." in init("minor", "--version", "1.22")
    assert [read_stack(empty, name).config.version for name in ("newest", "minor")] == [max(locked), patch]


def test_it_overwrites_nothing(empty, init):
    (empty / ".gitignore").write_text("mine")
    assert "Kept your .gitignore" in init()
    (empty / "Pulumi.yaml").unlink()
    (empty / "__main__.py").write_text("my program")
    assert "has __main__.py" in init(expect=2)
    assert ((empty / ".gitignore").read_text(), (empty / "Pulumi.yaml").exists()) == ("mine", False)
    assert (empty / "__main__.py").read_text() == "my program"


def test_it_adds_a_stack_to_a_project_where_pulumi_looks_for_it(empty, init):
    init("-s", "prod")
    before = {path: path.read_bytes() for path in empty.iterdir()}
    output = init("-s", "staging", "--context", "eu")
    assert "Wrote Pulumi.staging.yaml\n" in output
    assert commands(output) == ["pulumi stack init staging", "pulumi preview"]
    assert "has Pulumi.prod.yaml already" in init("prod", "--version", "1.21.1", expect=2)
    assert "init NAME" in init(expect=2)
    assert {path: path.read_bytes() for path in before} == before
    assert read_stack(empty, "staging").config.cluster.context == "eu"
    (empty / "Pulumi.yaml").write_text("name: knative-stack\nstackConfigDir: stacks\n")
    init("acme/knative-stack/edge")
    assert "$schema=../stack.schema.json" in (empty / "stacks" / "Pulumi.edge.yaml").read_text()


def test_after_a_bare_init_the_advice_of_check_leads_to_a_stack(real, init, cli):
    init()
    advice = cli("check", expect=2)
    assert "has no stack yet" in advice
    cli(*re.search(r"knative-stack (init .*)", advice)[1].split())
    assert "difference from upstream" in cli("check")


def test_it_warns_before_it_writes_a_path_of_this_machine(empty, init, monkeypatch):
    monkeypatch.setattr(sys, "prefix", "/home/me/tools")
    monkeypatch.setattr(project, "_own_requirement", lambda: "knative-stack @ file:///home/me/clone")
    warnings = init().partition("Wrote")[0]
    assert "Pulumi.yaml will contain a path of this machine: /home/me/tools\n" in warnings
    assert "requirements.txt will contain a path of this machine: file:///home/me/clone\n" in warnings


def test_a_project_that_works_on_any_machine_gets_no_warning(empty, init, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(empty / ".venv"))
    monkeypatch.setattr(project, "_own_requirement", lambda: "knative-stack @ git+https://example.com/a.git@abc")
    assert "Warning" not in init()


def test_a_new_project_pins_the_tested_provider_and_warns_of_another(empty, init, monkeypatch):
    monkeypatch.setattr(project, "version", lambda _: "4.34.0")
    tested = f"pulumi-kubernetes=={PROVIDER_VERSION}"
    assert f"4.34.0 is installed, and is not tested. To get the tested version: pip install {tested}" in init()
    for folder in (empty, ROOT):
        assert tested in (folder / "requirements.txt").read_text().splitlines()


def test_below_another_project_it_creates_its_own_and_says_so(empty, init):
    (empty.parent / "Pulumi.yaml").write_text("name: other\n")
    assert f"a new project inside the one in {empty.parent}" in init("dev")
    assert (empty / "Pulumi.dev.yaml").exists()
