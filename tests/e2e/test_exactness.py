"""The report against an independent reading of the cluster, before and after a real `up`.

Each round starts from whatever the one before it left, so a failing seed is best run with the seeds before it.
"""

import contextlib
import os
import random
import re

import pytest
import yaml

from harness import story
from tests.e2e import draws
from tests.e2e.observe import KINDS, everything, items, one, pods, until

SEEDS = range(int(os.environ.get("EXACTNESS_FROM", "0")), int(os.environ.get("EXACTNESS_ROUNDS", "5")))
# Bookkeeping, and what the API server and the controllers write.
NOT_A_FIELD = re.compile(
    r'^metadata\.(generation|\w+\["(knative-stack/|pulumi\.com/|kubectl\.kubernetes\.io/last|deployment\.k|serving\.knative\.dev/last))'
    r"|^spec\.(allocateLoadBalancerNodePorts|externalTrafficPolicy)$"
)


def flatten(value, path=""):
    if isinstance(value, dict):
        steps = {(f".{k}" if re.fullmatch(r"[\w-]+", k) else f'["{k}"]'): item for k, item in value.items()}
    elif isinstance(value, list) and path.endswith(("containers", "env", "ports")):
        steps = {f"[{item.get('containerPort') or item.get('port') or item['name']}]": item for item in value}
    else:
        return {path.removeprefix(".").removeprefix("spec.template.spec."): value}
    return {leaf: item for step, part in steps.items() for leaf, item in flatten(part, path + step).items()}


def read(project):
    """The stack's objects, and those that it will adopt, by name. Controllers make many more."""
    story.wait_for_rollouts(project)
    found = {}
    for name, obj in everything(project, f"{KINDS},ksvc,{draws.EXTRA_KINDS}").items():
        is_ours = "knative-stack/stack" in obj["metadata"].get("labels", {}) or name.endswith("/extra")
        is_a_copy = obj["apiVersion"] == "v1" and name.startswith("Service/default/")
        if is_ours and not is_a_copy and "/knative-stack-" not in name:
            found[name] = flatten(obj)
    return found


def pod_sets(project):
    """The names of each Deployment's pods."""
    found = {}
    for name in pods(project):
        if not name.startswith("Pod/extra/"):
            found.setdefault(name.rsplit("-", 2)[0].replace("Pod/", "Deployment/"), set()).add(name)
    return found


def revisions(project):
    """The Service of each revision."""
    return {
        r["metadata"]["name"]: r["metadata"]["labels"]["serving.knative.dev/service"] for r in items(project, "rev")
    }


def delete_old_revisions(project):
    """No autoscaler runs here, so their pods would stay."""
    newest = {service["status"]["latestCreatedRevisionName"] for service in items(project, "ksvc")}
    if old := revisions(project).keys() - newest:
        project.kubectl("delete", "revisions", *old)


@pytest.fixture(scope="module")
def extras(project):
    """The extra manifests as last applied, on a hand-made install that the stack has adopted."""
    story.install_by_hand(project)
    project.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(draws.GROUNDWORK))
    steady = "  services: {default/steady: {image: dev.local/steady}}\n"
    project.write(project.cli("capture", "--context", "sandbox") + steady)
    project.up()
    return {}


def configure_as_advised(project, config):
    """Gives up the hand edits that the gate would not lose, and keeps on the flags that it asks for."""
    config["removals"] = {"PersistentVolumeClaim/extra/extra": "delete"}
    project.configure(config)
    report = project.report()
    refusals = "\n".join(f["message"] for f in report["findings"] if f["level"] == "refused")
    advice = re.findall(r"To discard it: knative-stack:discard: (.*)", refusals)
    given_up = [entry for line in advice for entry in yaml.safe_load(line)]
    kept_on = re.findall(r"Keep it on for this one `up`: .*\{([\w.-]+): enabled", refusals)
    for flag in kept_on:
        config["configMaps"].setdefault("config-features", {})[flag] = "enabled"
    project.configure(config, discard=given_up)
    return project.report() if given_up or kept_on else report


def assert_fields_are_as_listed(name, old, new, entry, *, autoscaled):
    differing = {p for p in old | new if repr(old.get(p)) != repr(new.get(p)) and not NOT_A_FIELD.search(p)}
    differing -= {path for path in differing if path.endswith("nodePort") and path not in old}  # Allocated.
    if autoscaled:
        differing.discard("spec.replicas")
    differing -= {field["path"] for field in entry.get("leftToCluster", [])}
    fields = {f["path"]: f for f in entry.get("fields", []) if not f["path"].endswith("(order)")}
    covered = {
        path: [leaf for leaf in differing if leaf == path or leaf.startswith((f"{path}.", f"{path}["))]
        for path in fields
    }
    # A new object also has a new address, UID and so on.
    if entry.get("action") != "replaced":
        assert differing == {leaf for leaves in covered.values() for leaf in leaves}, name
    assert all(covered.values()), name
    for path, field in fields.items():
        if field["new"] not in (None, "(secret)") and path in new and not path.endswith("limits"):
            assert new[path] == field["new"], name


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fields_that_change_are_those_that_the_report_listed(project, extras, seed):
    rng = random.Random(seed)
    delete_old_revisions(project)
    for _ in range(rng.randint(2, 5)):
        draws.edit_by_hand(project, rng)
    if rng.random() < 0.5:
        draws.recreate_by_hand(project, rng, extras)
    drawn = draws.random_extras(rng, extras)
    (project.folder / "extras.yaml").write_text(yaml.safe_dump_all(drawn.values()))
    before = read(project)
    report = configure_as_advised(project, draws.random_config(rng))
    running, old_revisions = pod_sets(project), revisions(project)
    steady = one(project, "ksvc/steady")["status"]["latestCreatedRevisionName"]
    listed = {entry["object"]: entry for entry in report["change"]["objects"]}
    project.up()
    extras.clear()
    extras.update(drawn)
    after = read(project)

    def having(action):
        return {name for name, entry in listed.items() if entry["action"] == action}

    kept = before.keys() & after.keys()
    assert after.keys() - before.keys() == having("created")
    assert before.keys() - after.keys() == having("deleted")
    assert {name for name in kept if before[name]["metadata.uid"] != after[name]["metadata.uid"]} == having("replaced")
    for name in kept:
        autoscaled = f"HorizontalPodAutoscaler/{name.partition('/')[2]}" in after
        assert_fields_are_as_listed(name, before[name], after[name], listed.get(name, {}), autoscaled=autoscaled)

    said = "\n".join(f["message"] for f in report["findings"])
    by_defaults = re.findall(r"default/(\w+)", "".join(re.findall("new defaults make a new revision of.*", said)))
    for service in by_defaults:
        project.kubectl("annotate", "ksvc", service, "--overwrite", "--field-manager=someone", f"look={seed}")
    by_change = [
        name.rpartition("/")[2]
        for name, entry in listed.items()
        if name.startswith("Service/default/")
        and any(not field["path"].startswith("metadata.") for field in entry["fields"])
    ]

    def revised():
        return sorted(service for name, service in revisions(project).items() if name not in old_revisions)

    with contextlib.suppress(AssertionError):  # The comparison below says more.
        until(lambda: len(revised()) >= len(by_defaults + by_change), 60)
    project.kubectl("wait", "ksvc", "--all", "--for=condition=Ready", "--timeout=60s")
    assert revised() == sorted(by_defaults + by_change), (said, listed.get("Service/default/app"))

    announced = {name for name, entry in listed.items() if entry["restarts"] is not None}
    if "when Knative next reconciles its revision" in said:
        project.kubectl("annotate", "revision", steady, "--overwrite", f"look={seed}")
    steady = f"Deployment/default/{steady}-deployment"
    if "restarts the pods of every Knative Service" in said:
        until(lambda: not pod_sets(project)[steady] & running[steady])
        announced.add(steady)
    now = pod_sets(project)
    watched = [name for name in running if name == steady or not name.startswith("Deployment/default/")]
    if steady not in announced and re.search("new defaults can restart the pods of.*default/steady", said):
        watched.remove(steady)  # Whether it does depends on the revision, and when on the controller.
    assert {name for name in watched if not running[name] & now[name]} == announced
    assert project.report()["change"]["objects"] == []
