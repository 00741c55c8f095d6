"""`releases outdated`, against a loopback server that answers as GitHub's API or a mirror does."""

import time
from urllib.parse import parse_qs, urlsplit

import pytest

from knative_stack.releases import outdated
from knative_stack.releases.outdated import Newer, newer_than
from tests.unit.servers import answering

# Far ahead of the lock, so that adding to the lock changes nothing here.
PAGES = [
    [{"tag_name": "knative-v1.93.0", "prerelease": True}, {"tag_name": "knative-v1.92.0"}, {"tag_name": "v0.26.0"}],
    [{"tag_name": "knative-v1.91.10"}, {"tag_name": "knative-v1.91.2"}, {"tag_name": "knative-v1.94.0", "draft": True}],
    [{"tag_name": "knative-v1.90.3"}, {"tag_name": "knative-v1.90.4-rc1"}, {"tag_name": "knative-v1.90.1"}],
]
LISTED = """\
new · v1.92.0 · no newer release was found
old · v1.90.1
  Newer patch: v1.90.3
  Next minor:  v1.91.10
  To the newest, with an `up` for each: v1.90.1 → v1.91.10 → v1.92.0
  Not locked yet: knative-stack releases lock v1.90.3
  Not locked yet: knative-stack releases lock v1.91.10
  Not locked yet: knative-stack releases lock v1.92.0
"""


def paged(request):
    page = int(parse_qs(urlsplit(request.path).query)["page"][0])
    link = {"Link": f'<http://127.0.0.1/releases?page={page + 1}>; rel="next"'} if page < len(PAGES) else {}
    return 200, PAGES[page - 1], link


def add_stack(folder, name, version):
    (folder / f"Pulumi.{name}.yaml").write_text(f"config: {{cluster: {{context: a}}, version: {version}}}\n")


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


@pytest.fixture
def server(tmp_path, monkeypatch, pauses):
    monkeypatch.chdir(tmp_path)
    add_stack(tmp_path, "old", "v1.90.1")
    add_stack(tmp_path, "new", "v1.92.0")
    for name in ("KNATIVE_STACK_MIRROR", "GITHUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with answering(paged) as running:
        monkeypatch.setattr(outdated, "GITHUB_API", f"http://127.0.0.1:{running.port}")
        yield running


def test_every_page_of_final_releases_counts(server, cli, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "abc")
    assert cli("releases", "outdated", expect=1) == LISTED
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer abc"] * 3


def test_with_nothing_newer_it_exits_with_0(server, cli, tmp_path):
    (tmp_path / "Pulumi.old.yaml").unlink()
    assert cli("releases", "outdated") == LISTED.splitlines(keepends=True)[0]


def test_a_short_rate_limit_and_a_servers_error_are_waited_out(server, cli, pauses):
    refusals = iter([(429, {}, {"Retry-After": 7}), (502, b"")])
    server.answer = lambda request: next(refusals, None) or paged(request)
    assert cli("releases", "outdated", expect=1) == LISTED
    assert pauses == [7, 2]


def test_a_long_rate_limit_leaves_the_lock_and_says_so(server, cli, pauses, tmp_path):
    add_stack(tmp_path, "old", "v1.21.0")
    server.answer = lambda _: (403, {}, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000})
    said = cli("releases", "outdated", expect=2)
    assert "Next minor:  v1.22." in said
    assert "rate limit is used up" in said
    assert "from the lock alone" in said
    assert (pauses, len(server.requests)) == ([], 1)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, b"<html>"), "not a list of releases"),
        ((200, {"message": "Log in"}), "not a list of releases"),
        ((401, {}), "Check GITHUB_TOKEN"),
        ((500, {}), "answered 500"),
        ((200, [], {"Link": '<http://127.0.0.1/>; rel="next"'}), "does not end"),
    ],
)
def test_a_bad_answer_is_an_error(server, cli, answer, message):
    server.answer = lambda _: answer
    assert message in cli("releases", "outdated", expect=2)


def test_offline_asks_nobody_and_a_broken_stack_stops_no_other(server, cli, tmp_path):
    (tmp_path / "Pulumi.new.yaml").write_text("[")
    said = cli("releases", "outdated", "--offline", expect=2)
    assert ("old · v1.90.1 · no newer" in said, "new · not read" in said, server.requests) == (True, True, [])


def test_a_mirror_is_asked_in_githubs_place(server, cli, monkeypatch, tmp_path):
    versions = ("v1.90.3", "v1.91.2", "v1.92.0")
    files = [f"/knative/serving/releases/download/knative-{version}/serving-core.yaml" for version in versions]
    for file in files:
        (tmp_path / f"mirror{file}").parent.mkdir(parents=True)
        (tmp_path / f"mirror{file}").touch()
    server.answer = lambda request: (200 if request.path in files else 404, b"")
    monkeypatch.setenv("GITHUB_TOKEN", "abc")
    for mirror in (tmp_path / "mirror", f"http://127.0.0.1:{server.port}"):
        monkeypatch.setenv("KNATIVE_STACK_MIRROR", str(mirror))
        assert cli("releases", "outdated", expect=1) == LISTED.replace("v1.91.10", "v1.91.2")
    assert not any("Authorization" in request.headers for request in server.requests)


def test_a_minor_version_with_no_known_release_is_still_a_step():
    assert newer_than("v1.20.1", ["v1.20.0", "v1.22.3", "v2.0.0"]) == Newer(None, ["v1.21.x", "v1.22.3"])
