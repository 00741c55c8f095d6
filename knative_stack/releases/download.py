"""Fetch one release file from GitHub or the mirror. Nothing here touches the store."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3

from knative_stack.errors import StackError
from knative_stack.releases.lock import GITHUB


@dataclass(frozen=True)
class Limits:
    """How long a download may try. Times are in seconds, and the size is in bytes."""

    attempts: int = 4
    first_pause: float = 1
    longest_pause: float = 60
    silence: float = 20
    whole_file: float = 300
    size: int = 20_000_000


LIMITS = Limits()


class MissingFileError(StackError):
    """The source answers, and does not give this file."""


class _TransientError(Exception):
    """A failure that another attempt may not meet. `pause` is the wait that the server asked for."""

    def __init__(self, reason: str, pause: float | None = None) -> None:
        super().__init__(reason)
        self.pause = pause


def source_of(url: str) -> str:
    """The address or path to read a GitHub URL from: the mirror's, if one is set."""
    mirror = os.environ.get("KNATIVE_STACK_MIRROR")
    return f"{mirror.removeprefix('file://').rstrip('/')}/{url.removeprefix(GITHUB)}" if mirror else url


def download(url: str, progress: Callable[[str], None]) -> bytes:
    """The file's content, not yet verified. A failure that may pass is tried again, with growing pauses."""
    source = source_of(url)
    if not source.startswith(("http://", "https://")):
        try:
            return Path(source).expanduser().read_bytes()
        except OSError as error:
            failure = MissingFileError if isinstance(error, FileNotFoundError) else StackError
            raise failure(f"Cannot read {source}: {error.strerror}. Check KNATIVE_STACK_MIRROR.") from None
    attempt = 1
    while True:
        progress(f"Downloading {_shown(source)}")
        try:
            return _get(source)
        except _TransientError as error:
            pause = LIMITS.first_pause * 2 ** (attempt - 1) if error.pause is None else error.pause
            if pause > LIMITS.longest_pause:
                raise _failed(source, f"{error}, and asks for a wait of {pause:.0f} s. Try again then") from None
            if attempt == LIMITS.attempts:
                raise _failed(source, f"{error}, after {attempt} attempts. Try again later") from None
            progress(f"  {error}; trying again in {pause:g} s")
            time.sleep(pause)
            attempt += 1


def _get(url: str) -> bytes:
    deadline = time.monotonic() + LIMITS.whole_file
    content = bytearray()
    try:
        with requests.get(url, stream=True, timeout=LIMITS.silence) as response:
            _check_status(url, response)
            # read1 returns whatever has arrived, so a trickle cannot outlast the deadline.
            while chunk := response.raw.read1(65536, decode_content=True):
                content += chunk
                if len(content) > LIMITS.size:
                    raise _failed(url, f"it is larger than the limit of {LIMITS.size:,} bytes. Check the address")
                if time.monotonic() > deadline:
                    raise _TransientError(f"it took over {LIMITS.whole_file:g} s")
    except requests.exceptions.SSLError:
        raise _failed(url, "its certificate is not trusted. Name your CA in REQUESTS_CA_BUNDLE") from None
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise _TransientError(f"the server was silent for {LIMITS.silence:g} s") from None
    except requests.ConnectionError:
        raise _TransientError("there is no connection to the server") from None
    except (requests.RequestException, urllib3.exceptions.HTTPError):
        raise _TransientError(f"the transfer broke off at byte {len(content):,}") from None
    if content.lstrip()[:1] == b"<":
        raise _TransientError("the server sent a web page, not the file (a proxy or a login page?)")
    return bytes(content)


def _check_status(url: str, response: requests.Response) -> None:
    status, headers = response.status_code, response.headers
    if status == HTTPStatus.OK:
        return
    reason = f"the server answered {status} {response.reason}"
    if not _may_pass(response):
        failure = _failed(url, f"{reason}. Check that the release exists there and that you may read it")
        # Object stores answer 403 for a file that they do not have.
        is_missing = status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
        raise MissingFileError(str(failure)) if is_missing else failure
    try:
        pause = urllib3.Retry().parse_retry_after(headers["Retry-After"])
    except (KeyError, urllib3.exceptions.InvalidHeader):
        pause = None
    raise _TransientError(reason, pause)


def _may_pass(response: requests.Response) -> bool:
    """Whether a later attempt could get another answer."""
    status, headers = response.status_code, response.headers
    if status == HTTPStatus.FORBIDDEN:
        # GitHub reports its rate limit as 403 as well as 429.
        return "Retry-After" in headers or headers.get("X-RateLimit-Remaining") == "0"
    is_server_error = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return is_server_error or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _shown(url: str) -> str:
    """The URL without its user and password."""
    return str(urllib3.util.parse_url(url)._replace(auth=None))


def _failed(url: str, reason: str) -> StackError:
    return StackError(f"Cannot download {_shown(url)}: {reason}, or set KNATIVE_STACK_MIRROR to another source.")
