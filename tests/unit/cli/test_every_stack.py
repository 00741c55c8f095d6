"""`--all`. tests/cluster/test_gate.py has `diff --all` on a cluster."""

import json

import pytest


@pytest.fixture(autouse=True)
def stacks(folder):
    text = (folder / "Pulumi.railiance01.yaml").read_text()
    (folder / "Pulumi.second.yaml").write_text(text)
    (folder / "Pulumi.broken.yaml").write_text(text.replace("knative-stack:version", "knative-stack:verison"))


def test_check_goes_on_after_a_stack_with_a_mistake(cli, folder):
    headings = [block.splitlines()[0].split(":")[0] for block in cli("check", "--all", expect=2).split("\n\n")]
    assert [heading.split(" v")[0] for heading in headings] == [
        "broken · not",
        "railiance01 · Knative",
        "second · Knative",
    ]
    (folder / "Pulumi.broken.yaml").unlink()
    assert "second · Knative" in cli("check", "--all")


def test_log_has_each_stack(cli):
    text = cli("log", "--all", "--offline", expect=2)
    assert "broken · not read\n" in text
    assert "second\n\nsecond has no change records." in text
    logs = json.loads(cli("log", "--all", "--offline", "--format", "json", expect=2))
    assert [(log["stack"], "error" in log) for log in logs] == [
        ("broken", True),
        ("railiance01", False),
        ("second", False),
    ]


@pytest.mark.parametrize("command", ["check", "log", "diff", "verify"])
def test_all_and_one_stack_do_not_go_together(cli, command):
    assert "Error: --all " in cli(command, "--all", "-s", "second", expect=2)
