"""The store and the lock, on sample releases of the test's own."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.sample import sample_workload, write_part, write_sample
from knative_stack.errors import StackError
from knative_stack.knative.serving.product import HPA_ADDON
from knative_stack.releases import Store, load_release, release_paths


@pytest.fixture
def mirror(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KNATIVE_STACK_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("KNATIVE_STACK_CACHE", str(tmp_path / "store"))
    for version in ("v0.1.0", "v0.1.1"):
        write_sample(tmp_path / "mirror", version)
    cli("releases", "lock", "0.1.0")
    return tmp_path / "mirror"


def served(mirror, name, version="v0.1.0"):
    return next(mirror.rglob(f"knative-{version}/{name}"))


def test_the_package_locks_five_versions_and_an_unknown_one_lists_them(mirror, cli):
    versions = [line.split()[0] for line in cli("releases", "list").splitlines() if line.startswith("v")]
    assert versions == ["v0.1.0", "v1.15.0", "v1.21.1", "v1.22.0", "v1.22.1", "v1.23.0"]
    assert ", ".join(versions) in cli("releases", "paths", "v1.22.9", expect=2)


def test_paths_are_absolute_and_sort_into_apply_order(mirror, cli):
    paths = [Path(line) for line in cli("releases", "paths", "v0.1.0").splitlines()]
    assert paths == sorted(paths) == release_paths("v0.1.0")
    assert [path.name for path in paths] == ["1-serving-crds.yaml", "2-serving-core.yaml", "3-kourier.yaml"]
    assert all(path.is_absolute() for path in paths)


def test_a_full_store_needs_no_source(mirror):
    shutil.rmtree(mirror)
    assert load_release("v0.1.0", Store(Path())).version == "v0.1.0"


def test_a_stored_file_is_verified_at_every_use_and_a_pull_mends_it(mirror, cli):
    release_paths("v0.1.0")[1].write_text("kind: Evil\n")
    assert "2-serving-core.yaml has the wrong checksum" in cli("releases", "paths", "v0.1.0", expect=2)
    cli("releases", "pull", "v0.1.0")
    cli("releases", "paths", "v0.1.0")


def test_an_edited_cache_of_the_parse_is_not_believed(mirror, tmp_path):
    honest = load_release("v0.1.0", Store(Path()))
    for cached in (caches := list((tmp_path / "store" / "parsed").iterdir())):
        cached.write_text(cached.read_text().replace("300m", "999m"))
    assert len(caches) == 3
    assert load_release("v0.1.0", Store(Path())) == honest


def test_a_wrong_checksum_names_both_sums_and_leaves_nothing(mirror, cli, tmp_path):
    shutil.rmtree(tmp_path / "store")
    served(mirror, "serving-crds.yaml").write_text("kind: Other\n")
    error = cli("releases", "pull", "v0.1.0", expect=2)
    assert "serving-crds.yaml has the wrong checksum" in error
    assert Store(Path()).lock.files("v0.1.0")[0].sha256 in error
    assert "found:  " in error
    assert not (tmp_path / "store").exists()


def test_locking_another_version_changes_no_stacks_render(folder, cli, monkeypatch):
    before = cli("render")
    write_sample(folder / "mirror", "v9.0.0")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("KNATIVE_STACK_MIRROR", str(folder / "mirror"))
        elsewhere.setenv("KNATIVE_STACK_CACHE", str(folder / "store"))
        cli("releases", "lock", "v9.0.0")
    assert cli("render") == before


def test_kouriers_version_can_be_given_apart(mirror, cli):
    cli("releases", "lock", "v0.1.1", "--kourier", "v0.1.0")
    assert cli("releases", "list").splitlines()[1].split()[:3] == ["v0.1.1", "Kourier", "v0.1.0"]
    assert "locked already" in cli("releases", "lock", "v0.1.1")


def test_a_tag_given_for_a_version_is_quoted_as_it_was_typed(mirror, cli):
    error = cli("releases", "lock", "knative-v0.1.1", expect=2)
    assert " knative-v0.1.1 is not an exact version" in f" {error}"


def test_a_checksum_that_differs_is_never_overwritten(mirror, cli):
    lock, file = Path("releases.lock.json").read_text(), served(mirror, "kourier.yaml")
    file.write_text(f"# Changed.\n{file.read_text()}")
    assert "is locked already, with another 3-kourier.yaml" in cli("releases", "lock", "v0.1.0", expect=2)
    assert Path("releases.lock.json").read_text() == lock


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("0.1.1", "0.1.0"), "labelled v0.1.0, not v0.1.1"),
        (lambda text: "Not Found", "not a list of Kubernetes objects"),
        (
            lambda text: text.replace("name: controller", "name: other"),
            "it has no Deployment/knative-serving/controller",
        ),
        (lambda text: text.replace("scope: Namespaced", "scope: Cluster", 1), "the copies differ"),
    ],
)
def test_a_file_that_is_not_what_it_claims_is_not_locked(mirror, cli, edit, message):
    file = served(mirror, "serving-core.yaml", "v0.1.1")
    file.write_text(edit(file.read_text()))
    assert message in cli("releases", "lock", "v0.1.1", expect=2)
    assert "v0.1.1" not in cli("releases", "list")


def test_a_vendored_checkout_works_with_no_network_whatever_git_did_to_its_line_endings(mirror, cli, tmp_path):
    honest = load_release("v0.1.0", Store(Path()))
    cli("releases", "pull", "v0.1.0", "--vendor")
    for file in [*Path("vendor").rglob("*.yaml"), Path("releases.lock.json")]:
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    shutil.rmtree(mirror)
    shutil.rmtree(tmp_path / "store")
    assert load_release("v0.1.0", Store(Path())) == honest


def test_a_ghost_version_goes_with_a_full_pull_and_stays_otherwise(real, folder, cli):
    ghost, own = folder / "vendor" / "v1.9.0" / "3-kourier.yaml", folder / "vendor" / "mine" / "3-kourier.yaml"
    for file in (ghost, own):
        file.parent.mkdir(parents=True)
        file.write_text("")
    cli("releases", "pull", "v1.22.0", "--vendor")
    cli("releases", "pull", "--all")
    assert ghost.exists()
    cli("releases", "pull", "--all", "--vendor")
    assert (ghost.parent.exists(), own.exists()) == (False, True)


def test_pulls_are_safe_side_by_side(mirror, tmp_path):
    shutil.rmtree(tmp_path / "store")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: Store(Path()).pull("v0.1.0"), range(16)))
    assert sorted(path for path in (tmp_path / "store").rglob("*") if path.is_file()) == release_paths("v0.1.0")


def test_a_damaged_lock_is_an_error_that_names_it(mirror):
    Path("releases.lock.json").write_text("<<<<<<< HEAD\n")
    with pytest.raises(StackError, match=r"releases\.lock\.json is not a release lock"):
        Store(Path())


def test_a_lock_without_an_addon_says_how_to_add_it_and_locking_again_does(mirror, cli):
    before = release_paths("v0.1.0")
    error = cli("releases", "paths", "v0.1.0", "--addon", "hpa", expect=2)
    assert "locked without serving-hpa.yaml" in error
    assert "knative-stack releases lock v0.1.0" in error
    write_part(
        mirror, HPA_ADDON, "v0.1.0", sample_workload(HPA_ADDON.landmark.key, "main", "sample.example/hpa", "30m")
    )
    assert "is locked in releases.lock.json" in cli("releases", "lock", "v0.1.0")
    assert release_paths("v0.1.0", addons=["hpa"]) == [*before, before[0].with_name("4-serving-hpa.yaml")]
