import re
import subprocess
from dataclasses import replace

import pytest
import yaml

from knative_stack.desired.pipeline import build
from knative_stack.errors import ConfigError
from knative_stack.knative.serving.names import QUEUE_IMAGE
from knative_stack.sandbox.tools import Tools

VERSIONS = ["v1.15.0", "v1.21.1", "v1.22.0", "v1.22.1", "v1.23.0"]


def parsed(text):
    return list(yaml.load_all(text, yaml.CSafeLoader))


def configure(folder, version, more=""):
    (folder / "Pulumi.railiance01.yaml").write_text(
        f"config:\n  cluster: {{context: c}}\n  version: {version}\n  {more}\n"
    )


def test_render_prints_the_desired_objects_with_the_crds_first(folder, cli, source, objects_of):
    configure(folder, source.version)
    objects = parsed(cli("render"))
    assert objects == list(objects_of().values())
    assert objects[0]["kind"] == "CustomResourceDefinition"


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_renders_as_itself_and_with_a_mirror_no_image_is_outside_it(real, folder, cli, version):
    configure(folder, version, "registry: {mirror: mirror.example/k}")
    assert f"Knative {version}: 72 objects" in cli("check")
    text = cli("render")
    assert set(re.findall(r"app.kubernetes.io/version: \"?([\d.]+)", text)) == {version[1:]}
    images = re.findall(r"^[ -]*(?:image|queue-sidecar-image): \"?(\S+)", text, re.MULTILINE)
    assert len(images) == 8
    assert all(image.startswith("mirror.example/k/") for image in images)
    assert not re.search(r"^[^#\n]*(gcr\.io|docker\.io)/\S+@sha256", text, re.MULTILINE)


def test_images_lists_source_and_target_with_the_digests_kept(folder, cli, source):
    configure(folder, source.version, "registry: {mirror: mirror.example/k, overrides: {webhook: own.example/hook:1}}")
    pairs = dict(line.split()[::-1] for line in cli("images").splitlines())
    assert "/webhook@sha256:" in pairs.pop("own.example/hook:1")
    assert len(pairs) == 6
    assert all(target == f"mirror.example/k/{origin.partition('/')[2]}" for target, origin in pairs.items())


def test_the_real_kustomize_builds_the_base_with_each_object_once(folder, cli, release):
    cli("render", "--out", "base")
    built = subprocess.run(
        [Tools().program("kubectl"), "kustomize", "base"], capture_output=True, text=True, check=True
    )
    assert parsed(built.stdout) == parsed(cli("render"))
    assert len(parsed(built.stdout)) == len(release.objects)


def test_a_later_render_removes_its_own_stale_files_and_no_other(folder, cli, source):
    configure(folder, source.version, "services: {default/hello: {image: dev.local/hello}}")
    cli("render", "--out", "base")
    for name in ("notes.txt", "7-extras.yaml"):
        (folder / "base" / name).write_text("mine")
    before = {path.name for path in (folder / "base").iterdir()}
    configure(folder, source.version)
    cli("render", "--out", "base")
    assert before - {path.name for path in (folder / "base").iterdir()} == {"8-services.yaml"}


def test_render_overwrites_no_file_of_anothers(folder, cli):
    (folder / "base").mkdir()
    (folder / "base" / "kustomization.yaml").write_text("mine")
    assert "which render did not write" in cli("render", "--out", "base", expect=2)
    assert [path.read_text() for path in (folder / "base").iterdir()] == ["mine"]


def test_a_setting_whose_object_the_release_lacks_is_an_error(stack_of, release):
    without = replace(release, objects={ref: obj for ref, obj in release.objects.items() if ref != QUEUE_IMAGE})
    with pytest.raises(ConfigError, match=f"registry.pullSecrets: needs {QUEUE_IMAGE}, which .* does not have"):
        build(stack_of(registry={"pullSecrets": ["mirror"]}), without)
