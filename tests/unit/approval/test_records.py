"""What `approve` writes, `up` reads."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from knative_stack.approval.records import Record
from knative_stack.changes.summary import Approvers, Change, FieldChange, ObjectSummary
from knative_stack.errors import StackError
from knative_stack.kube.objects import canonical_json

# What some YAML reader or other takes for a number, a date, a merge or the end of a line.
TRAPS = [
    "<<",
    "=",
    "~",
    "on",
    "1e3",
    "0o7",
    "1_0",
    "1:30",
    "2026-01-02",
    ".nan",
    "!x",
    "*a",
    "",
    " ",
    "\n",
    "\r\n",
    "\t",
]
TRAPS += ["\x85", "\xa0", "\u2028", "\u2029", "\ufeff", "\x00", "😀", "---", "#", "k" * 2000]
TEXTS = st.text() | st.lists(st.sampled_from(TRAPS), max_size=4).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(TEXTS, values, max_size=3),
    max_leaves=8,
)


def record_of(*pairs, notes=()):
    fields = [FieldChange(path=f"data.k{number}", old=old, new=new) for number, (old, new) in enumerate(pairs)]
    change = Change(
        stack="prod",
        cluster="uid",
        follows=None,
        desired="abc",
        version="v1.22.0",
        installed=None,
        approvers=Approvers(),
        objects=[ObjectSummary(object="ConfigMap/n/c", action="changed", fields=fields)],
        unchanged=0,
    )
    return Record.of(change, list(notes))


def assert_read_back(record, path):
    record.write(path)
    assert canonical_json(Record.read(path).content) == canonical_json(record.content)
    assert Record.read(path).change.id == record.change.id


@given(VALUES, VALUES, TEXTS)
@example(0.1234567, 1.0, "")
@example(1e-7, 10**20, "")
def test_any_value_is_read_back_as_it_was_written(tmp_path, old, new, note):
    assert_read_back(record_of((old, new), notes=[note]), tmp_path / "record.yaml")


def test_three_large_config_maps_are_read_back(tmp_path):
    assert_read_back(record_of(*[("old line\n" * 100_000, "new line\n" * 100_000)] * 3), tmp_path / "record.yaml")


def test_what_could_not_be_read_back_is_not_written(tmp_path):
    deep = []
    for _ in range(160):
        deep = [deep]
    with pytest.raises(StackError, match="cannot be recorded: it is nested deeper"):
        record_of((None, deep)).write(tmp_path / "record.yaml")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"format: 1\nformat: 1", "repeats a key"),
        (b"a: &a [1]\nb: *a", "uses the alias"),
        (b"[" * 100_000, "nested deeper|nesting depth"),
        (b"format: 2026-01-02", "JSON cannot represent"),
        (b"format: !!bool maybe", "JSON cannot represent"),
        (b"format: !!python/name:os.getcwd", "line 1 is not YAML"),
        (b"a: 1\n---\nb: 2", "line 2 is not YAML"),
        (b"\xff\x00", "not UTF-8"),
        (b"", "not a change record"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_approve_did_not_write_gets_a_plain_error(tmp_path, text, message):
    (tmp_path / "record.yaml").write_bytes(text)
    with pytest.raises(StackError, match=message):
        Record.read(tmp_path / "record.yaml")
