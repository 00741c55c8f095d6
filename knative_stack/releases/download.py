"""Fetch one release file from its URL or from the mirror. Nothing here touches the store."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import requests
import urllib3

from knative_stack.errors import StackError
from knative_stack.releases.lock import GITHUB


@dataclass(frozen=True)
class Limits:
    """The limits on a download. Times are in seconds, and the size is in bytes."""

    attempts: int = 4
    first_pause: float = 1
    longest_pause: float = 60
    silence: float = 20
    whole_file: float = 300
    size: int = 20_000_000


LIMITS = Limits()
# Object stores answer 403 for a file that they do not have.
MISSING = (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_Answer = TypeVar("_Answer")


class MissingFileError(StackError):
    """The source is reachable, but does not have this file or denies access to it."""


class RequestError(Exception):
    """A failed request.

    `may_pass` means that a retry could succeed, and `pause` is the delay that the server asks for.
    """

    def __init__(self, reason: str, *, may_pass: bool = False, pause: float = 0) -> None:
        super().__init__(reason)
        self.may_pass, self.pause = may_pass, pause


def source_of(url: str) -> str:
    """Return the address or path to read the URL from: the mirror's, if one is set and the URL is GitHub's."""
    mirror = os.environ.get("KNATIVE_STACK_MIRROR")
    if not mirror or not url.startswith(GITHUB):
        return url
    return f"{mirror.removeprefix('file://').rstrip('/')}/{url.removeprefix(GITHUB)}"


def download(url: str, progress: Callable[[str], None]) -> bytes:
    """Return the file's content, without verifying it. Raise a StackError if it cannot be downloaded."""
    source = source_of(url)
    if not source.startswith(("http://", "https://")):
        try:
            return Path(source).expanduser().read_bytes()
        except OSError as error:
            failure = MissingFileError if isinstance(error, FileNotFoundError) else StackError
            raise failure(f"Cannot read {source}: {error.strerror}. Check KNATIVE_STACK_MIRROR.") from None
    alternative = "download the file yourself and list it with path"
    if url.startswith(GITHUB):
        alternative = "set KNATIVE_STACK_MIRROR to another source"
    try:
        return with_retries(lambda: _get(source, progress), progress)
    except (RequestError, MissingFileError) as error:
        failure = MissingFileError if isinstance(error, MissingFileError) else StackError
        raise failure(f"Cannot download {shown(source)}: {error}, or {alternative}.") from None


def with_retries(request: Callable[[], _Answer], progress: Callable[[str], None] = lambda _: None) -> _Answer:
    """Return the result of `request`, retrying temporary failures with exponential backoff.

    Raise RequestError if a failure is permanent, or if the attempts run out.
    """
    for attempt in itertools.count(1):
        try:
            return request()
        except requests.exceptions.SSLError:
            raise RequestError("its certificate is not trusted. Specify your CA in REQUESTS_CA_BUNDLE") from None
        except (requests.Timeout, urllib3.exceptions.TimeoutError):
            error = RequestError(f"the server sent nothing for {LIMITS.silence:g} s")
        except requests.ConnectionError:
            error = RequestError("there is no connection to the server")
        except (requests.RequestException, urllib3.exceptions.HTTPError):
            error = RequestError("the transfer was interrupted")
        except RequestError as raised:
            if not raised.may_pass:
                raise
            error = raised
        pause = error.pause or LIMITS.first_pause * 2 ** (attempt - 1)
        if pause > LIMITS.longest_pause:
            raise RequestError(f"{error}, and asks for a wait of {pause:.0f} s. Try again then", may_pass=True)
        if attempt == LIMITS.attempts:
            break
        progress(f"  {error}; trying again in {pause:g} s")
        time.sleep(pause)
    raise RequestError(f"{error}, after {attempt} attempts. Try again later", may_pass=True)


def unless_busy(response: requests.Response) -> requests.Response:
    """Return the response.

    Raise a retryable RequestError for a server error, a timeout or a rate limit. GitHub reports its rate limit with 403
    as well as with 429.
    """
    status, headers = response.status_code, response.headers
    is_used_up = headers.get("X-RateLimit-Remaining") == "0"
    is_limited = status == HTTPStatus.FORBIDDEN and ("Retry-After" in headers or is_used_up)
    if not (is_limited or status in _BUSY or status >= HTTPStatus.INTERNAL_SERVER_ERROR):
        return response
    pause = 0.0
    with contextlib.suppress(KeyError, ValueError, urllib3.exceptions.InvalidHeader):
        if "Retry-After" in headers:
            pause = urllib3.Retry().parse_retry_after(headers["Retry-After"])
        elif is_used_up:
            pause = max(int(headers["X-RateLimit-Reset"]) - time.time(), 0)
    why = " (its rate limit is used up)" if is_used_up else ""
    raise RequestError(f"the server answered {status} {response.reason}{why}", may_pass=True, pause=pause)


def shown(url: str) -> str:
    """Return the URL without its user, password and query, so that it is safe to print."""
    return str(urllib3.util.parse_url(url)._replace(auth=None, query=None))


def _get(url: str, progress: Callable[[str], None]) -> bytes:
    progress(f"Downloading {shown(url)}")
    deadline = time.monotonic() + LIMITS.whole_file
    content = bytearray()
    with requests.get(url, stream=True, timeout=LIMITS.silence) as response:
        if (status := unless_busy(response).status_code) != HTTPStatus.OK:
            advice = "Check that the release exists there and that you may read it"
            failure = MissingFileError if status in MISSING else RequestError
            raise failure(f"the server answered {status} {response.reason}. {advice}")
        # read1 returns whatever has arrived, so the deadline is checked even if the server sends very slowly.
        while chunk := response.raw.read1(65536, decode_content=True):
            content += chunk
            if len(content) > LIMITS.size:
                raise RequestError(f"it is larger than the limit of {LIMITS.size:,} bytes. Check the address")
            if time.monotonic() > deadline:
                raise RequestError(f"it took over {LIMITS.whole_file:g} s", may_pass=True)
    if content.lstrip()[:1] == b"<":
        raise RequestError("the server sent a web page, not the file (a proxy or a login page?)", may_pass=True)
    return bytes(content)
