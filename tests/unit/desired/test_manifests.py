"""Files under `manifests`: exports, Secrets, folders and globs, and Knative Services."""

import base64
import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knative_stack.config.manifests import ManifestEntry
from knative_stack.desired.manifests import read_manifests
from knative_stack.errors import Problem
from knative_stack.kube.paths import POD_SPEC, get, leaves, put

SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: db, namespace: default}\n"
SERVED = {"uid": "1", "resourceVersion": "7", "creationTimestamp": "2026-01-01T00:00:00Z", "generation": 3}


def config_map(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}}


def service(*containers, **spec):
    template = {"spec": {"containers": list(containers) or [{"image": "dev.local/web"}]}}
    head = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "web"}}
    return head | {"spec": {"template": template, **spec}}


def write(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def named(*entries):
    return list(map(ManifestEntry.model_validate, entries))


def read(folder, content, **defaults):
    """The objects of one file, and its problems as text."""
    write(folder, "a.yaml", content)
    items = list(read_manifests(named("a.yaml"), folder, defaults))
    problems = "\n".join(str(item) for item in items if isinstance(item, Problem))
    return [item[1] for item in items if not isinstance(item, Problem)], problems


def test_an_exported_secret_keeps_no_copy_of_its_values_and_none_of_our_marks(tmp_path):
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": '{"stringData":{"password":"hunter2"}}',
        "kapp.k14s.io/original": "hunter2",
        "knative-stack/declared": "0123",
        "pulumi.com/patchForce": "true",
        "team": "shop",
    }
    metadata = {"name": "db", "namespace": "default"}
    plain = {"apiVersion": "v1", "kind": "Secret", "data": {"password": "aHVudGVyMg=="}}
    export = plain | {
        "metadata": metadata | SERVED | {"annotations": annotations, "labels": {"knative-stack/stack": "a"}}
    }
    expected = plain | {"metadata": metadata | {"annotations": {"team": "shop"}}}
    assert read(tmp_path, {"apiVersion": "v1", "kind": "List", "items": [export]}) == ([expected], "")


def test_a_copy_is_dropped_also_from_an_export_that_was_tidied_by_hand(tmp_path):
    copy = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    assert read(tmp_path, put(config_map("a"), ("metadata", "annotations"), copy)) == ([config_map("a")], "")


def test_our_marks_are_refused_in_a_file_that_a_person_wrote(tmp_path):
    marked = put(config_map("a"), ("metadata", "annotations", "pulumi.com/skipAwait"), "true")
    assert "pulumi.com/skipAwait is set by the stack itself" in read(tmp_path, marked)[1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("stringData: {password: !hunter2 }", "Quote the value"),
        ("stringData:\n  password: &hunter2", "start with a symbol"),
        ("stringData:\n  password: *hunter2", "Quote"),
        ("stringData:\n  password: {hunter2}", "start with a symbol"),
        ("stringData:\n  password: {hunter2, hunter2}", "repeats a key"),
        ("stringData:\n  password: [hunter2]", "start with a symbol"),
        ("stringData:\n  password: hunter2\xa0x", "Quote the value"),
        ("stringData:\n  password: 0x2222", "Quote the value"),
        ("stringData:\n  password:hunter2", "must be a mapping"),
        ("stringData:\n  password hunter2: x", "a key of stringData"),
        ("stringData: [hunter2]", "must be a mapping"),
        ("stringData: []", "must be a mapping"),
        ("stringData: 0", "must be a mapping"),
        ('data: ""', "must be a mapping"),
        ("data: {password: hunter2}", "data.password is not base64"),
        ("data: {password: hunter2é}", "data.password is not base64"),
        ("strngData: {password: !hunter2 }", 'has no field "strngData"'),
    ],
)
def test_a_mistake_in_a_secret_is_located_and_its_value_is_not_quoted(tmp_path, body, message):
    _, problems = read(tmp_path, SECRET + body)
    assert message in problems
    assert problems.startswith("a.yaml:")
    assert "hunter2" not in problems
    assert "2222" not in problems


@pytest.mark.parametrize(("kind", "field"), [("Secret", "data"), ("ConfigMap", "binaryData")])
def test_base64_is_stored_on_one_line(tmp_path, kind, field):
    encoded = base64.b64encode(bytes(range(200))).decode()
    wrapped = textwrap.indent(textwrap.fill(encoded, 64), "    ")
    [obj], _ = read(tmp_path, SECRET.replace("Secret", kind) + f"{field}:\n  key: |\n{wrapped}\n")
    assert obj[field] == {"key": encoded}


@pytest.mark.parametrize(
    ("entries", "names"),
    [
        (["apps"], ["a", "b", "c"]),
        (["apps/*.yaml"], ["a"]),
        (["apps/**/*.json", "apps/"], ["c", "a", "b"]),
        (["apps/sh*"], ["b", "c"]),
        (["odd[1].yaml"], ["odd"]),
    ],
)
def test_folders_and_globs_give_each_file_once_in_the_order_of_their_names(tmp_path, entries, names):
    files = {"apps/a.yaml": "a", "apps/shop/b.yml": "b", "apps/shop/c.json": "c", "odd[1].yaml": "odd"}
    ignored = {"apps/.a.yaml": "x", "apps/.git/y.yaml": "y", "apps/README.md": "z"}
    for file, name in (files | ignored).items():
        write(tmp_path, file, config_map(name))
    write(tmp_path, "apps/off.yaml", "# Nothing for now.\n")
    assert [obj["metadata"]["name"] for _, obj, _ in read_manifests(named(*entries), tmp_path)] == names


@pytest.mark.parametrize("entry", ["empty", "ap*/*.yaml", "", "a**b/*.yaml", "a\0", "x" * 5000])
def test_an_entry_that_names_no_file_is_an_error(tmp_path, entry):
    (tmp_path / "empty").mkdir()
    [problem] = read_manifests(named(entry), tmp_path)
    assert isinstance(problem, Problem)


def test_an_object_in_two_files_names_both(tmp_path):
    write(tmp_path, "apps/a.yaml", config_map("a"))
    write(tmp_path, "apps/b.yaml", config_map("a"))
    _, problem = read_manifests(named("apps"), tmp_path)
    assert str(problem).startswith(
        "apps/b.yaml:1: ConfigMap/default/a comes from manifests[0] already, at apps/a.yaml:1"
    )


def test_a_service_is_the_same_object_under_services_and_as_kn_writes_it(folder, objects_of):
    entry = {
        "image": "dev.local/web",
        "env": {"EMPTY": "", "MODE": "live"},
        "requests": {"cpu": "500m"},
        "revision": "web-v2",
        "traffic": [{"revision": "web-v1", "percent": 100}, {"tag": "next"}],
        "nodeSelector": {"disk": "ssd"},
    }
    container = {
        "name": "",
        "image": "dev.local/web",
        "env": [{"name": "EMPTY", "value": ""}, {"name": "MODE", "value": "live"}],
        "resources": {"requests": {"cpu": 0.5}, "limits": {}},
    }
    manifest = service(container, traffic=[{"revisionName": "web-v1", "percent": 100}, {"tag": "next"}])
    manifest["spec"]["template"]["metadata"] = {"name": "web-v2", "creationTimestamp": None, "annotations": {}}
    manifest["spec"]["template"]["spec"]["nodeSelector"] = {"disk": "ssd"}
    write(folder, "web.yaml", manifest | {"status": {}})
    placement = {"nodeAffinity": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    from_file = objects_of(manifests=["web.yaml"], placement=placement)
    assert from_file == objects_of(services={"default/web": entry}, placement=placement)
    assert from_file["ConfigMap/knative-serving/config-features"]["data"]["kubernetes.podspec-affinity"] == "enabled"


@pytest.mark.parametrize(
    ("given_names", "template", "names"),
    [
        (["app"], "", ["app"]),
        ([""], "", ["user-container"]),
        (["", "user-container-0", ""], "", ["user-container-1", "user-container-0", "user-container-2"]),
        ([""], "{{ .Name }}-app", ["web-app"]),
    ],
)
def test_a_container_without_a_name_gets_the_one_that_knative_would_give_it(tmp_path, given_names, template, names):
    manifest = service(*({"name": name, "image": "dev.local/web"} for name in given_names))
    [obj], _ = read(tmp_path, manifest, **{"container-name-template": template})
    assert [container["name"] for container in get(obj, (*POD_SPEC, "containers"))] == names


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (put(service(), POD_SPEC, None), "spec.template.spec: found nothing"),
        (service({"name": "a"}), "has no image"),
        (service({"image": "a", "env": {"A": "b"}}), "expected a list"),
        (service({"image": "a", "env": [{"name": "PORT", "value": "1"}]}), "Knative sets itself"),
        (service({"image": "a", "ports": [{"containerPort": 8012}]}), "queue-proxy"),
        (service({"name": "a", "image": "a"}, {"name": "a", "image": "b"}), "a name of its own"),
        (service(traffic=[{"percent": 90}]), "adds up to 90"),
        (service(traffic=[{"percent": "100"}]), "expected an integer"),
        (service(traffic=[{"percent": 100, "latestRevision": False}]), "needs a revisionName"),
        (put(service(), ("spec", "template", "metadata", "name"), "v2"), "starts with web-"),
        (put(service(), ("spec", "template", "metadata", "annotations", "a"), 1), "expected a string"),
        (put(service(), ("metadata", "annotations", "autoscaling.knative.dev/min-scale"), "1"), "Move it to"),
    ],
)
def test_a_service_that_knative_would_refuse_is_refused_with_its_file(tmp_path, manifest, message):
    _, problems = read(tmp_path, manifest)
    assert problems.startswith("a.yaml:1: Service/default/web: ")
    assert message in problems


FULL = service(
    {"name": "app", "image": "a", "env": [{"name": "A", "value": "b"}], "resources": {"requests": {"cpu": "1"}}},
    traffic=[{"percent": 100}],
)
PATHS = sorted({path[:end] for path in leaves(FULL) for end in range(1, len(path) + 1)}, key=str)
ODD = st.sampled_from([None, 0, True, "", "x", [], [None], [1], [{}], {}, {"a": []}, [{"name": []}], [{"percent": []}]])


@given(path=st.sampled_from(PATHS), value=ODD)
def test_any_value_anywhere_in_a_service_gives_an_object_or_a_problem(tmp_path_factory, path, value):
    objects, problems = read(tmp_path_factory.getbasetemp(), put(FULL, path, value))
    assert bool(objects) != bool(problems)
