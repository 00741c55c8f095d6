"""The commands read what Pulumi reads. The real Pulumi CLI says what that is."""

import json
import os
import subprocess

import pytest

from knative_stack.config import read_stack
from knative_stack.config.sources import parsed
from knative_stack.config.values import as_text
from knative_stack.errors import Advice
from knative_stack.sandbox.tools import Tools

PROJECT = "name: knative-stack\nruntime: python\n"
STACK = """\
config:
  knative-stack:cluster: {context: prod}
  knative-stack:version: v1.22.0
  knative-stack:gateway: {serviceType: NodePort, annotations: null}
  knative-stack:manifests: [a.yaml]
  knative-stack:capacity:
"""
# The lines under `config:` in Pulumi.yaml.
SHARED = {
    "a value": ["knative-stack:registry: {value: {mirror: example.com/a}}"],
    "a default": ["registry: {description: Ours, default: {mirror: example.com/a}}"],
    "shorthand": ["kubernetesMinVersion: v1.30.0", "restartOnChange: true", "addons: [hpa]"],
    "the stack wins whole": ["gateway: {value: {probe: true}}", "manifests: [b.yaml]", "version: v1.21.1"],
    "an empty section wins too": ["capacity: {value: {reserve: {cpu: 1}}}"],
    "paths": ["gateway.probe: true", "gateway.serviceType: ClusterIP", "knative-stack:registry.mirror: example.com/a"],
    "a path into an empty section": ["capacity.reserve.cpu: {value: 0.5}", "gateway.annotations.a: b"],
    "a section and a path": ["registry.pullSecrets: [a]", "registry: {value: {mirror: example.com/a}}"],
    "quoted steps": ["'configMaps.config-domain[\"example.com\"]': ''", "'[\"tls\"].redirect': 'true'"],
    "items": ["manifests[0]: b.yaml", "manifests[1]: c.yaml", "addons[0]: hpa"],
    "numbers in text": [f"configMaps.config-gc.k{n}: '{text}'" for n, text in enumerate(["5", "05", "+5", "1.5"])],
    "a type alone": ["version: {type: string}"],
    "the older namespace": ["knative-stack:config:restartOnChange: true"],
    "JSON as text": ['registry: \'{"mirror": "example.com/a"}\''],
    "another's key": ["aws:region: eu-west-1"],
}
REFUSED = {
    "registry: {mirror: example.com/a}": "Pulumi.yaml:4: registry: Pulumi takes only a string",
    "registry: {value: {}, default: {}}": "both value and default",
    "kubernetesMinVersion: {type: string}": "Pulumi needs one in the stack's file",
    "manifests[5]: b.yaml": "manifests is not a list of at least 5 items",
    "gateway.serviceType.x: 1": "gateway.serviceType is not a mapping",
    "gateway[probe: true": "is not a path",
}


def write(folder, shared=(), stack=STACK, project=PROJECT):
    config = "config:\n" + "".join(f"  {line}\n" for line in shared) if shared else ""
    (folder / "Pulumi.yaml").write_text(project + config)
    (folder / "Pulumi.prod.yaml").write_text(stack)
    return folder


@pytest.fixture(scope="module")
def pulumi(tmp_path_factory):
    """Runs Pulumi, whose state has the stack prod of two projects. It returns None if Pulumi fails."""
    home = tmp_path_factory.mktemp("pulumi")
    env = {"PULUMI_HOME": str(home), "PULUMI_BACKEND_URL": f"file://{home}", "PULUMI_CONFIG_PASSPHRASE": "x"}
    env |= {"PULUMI_SKIP_UPDATE_CHECK": "true"}

    def run(folder, *arguments):
        command = [Tools().pulumi() / "pulumi", *arguments]
        done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True, check=False)
        return None if done.returncode else done.stdout

    for name in ("knative-stack", "shop"):
        (home / name).mkdir()
        write(home / name, project=PROJECT.replace("knative-stack", name))
        assert run(home / name, "stack", "init", "prod") is not None
    return run


def agree(pulumi, folder, name="prod", config_file=None):
    """Return the stack, whose values must be those that Pulumi reads."""
    options = ["--config-file", config_file] if config_file else []
    listed = json.loads(pulumi(folder, "config", "--json", "-s", name, *options))
    theirs = {key.partition(":")[2]: parsed(entry["value"]) for key, entry in listed.items() if "knative-stack:" in key}
    stack = read_stack(folder, name, config_file=config_file)
    assert json.dumps({key: as_text(value) for key, value in stack.source.values.items()}, sort_keys=True) == (
        json.dumps(theirs, sort_keys=True)
    )
    in_program = read_stack(folder, "prod", theirs, config_file)
    assert (in_program.config, in_program.problems) == (stack.config, stack.problems)
    return stack


@pytest.mark.parametrize("form", SHARED)
def test_shared_settings_are_merged_as_pulumi_merges_them(tmp_path, pulumi, form):
    agree(pulumi, write(tmp_path, SHARED[form]))


@pytest.mark.parametrize("line", REFUSED)
def test_what_pulumi_refuses_is_refused_with_its_line(folder, cli, pulumi, line):
    write(folder, [line])
    # Only a preview misses a value that the project declares.
    assert "type: string" in line or pulumi(folder, "config", "-s", "prod") is None
    assert REFUSED[line] in cli("check", "-s", "prod", expect=2)


def test_another_project_shares_our_keys_under_their_namespace(tmp_path, pulumi):
    shared = ["knative-stack:registry: {value: {mirror: example.com/a}}", "knative-stack:addons: [hpa]", "tls: mine"]
    stack = agree(pulumi, write(tmp_path, shared, project=PROJECT.replace("knative-stack", "shop")))
    assert (stack.config.registry.mirror, stack.config.tls, stack.label) == ("example.com/a", None, "shop.prod")


def test_a_stack_may_have_all_of_its_settings_from_the_project(tmp_path, pulumi):
    stack = agree(pulumi, write(tmp_path, ["version: v1.22.0", "cluster.context: a"], stack="# Nothing yet.\n"))
    assert (stack.config.cluster.context, stack.problems) == ("a", ())


@pytest.mark.parametrize("setting", ["stackConfigDir: stacks", "config: stacks/"])
def test_stack_files_are_found_in_the_projects_folder_for_them(tmp_path, pulumi, setting):
    write(tmp_path, project=f"{PROJECT}{setting}\n")
    (tmp_path / "stacks").mkdir()
    (tmp_path / "stacks" / "Pulumi.prod.yaml").write_text(STACK.replace("context: prod", "context: right"))
    assert agree(pulumi, tmp_path).config.cluster.context == "right"


def test_a_stack_file_has_the_extension_of_the_projects(folder, cli, pulumi):
    write(folder)
    (folder / "Pulumi.yaml").rename(folder / "Pulumi.yml")
    assert "Pulumi does not read Pulumi.prod.yaml in this project" in cli("check", "-s", "prod", expect=2)
    (folder / "Pulumi.prod.yml").write_text(STACK.replace("context: prod", "context: yml"))
    assert agree(pulumi, folder).config.cluster.context == "yml"
    (folder / "Pulumi.json").write_text(json.dumps({"name": "knative-stack", "runtime": "python"}))
    cli("init", "-s", "prod", "--version", "1.22.0", "--context", "json")
    assert agree(pulumi, folder).config.cluster.context == "json"


def test_a_stack_may_be_named_in_full(folder, cli, pulumi):
    assert agree(pulumi, write(folder), "organization/knative-stack/prod").label == "prod"
    assert read_stack(folder, "acme/prod").name == "prod"
    assert "ORG/knative-stack/STACK" in cli("check", "-s", "acme/shop/prod", expect=2)


def test_every_command_takes_pulumis_config_file(folder, cli, pulumi, monkeypatch):
    (folder / "other.yaml").write_text(STACK.replace("NodePort", "Internal"))
    agree(pulumi, write(folder), config_file="other.yaml")
    for command in ("check", "render", "images", "diff", "verify"):
        assert "other.yaml:4: gateway.serviceType" in cli(
            command, "-s", "prod", "--config-file", "other.yaml", expect=2
        )
    assert "other.yaml" not in cli("check", "-s", "prod", expect=2)
    monkeypatch.setenv("PULUMI_OPTION_CONFIG_FILE", "other.yaml")
    assert "other.yaml:4" in cli("check", "-s", "prod", expect=2)
    assert "for one stack" in cli("diff", "--all", expect=2)


def test_a_shared_setting_reaches_the_render(folder, cli):
    (folder / "Pulumi.yaml").write_text(f"{PROJECT}config:\n  knative-stack:registry.mirror: mirror.example.com/a\n")
    assert "image: mirror.example.com/a/" in cli("render")


def test_a_mistake_is_shown_in_the_file_that_has_it(folder, cli, source):
    shared = ["gateway.probe: perhaps", "workloads:", "  value:", "    activater: {replicas: 1}", "secrets.a: b"]
    stack = STACK.replace("NodePort", "Internal").replace("v1.22.0", source.version)
    write(folder, [*shared, "kubernetesMinVersion: {value: 1.30}"], stack)
    said = cli("check", "-s", "prod", expect=2)
    for start in (
        "Pulumi.yaml:4: gateway.probe",
        "Pulumi.prod.yaml:4: gateway.serviceType",
        "Pulumi.yaml:7: workloads.activater",
        "Pulumi.yaml:8: secrets.a: cannot be shared",
        'Pulumi.yaml:9: kubernetesMinVersion: YAML does not keep 1.30 as it is written. Quote it: "1.30"',
    ):
        assert start in said


def test_the_commands_refuse_an_esc_environment_and_the_program_takes_what_pulumi_gives(folder, cli):
    write(folder, stack=f"environment: [shared/knative]\n{STACK}")
    assert "Pulumi.prod.yaml:1: environment: only Pulumi can open" in cli("diff", "-s", "prod", expect=2)
    stack = read_stack(folder, "prod", {"cluster": {"context": "from-esc"}, "version": "v1.22.0"})
    assert (stack.config.cluster.context, stack.problems) == ("from-esc", ())


def test_the_program_warns_when_pulumi_read_another_file(tmp_path):
    given = read_stack(write(tmp_path), "prod").source.values | {"version": "v1.21.1"}
    (problem,) = read_stack(tmp_path, "prod", given).problems
    assert isinstance(problem, Advice)
    assert "other values for version than Pulumi.prod.yaml" in problem.message


@pytest.mark.parametrize("project", ["", "name:\nruntime: python\n"])
def test_a_project_file_that_names_no_project_is_refused(folder, cli, pulumi, project):
    assert pulumi(write(folder, project=project), "config", "-s", "prod") is None
    assert "Pulumi.yaml: needs the project's name" in cli("check", "-s", "prod", expect=2)


def test_the_project_file_may_have_other_keys_but_none_of_ours_outside_config(tmp_path, pulumi):
    assert agree(pulumi, write(tmp_path, project=f"{PROJECT}version: '2'\n")).problems == ()
    (problem,) = read_stack(write(tmp_path, project=f"{PROJECT}knative-stack:addons: [hpa]\n"), "prod").problems
    assert str(problem).startswith("Pulumi.yaml:3: knative-stack:addons is outside config:")
