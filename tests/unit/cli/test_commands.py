import json
import re
import subprocess
from importlib.metadata import version

import pytest

from harness import ROOT
from knative_stack.config import read_stack


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_init_writes_this_projects_own_program(empty, cli):
    cli("init", "-s", "prod", "--version", "1.22.0")
    assert (empty / "__main__.py").read_text() == (ROOT / "__main__.py").read_text()
    assert "refresh: always" in (empty / "Pulumi.yaml").read_text()
    assert "context: prod" in (empty / "Pulumi.prod.yaml").read_text()
    assert f"pulumi-kubernetes=={version('pulumi-kubernetes')}" in (empty / "requirements.txt").read_text().splitlines()


def test_init_overwrites_nothing(empty, cli):
    (empty / ".gitignore").write_text("mine")
    assert "Kept your .gitignore" in cli("init")
    (empty / "Pulumi.yaml").unlink()
    (empty / "__main__.py").write_text("my program")
    assert "has __main__.py" in cli("init", expect=2)
    assert ((empty / ".gitignore").read_text(), (empty / "Pulumi.yaml").exists()) == ("mine", False)
    assert (empty / "__main__.py").read_text() == "my program"


def test_init_adds_a_stack_to_a_project_where_pulumi_looks_for_it(empty, cli):
    cli("init", "-s", "prod", "--version", "1.22.0")
    before = {path: path.read_bytes() for path in empty.iterdir()}
    assert cli("init", "-s", "staging", "--version", "1.22.0", "--context", "eu").startswith(
        "Wrote Pulumi.staging.yaml\nNext: pulumi stack init staging"
    )
    assert "has Pulumi.prod.yaml already" in cli("init", "-s", "prod", "--version", "1.21.1", expect=2)
    assert "init -s STACK" in cli("init", expect=2)
    assert {path: path.read_bytes() for path in before} == before
    assert read_stack(empty, "staging").config.cluster.context == "eu"
    (empty / "Pulumi.yaml").write_text("name: knative-stack\nstackConfigDir: stacks\n")
    cli("init", "-s", "acme/knative-stack/edge", "--version", "1.22.0")
    assert "$schema=../stack.schema.json" in (empty / "stacks" / "Pulumi.edge.yaml").read_text()


def test_init_writes_the_newest_locked_version_as_an_exact_one(empty, cli):
    assert "Name it with -s" in cli("init", "--version", "v1.22.0", expect=2)
    assert not list(empty.iterdir())
    cli("init", "-s", "prod")
    newest = cli("releases", "list").splitlines()
    written = re.search(r"version: (v\S+)", (empty / "Pulumi.prod.yaml").read_text())[1]
    assert written == max(line.split()[0] for line in newest if line.startswith("v"))


def test_with_several_stacks_one_must_be_named(folder, cli):
    (folder / "Pulumi.other.yaml").write_text("")
    assert "Name a stack with -s: other, railiance01" in cli("check", expect=2)
    assert 'Did you mean "railiance01"?' in cli("check", "-s", "railiance", expect=2)


def test_a_context_that_the_kubeconfig_lacks_is_an_error(folder, cli):
    assert "railiance01" in cli("diff", expect=2)


def test_diff_all_reports_each_stacks_error(folder, cli):
    (folder / "Pulumi.other.yaml").write_text("")
    results = json.loads(cli("diff", "--all", "--format", "json", expect=2))
    assert [(result["stack"], result["exitCode"]) for result in results] == [("other", 2), ("railiance01", 2)]


def test_the_sandboxs_exports_keep_an_odd_path_as_text(empty, cli, monkeypatch):
    odd = empty / "it's $(touch x) `a`"
    monkeypatch.setenv("KNATIVE_STACK_SANDBOX", str(odd))
    shell = subprocess.run(
        ["sh", "-c", f'{cli("sandbox", "env")}printf %s "$KUBECONFIG"'], capture_output=True, text=True, check=True
    )
    assert shell.stdout == str(odd / "kubeconfig")


def test_the_sandbox_removes_no_folder_but_its_own(empty, cli, monkeypatch):
    (empty / "mine").write_text("my own work")
    monkeypatch.setenv("KNATIVE_STACK_SANDBOX", str(empty))
    assert "is not a sandbox's folder" in cli("sandbox", "down", expect=2)
    assert [(path.name, path.read_text()) for path in empty.iterdir()] == [("mine", "my own work")]
