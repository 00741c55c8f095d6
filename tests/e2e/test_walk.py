"""Every field is applied, listed, and then quiet. The judge is the API server's answer to a dry-run create.

WALK_FIELDS is the number of fields that are drawn, or `all`, and WALK_SEED draws others.
"""

import json
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.e2e import walk
from tests.e2e.observe import items
from tests.e2e.observe import name_of as label_of

WANTED = os.environ.get("WALK_FIELDS", "100")
PARTS = 3 if WANTED == "all" else 1
# Nothing has to run. With the controller unscheduled, a Knative Service is only stored.
WAITS_FOR_NOTHING = "from knative_stack.cluster import waits\nwaits.has_readiness = lambda _: False\n"
# What the cluster chooses, or names after the object.
CHOSEN = re.compile(r"\.clusterIPs?\b|controller-uid|job-name|^metadata\.(?!labels|annotations)|^status\b")
BOOKKEEPING = re.compile(r'^metadata\.\w+\["(knative-stack/|pulumi\.com/|deployment\.k|deprecated\.d|serving\.kn)')
NAMED_BY = {"containers": "name", "env": "name", "volumes": "name", "volumeMounts": "mountPath", "secrets": "name"}
NAMED_BY |= {"hostAliases": "ip", "imagePullSecrets": "name", "topologySpreadConstraints": "topologyKey"}


def flatten(value, path=""):
    """Each value by its path, as a report writes it. An empty mapping or list is no value."""
    field = path.rpartition(".")[2]
    if isinstance(value, dict):
        steps = {(f".{k}" if re.fullmatch(r"[\w-]+", k) else f'["{k}"]'): item for k, item in value.items()}
    elif isinstance(value, list) and field in NAMED_BY:
        steps = {f"[{item.get(NAMED_BY[field])}]": item for item in value}
    elif isinstance(value, list) and field == "ports" and all("containerPort" in p or "port" in p for p in value):
        steps = {f"[{item.get('containerPort', item.get('port'))}]": item for item in value}
    elif value in ([], None):
        return {}
    else:
        return {path.removeprefix(".").removeprefix("spec.template.spec."): json.dumps(value, sort_keys=True)}
    return {leaf: item for step, part in steps.items() for leaf, item in flatten(part, path + step).items()}


def values(obj):
    return {path: text for path, text in flatten(obj).items() if not (CHOSEN.search(path) or BOOKKEEPING.match(path))}


def read(project):
    """The walked objects by their names, which are unique."""
    kinds = ",".join(f"{kind}.{version.rpartition('/')[0]}".rstrip(".") for version, kind in walk.BASES)
    found = items(project, kinds, "-A", "-l", "knative-stack/stack")
    return {obj["metadata"]["name"]: obj for obj in found if obj["metadata"]["name"].startswith("field-")}


def name_of(label):
    return label.rpartition("/")[2]


@pytest.fixture(scope="module")
def config(project, release):
    project.kubectl("create", "namespace", walk.NAMESPACE)
    project.kubectl("create", "serviceaccount", "a", "-n", walk.NAMESPACE)
    project.kubectl("create", "-f", "-", stdin=json.dumps(walk.GADGETS))
    program = project.folder / "__main__.py"
    program.write_text(WAITS_FOR_NOTHING + program.read_text())
    example = next(obj for ref, obj in release.objects.items() if ref.name == "config-features")["data"]["_example"]
    flags = {flag: "enabled" for flag in yaml.safe_load(example) if flag.startswith("kubernetes.")}
    config = {"configMaps": {"config-features": flags}, "workloads": {"controller": {"nodeSelector": {"no": "node"}}}}
    project.configure(config, services={"default/first": {"image": "dev.local/first"}})
    project.up()
    return config


def apply(project, config, wanted, last):
    """Returns what was declared, the names of those that the gate refused and that stay as `last`, and the report."""
    refused = set()
    removals = {
        label_of(obj): "delete" for obj in read(project).values() if re.match("Persistent|Stateful", obj["kind"])
    }
    project.configure(config, manifests=["walk.yaml"], removals=removals)
    while True:
        declared = {name: last[name] if name in refused else obj for name, obj in wanted.items()}
        (project.folder / "walk.yaml").write_text("\n---\n".join(map(json.dumps, declared.values())))
        done = diff = project.run("knative-stack", "diff", "--format", "json", expect=None)
        if diff.returncode < 2:
            done = project.run("pulumi", "up", "--yes", "--skip-preview", expect=None)
            if not done.returncode:
                return declared, refused, json.loads(diff.stdout)
        said = done.stdout.rpartition("Diagnostics:")[2]
        refusals = re.findall(r'Refused: .*|"refused",\s+"message".*', said) if "efused" in said else []
        blamed = set(re.findall(r"field-\d+", str(refusals or said * (done is diff)))) - refused
        problems = [
            line
            for line in said.splitlines()
            if not re.search(r" → |   changed|written again|was not written|Note:", line)
        ]
        assert blamed, "\n".join(problems[:40] + problems[-60:])
        refused |= blamed


def faults(client, declared, before, after, entry, warnings):
    """How the object is not what a new one would be, and each value that changed and that the report does not list."""
    new, now = values(walk.as_created(client, declared) or {}), values(after)
    for path in new.keys() | now.keys() if new else ():
        is_allocated = path.endswith("odePort") and flatten(declared).get(path, "0") == "0"
        was_said_to_stay = f"{after['metadata']['name']} keeps its" in warnings
        if new.get(path) != now.get(path) and not is_allocated and not was_said_to_stay:
            yield f"{path} is {now.get(path)}, and would be {new.get(path)} in a new object"
    if before and before["metadata"]["uid"] != after["metadata"]["uid"]:
        yield from ["it was replaced, unlisted"] * (entry.get("action") != "replaced")
    elif before:
        listed = [field["path"] for field in entry.get("fields", []) + entry.get("leftToCluster", [])]
        for path, old in values(before).items():
            if old != now.get(path) and not any(re.match(rf"{re.escape(outer)}($|[.\[])", path) for outer in listed):
                yield f"{path} went from {old} to {now.get(path)}, unlisted"


@pytest.mark.parametrize("part", range(PARTS))
def test_each_field_is_applied_and_listed_and_then_quiet(project, config, part, record_property):
    client = project.sandbox.client()
    fields = list(enumerate(walk.fields_of(client)))
    random.Random(int(os.environ.get("WALK_SEED", "0"))).shuffle(fields)
    only = os.environ.get("WALK_ONLY", "")  # A pattern, such as Job:.*affinity
    drawn = {f"field-{number}": f for number, f in fields[part::PARTS] if re.search(only, str(f))}
    drawn = dict(list(drawn.items())[: None if WANTED == "all" else int(WANTED)])
    with ThreadPoolExecutor(4) as pool:
        told = pool.map(lambda name: walk.story_of(client, drawn[name], name), drawn)
        stories = {name: story for name, story in zip(drawn, told, strict=True) if story}
    assert len(stories) > len(drawn) / 4

    def named(text):
        return re.sub(r"field-\d+", lambda name: f"{name[0]} ({drawn.get(name[0], 'of an earlier part')})", text)

    found, refusals, last, before = [], set(), {}, {}
    for step in range(4):
        try:
            last, refused, report = apply(project, config, {name: told[step] for name, told in stories.items()}, last)
        except AssertionError as error:
            pytest.fail(named("\n".join([*found, f"step {step}: {error}"])))
        after = read(project)
        entries = {name_of(entry["object"]): entry for entry in report["change"]["objects"]}
        warnings = str(report["findings"])
        for name, declared in last.items():
            wrong = faults(client, declared, before.get(name), after[name], entries.get(name, {}), warnings)
            found += [f"step {step}, {drawn[name]}: {fault}" for fault in wrong]
        for entry in project.report()["change"]["objects"]:
            found.append(f"step {step}, {entry['object']}: is not quiet: {entry}")
        if step in (1, 2) and not found:
            project.pulumi("preview", "--expect-no-changes")
        refusals |= refused
        before = after
    record_property("walked", f"{len(stories)} of {len(drawn)}; refused: {named(str(refusals))}")
    assert not found, named("\n".join(found))
    assert len(refusals) < len(stories) / 10
    project.pulumi("preview", "--expect-no-changes")
