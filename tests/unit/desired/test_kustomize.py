"""Kustomizations under `manifests`, built by the real kubectl."""

import base64
import json
import shutil
import subprocess

import pytest
import yaml

from harness import ROOT
from knative_stack.desired import kustomize
from knative_stack.desired.kustomizations import Inputs
from knative_stack.errors import StackError
from knative_stack.kube.paths import POD_SPEC, get
from tests.unit.desired.test_manifests import SECRET, config_map, service, write
from tests.unit.servers import answering

pytestmark = pytest.mark.usefixtures("kubectl_on_path")


@pytest.fixture
def apps(folder):
    """A base with a Service, and an overlay that gives it a namespace and a tag."""
    write(folder, "apps/base/web.yaml", service())
    write(folder, "apps/base/kustomization.yaml", "resources: [web.yaml]")
    overlay = "resources: [../base]\nnamespace: store\nimages: [{name: dev.local/web, newTag: v3}]\n"
    write(folder, "apps/live/kustomization.yaml", overlay)
    return lambda more: write(folder, "apps/live/kustomization.yaml", overlay + more)


@pytest.mark.parametrize("entry", ["apps/live", "apps/live/", "apps/live/kustomization.yaml", "apps/l*"])
def test_a_folder_with_a_kustomization_is_built(apps, objects_of, entry):
    objects = objects_of(manifests=[entry])
    assert get(objects["Service/store/web"], (*POD_SPEC, "containers"))[0]["image"] == "dev.local/web:v3"
    assert "Service/default/web" not in objects


@pytest.mark.parametrize("entry", ["apps", "apps/*", "apps/base/*.yaml", "apps/base/w*", "**/web.yaml", "apps/live/*"])
def test_a_search_that_finds_a_part_of_a_kustomization_is_refused(apps, error_of, entry):
    error = error_of(manifests=[entry])
    assert error.startswith(f'manifests[0]: "{entry}" matches apps/')
    assert "which is part of the kustomization in apps/" in error


def test_a_file_that_the_kustomization_beside_it_does_not_read_is_a_plain_manifest(folder, apps, objects_of):
    write(folder, "apps/live/extra-1.yaml", config_map("extra"))
    assert "ConfigMap/default/extra" in objects_of(manifests=["apps/live/extra-*.yaml"])


@pytest.mark.parametrize("stack", ["staging", "production"])
def test_render_gives_the_examples_objects_as_kubectl_builds_them(real, folder, cli, stack):
    shutil.copytree(ROOT / "examples" / "repository", folder, dirs_exist_ok=True)
    built = subprocess.run(["kubectl", "kustomize", f"apps/overlays/{stack}"], capture_output=True, check=True).stdout
    rendered = yaml.load_all(cli("render", "-s", stack), yaml.CSafeLoader)
    apps = [obj for obj in rendered if "shop" in (obj["metadata"].get("namespace"), obj["metadata"]["name"])]
    assert {obj["kind"] for obj in apps} == {"Namespace", "ConfigMap", "PersistentVolumeClaim", "CronJob", "Service"}
    assert {obj["kind"]: obj for obj in apps} == {obj["kind"]: obj for obj in yaml.safe_load_all(built)}


def test_what_kustomize_prints_without_quotes_keeps_its_type(folder, objects_of):
    texts = ["1234e999", "a\xa0b", "0x", "1.20", "010", "yes", "2026-01-01", "1_000", "1e3", "null", "", "é😀"]
    spec = {"texts": texts, "numbers": [0, -3, 2**40, 0.5, 1.5e-7, True]}
    thing = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec}
    write(folder, "k/thing.yaml", json.dumps(thing, ensure_ascii=False))
    write(folder, "k/kustomization.yaml", "resources: [thing.yaml]")
    assert objects_of(manifests=["k"])["Thing/a"] == thing


def test_a_generated_secret_is_an_ordinary_one(folder, apps, objects_of):
    write(folder, "apps/live/db.env", "password=hunter2\n")
    apps("secretGenerator: [{name: db, envs: [db.env]}]")
    [secret] = [obj for name, obj in objects_of(manifests=["apps/live"]).items() if name.startswith("Secret/store/db-")]
    assert base64.b64decode(secret["data"]["password"]) == b"hunter2"


@pytest.mark.parametrize(
    ("more", "files"),
    [
        ("secretGenerator: [{name: db, literals: [hunter2]}]", {}),
        ("secretGenerator: [{name: db, literals: [a=hunter2, a=hunter2]}]", {}),
        ("secretGenerator: [{name: db, envs: [a.env]}]", {"a.env": b"a=hunter2\xff"}),
        ("patches: [{patch: 'stringData: {a: hunter2}'}]", {}),
        ("patches: [{patch: '[{op: add, path: /data/a, value: hunter2}]'}]", {}),
        ("patches: [{path: a.yaml}]", {"a.yaml": b"kind: Secret\nstringData: {a: hunter2}"}),
        ("bases: [a.yaml]", {"a.yaml": b"apiVersion: v1\nkind: Secret\nstringData: {a: hunter2}"}),
    ],
)
def test_kustomizes_error_names_the_entry_and_quotes_no_secret(folder, apps, error_of, more, files):
    for name, content in files.items():
        (folder / "apps/live" / name).write_bytes(content)
    apps(more)
    error = error_of(manifests=["apps/live"])
    assert error.startswith("manifests[0]: kustomize cannot build apps/live: ")
    assert "hunter2" not in error
    assert " ".join(map(str, b"hunter2")) not in error


@pytest.mark.parametrize(
    ("more", "files", "message"),
    [
        ("bases: [../gone]", {}, 'apps/live/kustomization.yaml:4: references "../gone", which does not exist'),
        ("bases: [a.yaml]", {"a.yaml": "a: {{ .Values.a }}"}, "apps/live/a.yaml:1: is not YAML"),
        (
            "patches: [{path: a.yaml}]",
            {"a.yaml": SECRET + "sops: {version: 3.9.0}"},
            "a.yaml:1: is encrypted with SOPS",
        ),
        ("secretGenerator: [{name: db, envs: [a.env]}]", {"a.env": "a=ENC[AES256_GCM,data:x]"}, "encrypted with SOPS"),
        ("helmCharts: [{name: redis}]", {}, "kustomization.yaml:4: needs Helm"),
        ("patches: [{patch: 'apiVersion: v1\n\n  kind: Pod\n\n  metadata: {name: gone}'}]", {}, "Pod.v1.[noGrp]/gone"),
        (
            "patches: [{target: {name: web}, patch: '- {op: add, path: /spec/traffic, value: [{percent: 5}]}'}]",
            {},
            "in what kustomize builds of apps/live: Service/store/web: the traffic adds up to 5 percent",
        ),
    ],
)
def test_a_mistake_names_the_entry_and_the_file_or_the_object(folder, apps, error_of, more, files, message):
    for name, content in files.items():
        write(folder, f"apps/live/{name}", content)
    apps(more)
    error = error_of(manifests=["apps/live"])
    assert error.startswith("manifests[0]: ")
    assert message in error


@pytest.mark.parametrize(
    "text",
    [
        "resources: [URL]",
        "Resources: [URL]",
        "components: [URL]",
        "patches: [{path: URL}]",
        "configMapGenerator: [{name: a, files: [key=URL]}]",
        "openapi: {path: URL}",
        "transformers: [patcher.yaml]",
        "transformers: [plugins]",
        "configMapGenerator: [{name: a, files: [patcher.yaml]}]\ntransformers: [patcher.yaml]",
        "transformers:\n- |\n  apiVersion: builtin\n  kind: PatchTransformer\n  metadata: {name: a}\n  path: URL",
        "transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: \"URL\"}']",
        "generators: ['{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: a}, files: [\"URL\"]}']",
        "patches: [{path: 'URL and more'}]",
        "patchesStrategicMerge: [URL]",
    ],
)
def test_nothing_is_fetched_also_for_a_base(folder, apps, error_of, text):
    with answering(lambda _: (200, config_map("remote"))) as server:
        url = f"http://ann:hunter2@127.0.0.1:{server.port}/a.yaml"
        patcher = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": url}
        write(folder, "apps/base/patcher.yaml", patcher)
        write(folder, "apps/base/plugins/patcher.yaml", patcher)
        write(folder, "apps/base/plugins/kustomization.yaml", "resources: [patcher.yaml]")
        write(folder, "apps/base/kustomization.yaml", text.replace("URL", url))
        error = error_of(manifests=["apps/live"])
    assert "remote resources are not fetched" in error
    assert "hunter2" not in error
    assert not server.requests


def test_git_is_refused_even_if_it_was_not_seen_beforehand(folder):
    write(folder, "other/kustomization.yaml", "configMapGenerator: [{name: a}]")
    git = ["git", "-C", "other", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "a"]):
        subprocess.run([*git, *command], capture_output=True, check=True)
    write(folder, "k/kustomization.yaml", f"resources: [file://{folder}/other]")
    subprocess.run(["kubectl", "kustomize", "k"], capture_output=True, check=True)
    with pytest.raises(StackError, match="transport 'file' not allowed"):
        kustomize.build_kustomization(folder / "k", Inputs(), folder)


def test_no_plugin_is_run(folder, apps, error_of):
    function = {"config.kubernetes.io/function": "exec: {path: ./plugin}"}
    config = {"apiVersion": "example.com/v1", "kind": "Maker", "metadata": {"name": "a", "annotations": function}}
    write(folder, "apps/live/plugin", f"#!/bin/sh\ntouch {folder}/ran\n")
    (folder / "apps/live/plugin").chmod(0o755)
    write(folder, "apps/live/maker.yaml", config)
    apps("generators: [maker.yaml]")
    assert "apps/live/maker.yaml:1: is a plugin's config" in error_of(manifests=["apps/live"])
    apps(f"generators: [{json.dumps(yaml.safe_dump(config))}]")
    assert "kustomization.yaml:4: is a plugin's config" in error_of(manifests=["apps/live"])
    assert not (folder / "ran").exists()


def test_bases_that_name_each_other_are_refused(folder, apps, error_of):
    write(folder, "apps/base/kustomization.yaml", "resources: [../live]")
    assert "cycle detected" in error_of(manifests=["apps/live"])


def test_without_kubectl_the_error_says_to_install_it(folder, apps, error_of, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    assert "Install kubectl" in error_of(manifests=["apps/live"])


# kustomize prints the value that it cannot split at the delimiter.
PRINTS_THE_VALUE = """
replacements:
- source: {kind: Secret, fieldPath: data.a, options: {delimiter: ":", index: 3}}
  targets: [{select: {kind: Secret}, fieldPaths: [data.a]}]
"""


@pytest.mark.parametrize("value", ["pw", "hunter2-4ann", "correct horse battery staple, and then some more words"])
@pytest.mark.parametrize(
    "generator",
    [
        "secretGenerator: [{name: db, literals: ['a=VALUE']}]",
        "secretGenerator: [{name: db, literals: ['a=\"VALUE\"']}]",
        "secretGenerator: [{name: db, envs: [a.env]}]",
        "secretGenerator: [{name: db, files: [a]}]",
        "generators: ['{apiVersion: builtin, kind: SecretGenerator, metadata: {name: db}, files: [a]}']",
    ],
)
def test_kustomizes_error_has_no_generated_secret_in_base64(folder, apps, error_of, generator, value):
    write(folder, "apps/live/a.env", f"a={value}\n")
    write(folder, "apps/live/a", value)
    apps(generator.replace("VALUE", value) + PRINTS_THE_VALUE)
    encoded = base64.b64encode(value.encode()).decode()
    printed = subprocess.run(["kubectl", "kustomize", "apps/live"], capture_output=True, text=True, check=False).stderr
    assert encoded in "".join(printed.split())
    error = error_of(manifests=["apps/live"])
    assert "out of bounds" in error
    assert [line for line in (encoded[:8], encoded[60:70], encoded[70:]) if line and line.rstrip("=") in error] == []


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    "more",
    [
        {"patches": [{"patch": BOMB}]},
        {"patchesStrategicMerge": ["{" + BOMB.strip().replace("\n", ", ") + "}"]},
        {"patchesJson6902": [{"patch": BOMB}]},
        {"transformers": [BOMB]},
        {"transformers": [json.dumps({"apiVersion": "builtin", "kind": "PatchTransformer", "patch": BOMB})]},
        {"transformers": [json.dumps({"apiVersion": "builtin", "kind": "PatchJson6902Transformer", "jsonOp": BOMB})]},
    ],
)
def test_inline_yaml_has_the_limits_of_a_file_and_never_reaches_kubectl(folder, apps, error_of, monkeypatch, more):
    [(field, value)] = more.items()
    apps(f"{field}: {json.dumps(value)}")
    monkeypatch.setenv("PATH", str(folder))
    error = error_of(manifests=["apps/live"])
    assert "apps/live/kustomization.yaml:4: the inline YAML has more than the limit of" in error


def test_an_inline_patch_that_is_no_yaml_is_not_quoted(apps, error_of):
    apps('patches: [{patch: "kind: Secret\\nstringData:\\n  a: x\\nhunter2"}]')
    error = error_of(manifests=["apps/live"])
    assert "kustomization.yaml:4: the inline YAML is not YAML" in error
    assert "hunter2" not in error


def test_an_inline_builtin_transformer_and_a_folder_of_them_are_built(folder, apps, objects_of):
    def labeller(label):
        head = {"apiVersion": "builtin", "kind": "LabelTransformer", "metadata": {"name": label}}
        return head | {"labels": {label: "a"}, "fieldSpecs": [{"path": "metadata/labels", "create": True}]}

    write(folder, "apps/live/plugins/a.yaml", labeller("one"))
    write(folder, "apps/live/plugins/kustomization.yaml", "resources: [a.yaml]")
    apps(f"transformers: [plugins, {json.dumps(yaml.safe_dump(labeller('two')))}]")
    assert objects_of(manifests=["apps/live"])["Service/store/web"]["metadata"]["labels"] == {"one": "a", "two": "a"}
