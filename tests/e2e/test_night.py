"""A bad night, with the manual's own commands and approval always on. Each test depends on all those before it."""

import json
import textwrap

import pytest
import yaml

from harness import ROOT
from tests.e2e.observe import one, pods
from tests.manual import blocks

IMAGE = "dev.local/shop"
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in (ROOT / "examples/github-actions").iterdir()}
APPS = f"""
apiVersion: v1
kind: Namespace
metadata: {{name: shop}}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {{name: web, namespace: shop}}
spec:
  template:
    spec:
      containers:
        - image: {IMAGE}:v1
          envFrom: [{{secretRef: {{name: db}}}}]
"""
PASSWORD = ("config", "set", "--secret", "--path", 'knative-stack:secrets["shop/db"].password')
# Nobody is there to answer a question, and Pulumi's own preview would only take time.
UNATTENDED = """
knative-stack() { command knative-stack "$@" <<< y; }
pulumi() { if [ "$1" = up ]; then command pulumi up --yes --skip-preview; else command pulumi "$@"; fi; }
"""


def shell(project, script, **variables):
    given = [f"{name}={value}" for name, value in variables.items()]
    done = project.run("env", *given, "bash", "-euo", "pipefail", "-c", UNATTENDED + script.replace("~/.ssh/", ""))
    return done.stdout + done.stderr


def follow(project, page, words, **variables):
    """Run the page's one block of commands that has these words."""
    (script,) = (block for block in blocks(page, "console") if words in block)
    return shell(project, script, **variables)


def run_steps(project, workflow, job, *names, **variables):
    steps = {step.get("name"): step for step in WORKFLOWS[workflow]["jobs"][job]["steps"]}
    variables |= {"STACK": project.stack, "RUNNER_TEMP": project.folder.parent, "GITHUB_ACTOR": "ci"}
    return "".join(shell(project, steps[name]["run"], GITHUB_RUN_ID=7, **variables) for name in names)


def image(project):
    return one(project, "ksvc/web", "-n", "shop")["spec"]["template"]["spec"]["containers"][0]["image"]


@pytest.fixture(scope="module")
def team(project):
    """The founder has installed the stack, with the manual's delegates, and gone to bed."""
    approval = yaml.safe_load(blocks("approval", "yaml")[0])["knative-stack:approval"]
    approval["approvers"]["founder"] = project.new_key("founder")
    for name, delegate in approval["delegates"].items():
        delegate["key"] = project.new_key(name)
    (project.folder / "apps.yaml").write_text(APPS)
    project.configure(approval=approval, manifests=["apps.yaml"], gateway={"serviceType": "ClusterIP"})
    project.pulumi(*PASSWORD, "first")
    project.cli("approve", "--key", "founder", "--reason", "Install", "--yes")
    project.up()
    script = """
        git init --initial-branch=main . && git init --bare ../origin && git remote add origin ../origin
        git config user.name founder && git config user.email founder@example.com
        git add apps.yaml changes Pulumi*.yaml && git commit -m Install && git push --set-upstream origin main
    """
    shell(project, textwrap.dedent(script))
    return project


def test_ci_ships_a_bad_image_and_on_call_rolls_it_back(team):
    steps = ("Change the image", "Sign", "Commit the files and the record")
    key = (team.folder / "ci").read_text()
    run_steps(team, "ship-image", "ship", *steps, REPOSITORY=IMAGE, IMAGE=f"{IMAGE}:bad", DELEGATE_KEY=key)
    assert "Approved by ci" in team.up()
    assert image(team) == f"{IMAGE}:bad"
    assert "Approved by oncall, a delegate." in follow(team, "approval", "git revert", COMMIT="HEAD")
    assert image(team) == f"{IMAGE}:v1"


def test_a_hand_edit_costs_one_change(team):
    team.kubectl("annotate", "ksvc/web", "-n", "shop", "debug=true")
    assert "Approved by oncall" in follow(team, "approval", "discard[0]", OBJECT="Service/shop/web")
    assert "debug" not in one(team, "ksvc/web", "-n", "shop")["metadata"]["annotations"]
    team.cli("verify", "--wait", "60")


def test_on_call_rebuilds_the_lost_cluster_and_the_founder_countersigns(team):
    team.sandbox.down()
    team.sandbox.up(knative=True)
    assert "Approved by oncall, a delegate, as an emergency." in follow(team, "recovery", "The cluster is lost")
    assert image(team) == f"{IMAGE}:v1"
    assert "No approver has countersigned it" in team.cli("verify", expect=1)
    assert "Countersigned by founder" in team.cli("approve", "--key", "founder", "--reason", "Agreed", "--yes")
    team.cli("verify", "--wait", "60")


def test_the_log_is_complete(team):
    history = json.loads(team.cli("log", "--format", "json"))
    signers = ["founder", "ci", "oncall", "oncall", "oncall"]
    assert [(each["signer"], each["outcome"]) for each in history["changes"]] == [(s, "completed") for s in signers]
    assert history["gaps"] == []
    text = team.cli("log")
    assert f"New cluster: {team.sandbox.uid()}" in text
    assert "could not be read from its cluster" not in text, "Pulumi's state told it."


def test_a_pull_request_rotates_a_secret_that_its_job_cannot_read(team):
    team.kubectl("apply", "-f", ROOT / "docs" / "read-only-role.yaml")
    reader = json.loads(team.sandbox.kubeconfig.read_text())
    reader["users"][0]["user"]["token"] = team.kubectl("create", "token", "knative-stack-reader").strip()
    team.pulumi(*PASSWORD, "second")
    run_steps(team, "knative", "report", "Compare with the cluster", KUBECONFIG_TEXT=json.dumps(reader))
    assert "Drift in Secret/shop/db was not checked" in (team.folder / "report.md").read_text()
    team.cli("approve", "--record", "change.yaml", "--key", "founder", "--yes")
    assert "Approved by founder" in team.up()


def test_a_renamed_stack_orphans_its_objects_and_adopts_them_again(team, monkeypatch):
    def running():
        return pods(team, "-l", "!serving.knative.dev/service").keys(), one(team, "ksvc/web", "-n", "shop")["metadata"][
            "uid"
        ]

    before = running()
    monkeypatch.delitem(team.env, "PULUMI_STACK")
    shell(team, f"pulumi stack select {team.stack} && pulumi stack rename renamed")
    assert f"pulumi stack rename {team.stack}" in team.cli("diff", expect=2)
    output = follow(team, "recovery", "stack rename", OLD=team.stack, NEW="renamed", KEY="founder")
    assert output.count("Approved by founder") == 2
    assert one(team, "ksvc/web", "-n", "shop")["metadata"]["labels"]["knative-stack/stack"] == "renamed"
    assert running() == before
    assert json.loads(team.cli("log", "--format", "json"))["gaps"] == []
