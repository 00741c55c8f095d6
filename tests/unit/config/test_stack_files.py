"""Stack files as people type and save them."""

import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness import ROOT
from knative_stack.config import read_stack
from knative_stack.config.schema import stack_file_schema
from knative_stack.config.yamlfile import as_kubectl_reads, read_yaml
from knative_stack.kube.objects import to_yaml

CLEAN = """\
config:
  knative-stack:cluster:
    context: prod
  knative-stack:version: v1.22.0
  knative-stack:workloads:
    activator:
      requests: {cpu: 50m}
    webhook:
      requests: {cpu: 50m}
"""
SAME = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "comments": f"# café\n---\n{CLEAN.replace('prod', 'prod  # here')}...\n".encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "bare numbers": CLEAN.replace("50m", "0.05").replace("v1.22.0", "1.22.0").encode(),
    "quoted numbers": CLEAN.replace("50m", '"0.050"').replace("v1.22.0", "'1.22.0'").encode(),
    "an anchor": CLEAN.replace("{cpu: 50m}", "&r {cpu: 50m}", 1).replace(": {cpu: 50m}", ": *r").encode(),
    "a merge": CLEAN.replace("activator:", "activator: &a")
    .replace("webhook:\n      requests: {cpu: 50m}", "webhook: {<<: *a}")
    .encode(),
    "no prefix": CLEAN.replace("knative-stack:", "").encode(),
    "an empty section": f"{CLEAN}  knative-stack:gateway:\n".encode(),
    "Pulumi's own keys": f"encryptionsalt: v1:abc\n{CLEAN}  aws:region: eu-west-1\n".encode(),
}


def written(folder, content):
    (folder / "Pulumi.prod.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_config_of_the_clean_file(tmp_path, form):
    clean = read_stack(written(tmp_path, CLEAN), "prod")
    stack = read_stack(written(tmp_path, SAME[form]), "prod")
    assert (stack.config, stack.problems) == (clean.config, ())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN.replace("v1.22.0", "1.20"),
            'Pulumi.prod.yaml:4: version: YAML does not keep 1.20 as it is written. Quote it: "1.20"',
        ),
        (CLEAN.replace("prod", "010"), 'Quote it: "010"'),
        (CLEAN.replace("v1.22.0", "latest"), 'found "latest", expected an exact version'),
        (CLEAN.replace("    context", "\tcontext"), "Pulumi.prod.yaml:3: is not YAML"),
        (CLEAN.replace("webhook", "activator"), "Pulumi.prod.yaml:8: workloads.activator: is given twice"),
        (CLEAN.replace("  knative-stack:workloads", "knative-stack:workloads"), "is outside config:"),
        (
            CLEAN.replace("knative-stack:workloads", "knative_stack:workloads"),
            'Did you mean "knative-stack:workloads"?',
        ),
        (
            CLEAN.replace("workloads", "workload"),
            'Pulumi.prod.yaml:5: workload: unknown key. Did you mean "workloads"?',
        ),
        (CLEAN.replace("context: prod", "context: {secure: AAAB}"), "secretKeyRef"),
        (f"{CLEAN}---\nconfig: {{}}\n", "starts a second document"),
        (f"# café\n{CLEAN}".encode("latin-1"), "Save it as UTF-8"),
        (CLEAN.replace("50m", "!!python/name:os.system x", 1), "is not supported"),
        (CLEAN.replace("context: ", "context:\xa0"), "Pulumi.prod.yaml:3: cluster: has a no-break space"),
        (f"```yaml\n{CLEAN}```\n", "Remove the ``` lines"),
        (CLEAN.replace("version: ", "version:\xa0"), "has a no-break space"),
        ("", "needs a config: mapping"),
        ("- a\n", "needs a config: mapping"),
        ("#" * 20_000_001, "larger than the limit"),
        ("config: " + "[" * 200, "nested deeper than the limit"),
        ("config: " + "[" * 100_000, "nest"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 50)),
            "that aliases (*) repeat",
        ),
        ("config: &loop {a: *loop}", "no anchor (&) of that name ends before it"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_doubtful_file_is_refused_with_its_cause(folder, cli, content, message):
    written(folder, content)
    assert message in cli("check", "-s", "prod", expect=2)


def test_all_mistakes_come_together_each_with_its_line(folder, cli, source):
    text = CLEAN.replace("v1.22.0", source.version).replace("webhook", "webhok").replace("50m", "lots", 1)
    written(
        folder,
        f"{text}  knative-stack:gateway: {{serviceType: Internal}}\n  knative-stack:configMaps: {{config-gx: {{}}}}\n",
    )
    lines = [line for line in cli("check", "-s", "prod", expect=2).splitlines() if not line.startswith(" ")]
    assert sorted(line.split(": ")[:2] for line in lines) == [
        ["Pulumi.prod.yaml:10", "gateway.serviceType"],
        ["Pulumi.prod.yaml:11", "configMaps.config-gx"],
        ["Pulumi.prod.yaml:7", "workloads.activator.requests.cpu"],
        ["Pulumi.prod.yaml:8", "workloads.webhok"],
    ]


def test_a_release_that_cannot_be_had_hides_no_mistake(folder, cli, monkeypatch):
    for name in ("KNATIVE_STACK_MIRROR", "KNATIVE_STACK_CACHE"):
        monkeypatch.setenv(name, str(folder / "empty"))
    written(folder, CLEAN.replace("50m", "lots", 1))
    said = cli("check", "-s", "prod", expect=2)
    assert "Pulumi.prod.yaml:7: workloads.activator.requests.cpu" in said
    assert "Check KNATIVE_STACK_MIRROR" in said


def test_an_escape_sequence_in_a_key_does_not_reach_the_terminal(folder, cli):
    written(folder, f'{CLEAN}  "knative-stack:\\e[2J": 1\n')
    assert "\\u001b[2J: unknown key" in cli("check", "-s", "prod", expect=2)


TEXT = st.text(max_size=12) | st.sampled_from(
    ["1.20", "010", "no", "y", "1e3", "0XF", "~", "<<", "2026-01-02", "a\r\nb ", ".5"]
)


@given(
    st.recursive(
        TEXT | st.integers(-9999, 9999) | st.booleans(), lambda v: st.lists(v) | st.dictionaries(TEXT, v), max_leaves=6
    )
)
def test_what_we_write_is_read_back_as_it_was(tmp_path, value):
    (tmp_path / "file.yaml").write_bytes(to_yaml({"value": value}).encode())
    file = read_yaml(tmp_path / "file.yaml")
    assert (file.documents, file.problems) == ([{"value": value}], [])


def test_the_committed_schema_is_the_models():
    assert json.loads((ROOT / "stack.schema.json").read_text()) == stack_file_schema()


def test_the_schema_takes_the_committed_stacks_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(stack_file_schema())
    for path in [ROOT / "Pulumi.railiance01.yaml", *ROOT.glob("examples/*/Pulumi.*.yaml")]:
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid(yaml.safe_load(CLEAN.replace("requests", "request")))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.1234567", 0.1234567),
        ("-12345678901.5", -12345678901.5),
        ("1.5e-7", 1.5e-7),
        ("1e-07", 1e-7),
        ("1e+06", 1e6),
        ("9007199254740992", 2**53),
        ("0644", 420),
        ("2026-01-02", "2026-01-02"),
        ('"\\U0001F600"', "😀"),
        ("😀", "😀"),
    ],
)
def test_a_manifests_value_is_what_kubectl_reads(tmp_path, text, value):
    (tmp_path / "file.yaml").write_bytes(f"value: {text}\n".encode())
    file = read_yaml(tmp_path / "file.yaml", as_kubectl_reads)
    assert (file.documents, file.problems) == ([{"value": value}], [])


@pytest.mark.parametrize("text", ["9007199254740993", "1.0e+30", "123e4", "0x1F", ".nan"])
def test_a_number_that_would_not_arrive_as_meant_is_doubted(tmp_path, text):
    (tmp_path / "file.yaml").write_text(f"value: {text}\n")
    assert f'Quote it: "{text}"' in str(read_yaml(tmp_path / "file.yaml", as_kubectl_reads).problems[0])


def test_json_with_an_escaped_emoji_is_read_and_yaml_with_one_gets_advice(folder, cli):
    value = {"a": "😀", "b": "\\ud83d\\ude00", "c": "\\😀"}
    (folder / "file.json").write_text(json.dumps(value, indent="\t"))
    assert read_yaml(folder / "file.json", as_kubectl_reads).documents == [value]
    written(folder, CLEAN.replace("prod", json.dumps("😀")))
    assert r"one escape such as \U0001F600" in cli("check", "-s", "prod", expect=2)


def test_config_that_is_pasted_below_pulumis_last_line_is_told_where_it_belongs(folder, cli):
    text = "config:\n  knative-stack:version: v1.22.0\nencryptionsalt: v1:a\n\n  knative-stack:addons: [hpa]\n"
    (folder / "Pulumi.test.yaml").write_text(text)
    assert "It is indented below Pulumi's encryptionsalt. Move it above" in cli("check", "-s", "test", expect=2)
