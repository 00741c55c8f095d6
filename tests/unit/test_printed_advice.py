"""A message that stops `up` and prints config or a command must have a test that calls `follow_advice` on it."""

import ast

import pytest

from harness import ROOT
from tests.unit.printed_advice import messages

# The advice after these leads is not what gets a stopped `up` going.
NOT_FOR_A_STOPPED_UP = {
    "To look for it:": "Only `log` prints it.",
    "delete the Job:": "Only `verify` prints it.",
    "To list every difference, run:": "Only `check` prints it.",
    "has no stack yet. Add one:": "Only the commands print it. tests/unit/cli/test_init.py follows it.",
    "resources…, such as:": "It is part of a warning. tests/cluster/test_quotas.py follows the advice on quotas.",
    "which restarts their pods:": "Likewise.",
    "annotate its spec.template:": "Likewise.",
    "To find a newer version:": "It is part of a note.",
    "To see each object of a group:": "The command only shows more.",
    "To see all:": "Likewise.",
    "until it is Ready.\n  To see why:": "Likewise.",
}
# These sentences refer to a command, and do not ask the user to run it in order to go on.
MENTIONS = (
    "`knative-stack diff --save FILE` writes one",
    "`knative-stack releases list` has the exact versions",
    "`knative-stack check` would refuse",
    "`knative-stack check` prints",
    "`knative-stack capture` prints",
    "To see everything, run",
    "Use `knative-stack diff`, or grant",
    "get credentials with `pulumi env run`",
    "until `kubectl kustomize` builds it",
    "that you would give to `kubectl apply -k`",
    "`pulumi stack export` failed",
)


@pytest.fixture(scope="module")
def printed():
    return messages()


def followed_leads():
    trees = [ast.parse(path.read_text()) for path in (ROOT / "tests" / "e2e").glob("test_*.py")]
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return {lead.value for call in calls if ast.unparse(call.func) == "follow_advice" for lead in call.args[2:]}


def test_printed_advice_comes_after_a_colon(printed):
    assert [each for each in printed if not each.has_lead and not any(text in each.before for text in MENTIONS)] == []


def test_each_piece_of_advice_is_followed_by_a_test(printed):
    known = (*followed_leads(), *NOT_FOR_A_STOPPED_UP)
    assert [each for each in printed if each.has_lead and not each.before.endswith(known)] == []


def test_a_lead_stands_for_one_message_only(printed):
    for lead in (*followed_leads(), *NOT_FOR_A_STOPPED_UP):
        assert len([each for each in printed if each.before.endswith(lead)]) == 1, lead
