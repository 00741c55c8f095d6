"""What `check` says about likely mistakes, and how much it prints."""

import re

import pytest
import yaml

from knative_stack.config import validate
from knative_stack.config.examples import EXAMPLES
from knative_stack.errors import ConfigError
from tests.unit.desired.test_manifests import config_map, write


@pytest.fixture
def check(folder, source, cli):
    def run(line, *options, expect=0):
        head = f"config:\n  knative-stack:cluster: {{context: a}}\n  knative-stack:version: {source.version}\n"
        write(folder, "Pulumi.railiance01.yaml", f"{head}  knative-stack:{line}\n")
        return cli("check", *options, expect=expect)

    return run


def test_an_unknown_ingress_shows_the_form_that_works(check):
    form = check("ingress: traefik", expect=2).partition("give its class: ")[2].strip()
    assert form == "{class: traefik.ingress.networking.knative.dev}"
    check(f"ingress: {form}")


@pytest.mark.parametrize(("entry", "meant"), [("apps/wbe.yaml", "apps/web.yaml"), ("aps/web.yaml", "apps/web.yaml")])
def test_a_misspelt_path_has_its_file_its_line_and_a_suggestion(folder, check, entry, meant):
    write(folder, "apps/web.yaml", config_map("a"))
    error = check(f"manifests:\n    - apps\n    - {entry}", expect=2)
    assert f'railiance01.yaml:6: manifests[1]: there is no file or folder "{entry}". Did you mean "{meant}"?' in error


@pytest.mark.parametrize(
    "line",
    [
        "gateway: WRONG",
        "gateway: {nodePorts: WRONG}",
        "configMaps: WRONG",
        "configMaps: {config-domain: WRONG}",
        "workloads: {activator: WRONG}",
        "workloads: {activator: {requests: WRONG}}",
        "services: {shop/web: WRONG}",
        "patches: [WRONG]",
        "ignore: [WRONG]",
    ],
)
def test_the_example_of_an_expected_mapping_works_in_its_place(check, line):
    [example] = re.findall(r"expected a mapping, such as (.*)", check(line, expect=2))
    check(line.replace("WRONG", example))


@pytest.mark.parametrize(
    "key", [key for key in EXAMPLES if key in ("capacity", "domains", "placement", "removals", "tls")]
)
def test_the_examples_of_whole_sections_are_valid(key):
    required = {"cluster": {"context": "a"}, "version": "v1.22.0"}
    with pytest.raises(ConfigError, match=re.escape(EXAMPLES[key])):
        validate(required | {key: "text"})
    validate(required | {key: yaml.safe_load(EXAMPLES[key])})


def test_a_stray_data_under_a_config_map_is_named(check):
    assert "config-domain: has its keys under data:" in check(
        'configMaps: {config-domain: {data: {a.test: ""}}}', expect=2
    )


def test_approval_without_an_approver_is_a_warning(check):
    output = check("approval: {required: true}")
    assert "Warning: Pulumi.railiance01.yaml:4: approval.required: is true, but there is no approver" in output
    assert output.endswith("railiance01 passed the check, with 1 warning.\n")


def test_a_project_with_no_stack_says_how_to_add_the_one_that_was_named(real, folder, cli):
    (folder / "Pulumi.railiance01.yaml").unlink()
    cli("init")
    cli(*cli("check", "-s", "prod", expect=2).partition("Add one: knative-stack ")[2].split())
    assert cli("check", "-s", "prod").endswith("prod passed the check.\n")


def test_a_large_manifest_takes_one_line_unless_all_are_asked_for(folder, check):
    write(folder, "a.yaml", {"kind": "List", "items": [config_map(f"c{number}") for number in range(50)]})
    line = "manifests: [{name: settings, path: a.yaml}]"
    short = check(line)
    assert "  manifests[0]: settings\n    50 objects added: ConfigMap (50)\n" in short
    assert len(short.splitlines()) < 15
    assert check(line, "--full").count(" added\n") == 50
    assert "  a.yaml: 50 objects\n" in check("manifests: [{path: a.yaml, orphan: true}]")
