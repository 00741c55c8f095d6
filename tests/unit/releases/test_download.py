"""Downloads from a loopback server that misbehaves."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from harness.sample import VERSION, write_sample
from knative_stack.releases import Store, download
from knative_stack.releases.add import lock_release


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Answers with each of `faults` in turn, and then with the files."""
    monkeypatch.chdir(tmp_path)
    write_sample(tmp_path / "mirror")
    monkeypatch.setenv("KNATIVE_STACK_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("KNATIVE_STACK_CACHE", str(tmp_path / "first-store"))
    lock_release(Store(tmp_path), VERSION)
    state, over = SimpleNamespace(faults=[], pauses=[], store=tmp_path / "store"), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fault, body = (
                state.faults.pop(0) if state.faults else None,
                (tmp_path / "mirror" / self.path[1:]).read_bytes(),
            )
            status, headers = fault if isinstance(fault, tuple) else (200, {})
            body = {"html": b"\n<html>Log in</html>", "huge": b"#" * 200_000}.get(str(fault), body)
            self.send_response(status)
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault in ("half", "stall") else body)
            over.wait(5 if fault == "stall" else 0)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("KNATIVE_STACK_MIRROR", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("KNATIVE_STACK_CACHE", str(state.store))
        monkeypatch.setattr(download, "LIMITS", download.Limits(silence=0.3, size=100_000))
        monkeypatch.setattr(download.time, "sleep", state.pauses.append)
        yield state
        over.set()
        http.shutdown()


TRANSIENT = {
    "answered 429": (429, {}),
    "answered 500": (500, {}),
    "answered 403": (403, {"X-RateLimit-Remaining": "0"}),
    "was interrupted": "half",
    "sent nothing": "stall",
    "a web page": "html",
}


@pytest.mark.parametrize("reason", TRANSIENT)
def test_a_passing_fault_is_retried(server, cli, reason):
    server.faults += [TRANSIENT[reason]]
    assert "is verified" in cli("releases", "pull", VERSION)
    assert server.pauses == [1]


@pytest.mark.parametrize("reason", TRANSIENT)
def test_a_lasting_fault_is_a_clear_error_and_leaves_no_file(server, cli, reason):
    server.faults += [TRANSIENT[reason]] * 9
    assert reason in cli("releases", "pull", VERSION, expect=2).splitlines()[-1]
    assert (server.pauses, server.store.exists()) == ([1, 2, 4], False)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((403, {}), "answered 403"),
        ((404, {}), "answered 404"),
        ("huge", "larger than the limit"),
        ((429, {"Retry-After": "3600"}), "wait of 3600 s"),
    ],
)
def test_what_no_retry_would_mend_fails_at_once(server, cli, fault, message):
    server.faults += [fault]
    assert message in cli("releases", "pull", VERSION, expect=2)
    assert (server.pauses, server.store.exists()) == ([], False)


def test_retry_after_is_honoured(server, cli):
    server.faults += [(429, {"Retry-After": "7"})]
    cli("releases", "pull", VERSION)
    assert server.pauses == [7]
