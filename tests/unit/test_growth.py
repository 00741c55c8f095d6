"""Ten times the input costs about ten times as much, whatever its shape. Work is counted, and never timed."""

import json
import sys
import tracemalloc

import pytest
import yaml

from harness import ROOT
from knative_stack.config.yamlfile import read_yaml
from knative_stack.errors import ConfigError
from knative_stack.kube.paths import put

SOURCE_FOLDERS = tuple(str(ROOT / name) for name in ("knative_stack", "transforms"))
KNATIVE = "serving.knative.dev/v1"


def keys(n, value="dg=="):
    return {f"k{i}": value for i in range(n)}


def named(n, **fields):
    return [{"name": f"n{i}", **fields} for i in range(n)]


def thing(kind, api="v1", metadata=(), **body):
    metadata = {"name": "a", "namespace": "default", **dict(metadata)}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}


def deployment(name="a", **pod):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": named(1, image="a")} | pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return thing("Deployment", "apps/v1", {"name": name}, spec=spec)


def with_budget(name):
    budget = {"selector": {"matchLabels": {"app": name}}, "minAvailable": 1}
    yield put(deployment(name), ("spec", "replicas"), 2)
    yield thing("PodDisruptionBudget", "policy/v1", {"name": name}, spec=budget)


def service(name="a", **pod):
    template = {"spec": {"containers": [{"image": "a"}]} | pod}
    return thing("Service", KNATIVE, {"name": name}, spec={"template": template})


def patch(target, **fields):
    return {"patches": [{"target": target, "patch": fields}]}


def controller(**pod):
    return patch("Deployment/knative-serving/controller", spec={"template": {"spec": pod}})


LIMITED = {"image": "a", "resources": {"requests": {"cpu": "1"}}}
# For each shape, the objects of a manifest or the keys of a config, at a size.
SHAPES = {
    "a Secret's keys": lambda n: [thing("Secret", data=keys(n), stringData=keys(n))],
    "a ConfigMap's keys": lambda n: [thing("ConfigMap", data=keys(n), binaryData={f"b{k}": "" for k in keys(n)})],
    "annotations": lambda n: [thing("ConfigMap", metadata={"annotations": keys(n), "labels": keys(n, "v")})],
    "objects": lambda n: [thing("ConfigMap", metadata={"name": f"n{i}"}) for i in range(n)],
    "Deployments": lambda n: [deployment(f"n{i}") for i in range(n // 4)],
    "Deployments with budgets": lambda n: [obj for i in range(n // 4) for obj in with_budget(f"n{i}")],
    "Knative Services": lambda n: [service(f"n{i}") for i in range(n // 4)],
    "containers": lambda n: [deployment(containers=named(n, **LIMITED))],
    "a Service's containers": lambda n: [service(containers=[LIMITED] * n)],
    "variables": lambda n: [service(containers=[{"image": "a", "env": named(n, value="v")}])],
    "volumes": lambda n: [
        deployment(
            volumes=named(n, emptyDir={}),
            containers=named(1, image="a", volumeMounts=[{"name": f"n{i}", "mountPath": f"/{i}"} for i in range(n)]),
        )
    ],
    "ports": lambda n: [thing("Service", spec={"ports": [{"name": f"n{i}", "port": i + 1} for i in range(n)]})],
    "a custom resource's fields": lambda n: [thing("Thing", "example.com/v1", **keys(n))],
    "entries of services": lambda n: {"services": {f"default/n{i}": {"image": "a"} for i in range(n // 4)}},
    "an entry's variables": lambda n: {"services": {"default/a": {"image": "a", "env": keys(n)}}},
    "keys of configMaps": lambda n: {"configMaps": {"config-domain": {f"n{i}.example.com": "" for i in range(n)}}},
    "a patch's keys": lambda n: patch("ConfigMap/knative-serving/config-gc", metadata={"annotations": keys(n)}),
    "a patch's items": lambda n: controller(containers=[{"name": "controller", "env": named(n, value="v")}]),
    "a workload's variables": lambda n: {"workloads": {"controller": {"env": keys(n)}}},
    "mistakes in keys": lambda n: keys(n, 2**60),
    "mistakes in services": lambda n: {"services": {f"default/n{i}": {"image": 2**60, "port": "x"} for i in range(n)}},
    "patches": lambda n: {
        "patches": [
            patch("ConfigMap/knative-serving/config-gc", metadata={"labels": {key: "v"}})["patches"][0]
            for key in keys(n)
        ]
    },
}


def declare(folder, version, shape):
    config = {"cluster": {"context": "test"}, "version": version}
    if isinstance(shape, list):
        (folder / "a.yaml").write_text("\n---\n".join(map(json.dumps, shape)))
    config |= {"manifests": ["a.yaml"]} if isinstance(shape, list) else shape
    text = yaml.dump({"config": {f"knative-stack:{key}": value for key, value in config.items()}}, Dumper=yaml.CDumper)
    (folder / "Pulumi.railiance01.yaml").write_text(text)


def lines_run(function):
    """How many lines of the product's own source the function runs."""
    count = 0

    def on_line(_frame, _event, _argument):
        nonlocal count
        count += 1
        return on_line

    earlier = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename.startswith(SOURCE_FOLDERS) else None)
    try:
        function()
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize("shape", SHAPES)
def test_the_work_of_check_grows_in_step_with_its_input(folder, source, cli, shape):
    def work(size):
        declare(folder, source.version, SHAPES[shape](size))
        return lines_run(lambda: cli("check", expect=2 if shape.startswith("mistakes") else 0))

    work(4)  # Fills the caches.
    base, small, large = work(4), work(44), work(404)
    assert small > base
    assert large - base < 12 * (small - base)


LONG = "x" * 1000
# Small files that stand for much, or that would take long to find fault with.
TOO_LARGE = {
    "long keys behind aliases": f"a: &a {json.dumps({LONG + key: 1 for key in keys(20)})}\nb: [{'*a, ' * 4000}]",
    "one huge key": f"? {LONG * 100}\n: 1",
    "long text behind aliases": f"a: &a {LONG * 100}\nb: [{'*a, ' * 1000}]",
    "many lines behind aliases": 'a: &a "' + "x\\n" * 10_000 + '"\nb: [' + "*a, " * 500 + "]",
    "merges behind aliases": f"a: &a {json.dumps(keys(1000))}\nb: {{{'<<: *a, ' * 500}}}",
    "aliases of aliases": "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
}


@pytest.mark.parametrize("shape", TOO_LARGE)
def test_what_is_past_a_limit_is_refused_in_little_memory(folder, source, cli, shape):
    declare(folder, source.version, [])
    (folder / "a.yaml").write_text("apiVersion: a.test/v1\nkind: A\nmetadata: {name: a}\n" + TOO_LARGE[shape])
    assert "than the limit of" in cli("render", expect=2)
    tracemalloc.start()
    try:
        with pytest.raises(ConfigError):
            read_yaml(folder / "a.yaml")
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_message_does_not_grow_with_the_number_of_mistakes(folder, source, cli):
    declare(folder, source.version, [])
    (folder / "a.yaml").write_text(f"{LONG}: [{'0x1, ' * 1000}]")
    lines = cli("check", expect=2).splitlines()
    assert (len(lines), lines[-1]) == (101, "And 901 more mistakes.")
