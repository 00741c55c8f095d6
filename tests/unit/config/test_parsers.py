"""Any text gives each of our parsers a value or a clear error. The texts are made of the pieces that they look for."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knative_stack.config import validate
from knative_stack.config.pulumi_files import Project
from knative_stack.config.sources import read_written
from knative_stack.config.yamlfile import YamlFile, as_kubectl_reads, as_pulumi_reads, parse_yaml
from knative_stack.errors import ConfigError
from knative_stack.knative.catalog import settings_tables
from knative_stack.knative.settings.model import Setting
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.paths import Item, get, put, put_all
from knative_stack.kube.quantity import canonical, is_quantity, value_of

NUMBERS = ["0", "1", "9", "10", "1024", "9" * 30, "9" * 400, ".", "-", "+", "e", "E", "e99", "_", "٣", "²"]
# Python refuses to read an integer of this many digits.
HUGE = "9" * 5000
ODD = [" ", "\n", "\t", "\\", "\x00", "é", "\xa0"]
REQUIRED = {"cluster": {"context": "a"}, "version": "v1.22.0"}


def texts(*pieces):
    return st.lists(st.sampled_from([*pieces, *NUMBERS, *ODD]), max_size=9).map("".join)


def assert_clear(message):
    """Python's own sentences, such as that of an integer with too many digits, mean nothing to a user."""
    assert message
    assert not any(words in message for words in ("sys.", "literal", "Fraction", "NoneType", "index out"))


RULE_FIELDS = ["Key=", "Operator=", "Value=", "Values=", "Effect=", "Type=", "Weight=", "TolerationSeconds="]
RULES = texts(
    *RULE_FIELDS, HUGE, "a", "In", "Gt", "Exists", "Preferred", "NoExecute", ",", ",", "=", '"', "'", "“", "”"
)


@given(rule=RULES, start=st.sampled_from(["", "Key=a,", "Key=a,Operator=Gt,Values="]), field=st.booleans())
def test_a_rule_of_kn(rule, start, field):
    try:
        config = validate(REQUIRED | {"placement": {"tolerations" if field else "nodeAffinity": [start + rule]}})
    except ConfigError as error:
        assert_clear(str(error))
    else:
        assert validate(config.written()).placement == config.placement


@given(text=texts("m", "n", "k", "Ki", "Mi", "Ei", "E", "i", HUGE))
@settings(max_examples=500)
def test_a_quantity(text):
    if not is_quantity(text):
        with pytest.raises(ValueError, match="expected a quantity"):
            value_of(text)
        return
    spelt = canonical(text)
    assert canonical(spelt) == spelt
    # Kubernetes rounds up to a billionth.
    assert 0 <= value_of(spelt) - value_of(text) < value_of("1n")


@given(path=texts("gateway", "manifests", "a", "[", "]", '["', '"]', '"', "[0]", "[1]", f"[{HUGE}]"))
@settings(max_examples=300)
def test_a_path_in_the_projects_file(tmp_path_factory, path):
    file = YamlFile("Pulumi.yaml", [{"name": "knative-stack", "config": {f"knative-stack:{path}": "x"}}])
    written = read_written(Project(tmp_path_factory.getbasetemp(), file), None)
    assert bool(written.values) != bool(written.problems)
    for problem in written.problems:
        assert_clear(problem.message)


STEPS = st.sampled_from([("a",), ("b",), ("list", Item("name", "x")), ("list", Item("name", "y"))])
PATHS = st.lists(STEPS, min_size=1, max_size=3).map(lambda steps: sum(steps, ()))


@given(values=st.dictionaries(PATHS, st.sampled_from([None, "x"]), max_size=8))
def test_putting_many_fields_is_putting_each_and_leaves_the_original(values):
    def original():
        return {"a": {"v": "1"}, "list": [{"name": "y"}, {"name": "x", "list": [{"name": "x"}]}]}

    # A path ends in a single value, or is removed as a whole.
    values = {(*path, "v") if value else path: value for path, value in values.items()}
    one_by_one = given_object = original()
    for path, value in values.items():
        one_by_one = put(one_by_one, path, value)
        assert get(one_by_one, path) == value
    assert put_all(given_object, values) == one_by_one
    assert given_object == original()


ROWS = {row.form: (name, row) for name, rows in settings_tables().items() for row in rows if isinstance(row, Setting)}
TEMPLATE = ["{{", "}}", "{{-", "-}}", ".Name", "if ", "end", "/*", "*/", '"', "`", "'", "(", ")"]
DOCUMENT = ["{", "}", "[", "]", ":", ": ", ",", "&a ", "*a", "!!", "selector", "null", "[" * 100, "[" * 2000]
VALUE = ["s", "ms", "h", "m", "Mi", "0x", "p", "inf", "nan", "true", "enabled", "/", "://", "@", "%", HUGE]


@pytest.mark.parametrize(("name", "row"), ROWS.values(), ids=[row.key for _, row in ROWS.values()])
@given(text=texts() | texts(*TEMPLATE) | texts(*DOCUMENT) | texts(*VALUE))
@settings(max_examples=40)
def test_a_setting_of_each_form(name, row, text):
    key = row.key.replace("*", "example.com")
    data = Settings(name, {key: text} | ({row.only_with: "x"} if row.only_with else {}))
    if (fault := data.fault(key)) is not None:
        assert_clear(fault)
    data.broken_rules()


SYNTAX = ["- ", "? ", "<<: ", "---", "|", ">", '"', "'", "#", "%YAML 9.9", "0o7", "0x", HUGE]


@given(text=texts(*DOCUMENT, *SYNTAX), pulumi=st.booleans())
@settings(max_examples=500)
def test_yaml(text, pulumi):
    try:
        problems = parse_yaml(text.encode(), as_pulumi_reads if pulumi else as_kubectl_reads, "a.yaml").problems
    except ConfigError as error:
        problems = error.problems
    for problem in problems:
        assert problem.location.startswith("a.yaml")
        assert_clear(problem.message)
