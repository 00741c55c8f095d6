"""Requests to the API server of one kubeconfig context."""

import copy
import json
import os
import re
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import quote, urlencode

import urllib3

from knative_stack.cluster.connection import Connection, connect
from knative_stack.errors import StackError
from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.objects import Obj, ObjectRef, to_yaml
from knative_stack.kube.shapes import STRING, Required, has_shape

PAGE = 500

_CONNECT_SECONDS = 5
_READ_SECONDS = 60
# The server may have closed an idle connection, so a failed read is retried once. Retry-After is also honoured.
_RETRIES = urllib3.Retry(total=3, connect=0, read=1, other=0, redirect=False, raise_on_status=False)
_LIST_ATTEMPTS = 3
_ADVICE = {
    HTTPStatus.UNAUTHORIZED: "\n  Log in again.",
    HTTPStatus.FORBIDDEN: "\n  Grant that permission. For reading, docs/read-only-role.yaml has the role.",
}
# The server parses an apply as YAML, which rejects JSON's surrogate-pair escapes, as for an emoji. So we send YAML.
_APPLY = ("application/apply-patch+yaml", to_yaml)
_OBJECT = {"metadata": Required({"name": Required(STRING)})}
_LIST = {"metadata": Required({}), "items": [_OBJECT]}
_RESOURCES = [{"kind": Required(STRING), "name": Required(STRING)}]
# Such as `299 - "apps/v1beta1 is deprecated"`.
_SECRET_PATH = re.compile(r"/api/v1/namespaces/[^/]+/secrets(/|$)")
_WARNING = re.compile(r"""299 \S+ ("(?:[^"\\]|\\["\\])*")""")
_DISCOVERY_PATH = re.compile(r"/api/[^/]+|/apis/[^/]+/[^/]+")


class ApiError(StackError):
    """The server answered, with a status that is not a success."""

    def __init__(self, status: int, message: str, answer: str = "") -> None:
        super().__init__(message)
        self.status = status
        # The server's own message. It may quote a Secret's values, so it must be masked before it is printed.
        self.answer = answer


class UnreachableError(StackError):
    """No API server answered: the connection failed, or something else answered in its place."""


@dataclass(frozen=True)
class Response:
    status: int
    # Header names are case-insensitive.
    headers: Mapping[str, str]
    body: bytes


class Client:
    """A client that returns objects as plain data, because the official client's models are slow to deserialise."""

    def __init__(self, context: str, kubeconfig: str | None = None) -> None:
        self.context = context
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        self._connection = connect(context, self._kubeconfig)
        self._logging_in = threading.Lock()
        self._resources: dict[str, dict[str, Obj]] = {}
        # What the API server has warned of in its answers to writes, such as a deprecation or a Pod Security violation.
        self.warnings: set[str] = set()
        self._is_dry_run = False

    def for_dry_runs(self) -> Self:
        """Return a client for the same cluster that sends every write as a dry run."""
        client = copy.copy(self)
        client._is_dry_run = True
        return client

    def request(self, method: str, path: str, body: Any = None, **query: str | int) -> Obj:
        """Return the server's answer as an object. Raise ApiError or UnreachableError if it is not a success.

        A PATCH is a merge patch or, with `force` in its query, a server-side apply.
        """
        if self._is_dry_run and method != "GET":
            query["dryRun"] = "All"
            if method == "DELETE" and body is not None:
                body = body | {"dryRun": ["All"]}  # The API server ignores the query of a DELETE that has a body.
        encode: Callable[[Any], str]
        content_type, encode = "application/json", json.dumps
        if method == "PATCH":
            content_type, encode = _APPLY if "force" in query else ("application/merge-patch+json", json.dumps)
        headers = {"Accept": "application/json", "Content-Type": content_type}
        content = None if body is None else encode(body).encode()
        response = self._send(method, f"{path}?{urlencode(query)}", headers, content, _READ_SECONDS)
        answer = json_object(response.body)
        is_secret = method != "GET" and bool(_SECRET_PATH.match(path))
        if method != "GET" and not is_secret:  # A webhook's warning may quote the object.
            self.warnings |= set(map(json.loads, _WARNING.findall(response.headers.get("Warning", ""))))
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise self._refusal(f"{method} {path}", response.status, answer, about_secret=is_secret)
        if not _is_answer_to(method, path, answer):
            raise self._not_kubernetes(f"{method} {path}")
        return answer

    def apply(self, obj: Obj, *, over: Obj | None, dry_run: bool = False) -> Obj:
        """Send a forced server-side apply, and return the result.

        `over` is the live object as it was last read. If it has changed since, the server answers with a conflict.
        """
        if over:
            obj = obj | {"metadata": obj["metadata"] | {"resourceVersion": over["metadata"]["resourceVersion"]}}
        query = {"force": "true", "fieldManager": FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {})
        return self.request("PATCH", self.path(obj["apiVersion"], ObjectRef.of(obj)), obj, **query)

    def fetch(
        self, path: str, headers: Mapping[str, str] | None = None, *, timeout: float = _READ_SECONDS, **query: str | int
    ) -> Response:
        """Send a GET, and return the response as it is, whatever its status. Raise UnreachableError if none comes."""
        return self._send("GET", f"{path}?{urlencode(query)}".removesuffix("?"), headers or {}, None, timeout)

    def find(self, path: str) -> Obj | None:
        """Return the object at the path, or None if there is none."""
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return None

    def discover(self, api_version: str) -> dict[str, Obj]:
        """Return discovery's entries for the API version, by kind."""
        known = self._resources.get(api_version)
        if known is None:
            listed = (self.find(root(api_version)) or {}).get("resources") or []
            known = self._resources[api_version] = {e["kind"]: e for e in listed if "/" not in e["name"]}
        return known

    def resource(self, api_version: str, kind: str) -> Obj | None:
        """Return discovery's entry for the kind, or None if the cluster does not serve it."""
        return self.discover(api_version).get(kind)

    def forget_kinds(self) -> None:
        """Clear the discovery cache, which is out of date once CRDs have been installed."""
        self._resources = {}

    def forget_kinds_lacking(self, api_version: str, kind: str) -> None:
        """Clear the discovery cache for the API version, unless it already has the kind."""
        if kind not in self._resources.get(api_version, {}):
            self._resources.pop(api_version, None)

    def get(self, api_version: str, ref: ObjectRef) -> Obj | None:
        """Return the object, or None if it or its kind does not exist."""
        return self.find(self.path(api_version, ref)) if self.resource(api_version, ref.kind) else None

    def path(self, api_version: str, ref: ObjectRef) -> str:
        """Return the object's path, or its collection's if `ref` has no name."""
        plural = (self.resource(api_version, ref.kind) or {})["name"]
        namespace = ["namespaces", ref.namespace] if ref.namespace else []
        steps = [quote(step, safe="") for step in (*namespace, plural, ref.name) if step]
        return "/".join([root(api_version), *steps])

    def each(self, api_version: str, kind: str, namespace: str = "", **query: str) -> Iterator[Obj]:
        """Yield every object of the kind once. If the list expires between two pages, it is started again."""
        if not self.resource(api_version, kind):
            return
        path = self.path(api_version, ObjectRef("", kind, namespace, ""))
        seen: set[ObjectRef] = set()
        for attempt in range(1, _LIST_ATTEMPTS + 1):
            try:
                for item in self._items(path, query):
                    obj = {"apiVersion": api_version, "kind": kind, **item}
                    if (ref := ObjectRef.of(obj)) not in seen:
                        seen.add(ref)
                        yield obj
                return
            except ApiError as error:
                if error.status != HTTPStatus.GONE or attempt == _LIST_ATTEMPTS:
                    raise

    def _items(self, path: str, query: Mapping[str, str]) -> Iterator[Obj]:
        while True:
            page = self.request("GET", path, limit=PAGE, **query)
            if not _is_list(page):
                raise self._not_kubernetes(f"GET {path}")
            yield from page["items"] or []
            if not (token := page["metadata"].get("continue")):
                return
            query = {**query, "continue": token}

    def _send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> Response:
        """Return the response. If the login has expired or is refused, log in again, once."""

        def send(connection: Connection) -> Response:
            try:
                response = connection.pool.request(
                    method,
                    connection.server + target,
                    body=body,
                    headers=connection.headers | headers,
                    timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                    retries=_RETRIES,
                    redirect=False,
                )
            except (urllib3.exceptions.HTTPError, ValueError) as error:
                raise self._unreachable(error) from None
            return Response(response.status, response.headers, response.data)

        connection = self._connection
        if connection.has_expired:
            connection = self._log_in_again(connection)
        response = send(connection)
        return send(self._log_in_again(connection)) if response.status == HTTPStatus.UNAUTHORIZED else response

    def _log_in_again(self, stale: Connection) -> Connection:
        """Return a new connection in place of `stale`.

        Threads that report the same stale connection share one login.
        """
        with self._logging_in:
            if self._connection is stale:
                try:
                    self._connection = connect(self.context, self._kubeconfig)
                except StackError as error:
                    raise ApiError(HTTPStatus.UNAUTHORIZED, str(error)) from None
            return self._connection

    def _refusal(self, request: str, status: int, answer: Obj, *, about_secret: bool) -> ApiError:
        # An admission webhook may quote the object that it refuses.
        message = None if about_secret else answer.get("message")
        message = message or f"{request} was answered with {status}"
        advice = next((text for code, text in _ADVICE.items() if code == status), "")
        return ApiError(status, f'Context "{self.context}": {message}{advice}', str(answer.get("message", "")))

    def _unreachable(self, error: Exception) -> UnreachableError:
        reason = getattr(error, "reason", None) or error
        cause = getattr(reason, "__cause__", None) or reason
        advice = "Check the network, and any tunnel."
        if isinstance(cause, ssl.SSLError | urllib3.exceptions.SSLError):
            advice = "Check the context's certificates, and that it is the right server."
        return UnreachableError(f"Cannot reach {self._where()}: {cause}\n  {advice}")

    def _not_kubernetes(self, request: str) -> UnreachableError:
        return UnreachableError(
            f"Cannot reach {self._where()}: the answer to {request} is not a Kubernetes API response.\n"
            "  A proxy or a login page may be in between. Check the context's server, and any tunnel."
        )

    def _where(self) -> str:
        server, proxy = self._connection.server, self._connection.proxy
        return f'the cluster of context "{self.context}" at {server}' + (f" through {proxy}" if proxy else "")


def root(api_version: str) -> str:
    """Return the path under which the API version is served."""
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def json_object(body: bytes) -> Obj:
    """Return the JSON object in the body, or an empty one if it holds anything else."""
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}


def _is_answer_to(method: str, path: str, answer: Obj) -> bool:
    """Return whether the answer has the form in which an API server answers this request."""
    if method != "GET":
        return "kind" in answer or "metadata" in answer
    if path == "/version":
        return isinstance(answer.get("gitVersion"), str)
    if path.startswith("/openapi/"):
        return isinstance(answer.get("paths") or answer.get("components"), dict)
    if _DISCOVERY_PATH.fullmatch(path):
        return "resources" in answer and has_shape(answer["resources"] or [], _RESOURCES)
    if path == "/api/v1/namespaces/kube-system":
        return has_shape(answer.get("metadata"), {"uid": Required(STRING)})
    is_discovery = answer.get("kind") in ("APIVersions", "APIGroupList", "APIGroup")
    return is_discovery or _is_list(answer) or has_shape(answer, _OBJECT)


def _is_list(answer: Obj) -> bool:
    return "items" in answer and has_shape(answer, _LIST)
