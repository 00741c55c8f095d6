"""An entry of `manifests` with a `url`, served from loopback."""

import hashlib
import json
import shutil

import pytest
import yaml

from knative_stack.config.manifests import ManifestEntry
from knative_stack.releases import Store, download
from tests.unit.desired.test_manifests import config_map, write
from tests.unit.servers import answering

RELEASE = b"""\
apiVersion: apps/v1
kind: Deployment
metadata: {name: tool, namespace: tools}
spec:
  selector: {matchLabels: {app: tool}}
  template:
    metadata: {labels: {app: tool}}
    spec: {imagePullSecrets: [{name: own}], containers: [{name: tool, image: "quay.example.com/tool:v1"}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: sweep, namespace: tools}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {containers: [{name: sweep, image: "quay.example.com/sweep:v1"}]}}}}
"""


def checksum(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def server(folder, source, tmp_path_factory, monkeypatch):
    """Answers with each of its `faults`, and then with its `content`. The store is a new one that has only Knative."""
    Store(folder).pull(source.version, vendor=True)
    monkeypatch.setenv("KNATIVE_STACK_CACHE", str(tmp_path_factory.mktemp("store")))
    monkeypatch.setattr(download, "LIMITS", download.Limits(first_pause=0))
    with answering(lambda _: running.faults.pop() if running.faults else (200, running.content)) as running:
        running.faults, running.content = [], RELEASE
        running.url = f"http://127.0.0.1:{running.port}/v1/tool.yaml"
        running.entry = {"url": running.url, "sha256": checksum(RELEASE)}
        yield running


@pytest.fixture
def declare(folder, source):
    def write_stack(*entries, **values):
        values |= {"cluster": {"context": "a"}, "version": source.version, "manifests": list(entries)}
        config = {f"knative-stack:{key}": value for key, value in values.items()}
        write(folder, "Pulumi.railiance01.yaml", yaml.safe_dump({"config": config}))

    return write_stack


def test_the_file_is_retried_and_then_read_from_the_store(server, declare, cli):
    declare(server.entry)
    server.faults = [(503, b""), (429, b"")]
    assert "manifests[0]: tool\n    Deployment/tools/tool added" in cli("check")
    assert "name: sweep" in cli("render")
    assert len(server.requests) == 3


def test_without_a_checksum_the_error_prints_a_line_that_works(server, declare, cli):
    declare({"url": server.url})
    line = cli("check", expect=2).splitlines()[-1]
    assert line.strip() == f"sha256: {checksum(RELEASE)}"
    declare({"url": server.url} | yaml.safe_load(line))
    cli("check")


def test_a_file_that_has_changed_is_refused_and_not_stored(folder, server, declare, cli):
    declare(server.entry)
    server.content = RELEASE.replace(b"tool:v1", b"evil:v1")
    error = cli("check", expect=2)
    assert f"locked: {checksum(RELEASE)}\n  found:  {checksum(server.content)}" in error
    assert not (Store(folder).folder / "urls").exists()


def test_a_new_url_with_the_old_checksum_does_not_give_the_old_file(server, declare, cli):
    declare(server.entry)
    cli("check")
    server.content = RELEASE.replace(b":v1", b":v2")
    declare(server.entry | {"url": server.url.replace("v1", "v2")})
    assert "If you changed the url, set sha256" in cli("check", expect=2)


def test_a_missing_file_names_the_entry_and_no_token(server, declare, cli):
    declare(server.entry | {"url": f"{server.url}?token=hunter2"})
    server.faults = [(404, b"")]
    error = cli("check", expect=2)
    assert f"manifests[0]: Cannot download {server.url}: the server answered 404" in error
    assert "hunter2" not in error
    assert "MIRROR" not in error


def test_a_github_url_is_read_from_the_mirror(folder, server, declare, cli, monkeypatch):
    monkeypatch.setenv("KNATIVE_STACK_MIRROR", f"http://127.0.0.1:{server.port}/mirror")
    declare(server.entry | {"url": "https://github.com/acme/tool/releases/download/v1/tool.yaml"})
    cli("check")
    assert [request.path for request in server.requests] == ["/mirror/acme/tool/releases/download/v1/tool.yaml"]


def test_a_vendored_file_needs_no_network_and_is_verified_at_every_use(folder, server, declare, cli):
    declare(server.entry)
    assert "tool is verified, and in vendor/." in cli("releases", "pull", "--vendor")
    shutil.rmtree(Store(folder).folder)
    [vendored] = (folder / "vendor/urls").iterdir()
    vendored.write_bytes(RELEASE.replace(b"\n", b"\r\n"))
    cli("check")
    assert len(server.requests) == 1
    vendored.write_bytes(RELEASE + b"# Edited.")
    cli(*cli("check", expect=2).partition("To replace it: knative-stack ")[2].split())
    assert vendored.read_bytes() == RELEASE


def test_pruning_removes_only_the_files_that_no_stack_uses(real, folder, server, declare, cli):
    declare(server.entry, server.entry | {"url": server.url.replace("tool", "old")})
    cli("releases", "pull", "--vendor")
    write(folder, "vendor/urls/mine.yaml", "")
    for entry, left in ((server.entry | {"typo": 1}, ["mine", "old", "tool"]), (server.entry, ["mine", "tool"])):
        declare(entry)
        cli("releases", "pull", "--all", "--vendor")
        assert sorted(path.stem.partition("-")[0] for path in (folder / "vendor/urls").iterdir()) == left


def test_patches_exclude_and_the_registry_reach_its_objects(server, declare, cli):
    patches = [{"target": "Deployment/tools/tool", "patch": {"spec": {"replicas": 3}}}]
    registry = {"mirror": "mirror.test", "pullSecrets": ["mirror"]}
    declare(server.entry, registry=registry)
    assert {f"quay.example.com/{name}:v1 mirror.test/{name}:v1" for name in ("tool", "sweep")} <= set(
        cli("images").splitlines()
    )
    declare(server.entry | {"exclude": ["CronJob/sweep"]}, patches=patches, registry=registry)
    rendered = yaml.load_all(cli("render"), yaml.CSafeLoader)
    [tool] = [obj["spec"] for obj in rendered if obj["metadata"].get("namespace") == "tools"]
    assert (tool["replicas"], tool["template"]["spec"]["imagePullSecrets"]) == (
        3,
        [{"name": "own"}, {"name": "mirror"}],
    )


def test_a_release_file_may_be_large_and_may_repeat_an_object(server, objects_of):
    fields = {f"field{number}": {"type": "string", "description": "words " * 5} for number in range(80_000)}
    big = {"apiVersion": "example.com/v1", "kind": "Big", "metadata": {"name": "a"}, "spec": fields}
    server.content = "\n---\n".join(map(json.dumps, [big, config_map("a"), config_map("a")])).encode()
    assert len(server.content) > 6_000_000
    assert objects_of(manifests=[{"url": server.url, "sha256": checksum(server.content)}])["Big/a"] == big


def test_set_image_downloads_nothing(server, declare, cli):
    declare(server.entry, services={"a/web": {"image": "a:v1"}})
    cli("set-image", "a", "a:v2")
    assert not server.requests


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": "a"}, "needs a path or a url"),
        ({"path": "a", "url": "http://127.0.0.1/a"}, "has both a path and a url"),
        ({"path": "a", "sha256": "a" * 64}, "only for a url"),
        ({"url": "a.yaml"}, "For a local file, use path"),
        ({"url": "file:///a.yaml"}, "For a local file, use path"),
        ({"url": "http://ann:hunter2@127.0.0.1/a"}, "put them in ~/.netrc"),
        ({"url": "http://127.0.0.1/a", "sha256": "abc"}, "expected 64 hexadecimal digits"),
        ("http://ann:hunter2@127.0.0.1/a", "Write the entry as `- url:"),
    ],
)
def test_a_malformed_entry_is_refused(error_of, entry, message):
    error = error_of(manifests=[entry])
    assert message in error
    assert "hunter2" not in error


@pytest.mark.parametrize("written", ["AB" * 32, "sha256:" + "ab" * 32])
def test_a_checksum_may_be_pasted_from_powershell_or_github(written):
    assert ManifestEntry.model_validate({"url": "https://example.com/a", "sha256": written}).sha256 == "ab" * 32


@pytest.mark.parametrize(
    ("url", "title"),
    [
        ("https://github.com/acme/tool/releases/download/v1/tool.yaml", "tool"),
        ("https://github.com/acme/tool/releases/download/v1/install.yaml", "tool/install"),
        ("https://example.com/v1/tool.yaml?token=a", "tool"),
    ],
)
def test_an_entry_is_named_for_its_file(url, title):
    assert ManifestEntry.model_validate({"url": url}).title == title
