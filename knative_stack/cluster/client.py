"""JSON requests to one kubeconfig context."""

import json
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
import yaml
from kubernetes import client, config

from knative_stack.errors import StackError, choose_from
from knative_stack.kube.objects import Obj, ObjectRef

PAGE = 500
CONNECTIONS = 8

_TIMEOUT = urllib3.Timeout(connect=5, read=60)


class ApiError(StackError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """The official client logs in; requests skip its models, which take far longer than the API server does."""

    def __init__(self, context: str, kubeconfig: str | None = None) -> None:
        self.context = context
        self._configuration = _load(context, kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
        self._pool = client.ApiClient(self._configuration).rest_client.pool_manager
        self._resources: dict[str, dict[str, Obj]] = {}

    def request(self, method: str, path: str, body: Any = None, **query: str | int) -> Obj:
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
            **{login["key"]: login["value"] for login in self._configuration.auth_settings().values()},
        }
        host = self._configuration.host
        try:
            response = self._pool.request(
                method,
                f"{host}{path}?{urlencode(query)}",
                body=None if body is None else json.dumps(body),
                headers=headers,
                timeout=_TIMEOUT,
                retries=urllib3.Retry(total=3, connect=0, read=1, redirect=False, raise_on_status=False),
            )
            answer: Obj = json.loads(response.data) if response.data[:1] == b"{" else {}
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            reason = getattr(error, "reason", error)
            raise StackError(
                f'Cannot reach the cluster of context "{self.context}" at {host}: {reason.__cause__ or reason}\n'
                "  Check the network, and any tunnel."
            ) from None
        if response.status >= 300 or not answer:
            advice = {401: "\n  Log in again.", 403: "\n  Grant this read: docs/gate.md has the read-only role."}
            message = answer.get("message") or f"{method} {path} was answered with {response.status} and no object"
            raise ApiError(response.status, f'Context "{self.context}": {message}{advice.get(response.status, "")}')
        return answer

    def find(self, path: str) -> Obj | None:
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def discover(self, api_version: str) -> dict[str, Obj]:
        known = self._resources
        if api_version not in known:
            listed = (self.find(root(api_version)) or {}).get("resources", [])
            known[api_version] = {entry["kind"]: entry for entry in listed if "/" not in entry["name"]}
        return known[api_version]

    def resource(self, api_version: str, kind: str) -> Obj | None:
        """Discovery's entry for the kind, or None if the cluster does not serve it."""
        return self.discover(api_version).get(kind)

    def forget_kinds(self) -> None:
        """For after CRDs have been installed."""
        self._resources = {}

    def get(self, api_version: str, ref: ObjectRef) -> Obj | None:
        return self.find(self.path(api_version, ref)) if self.resource(api_version, ref.kind) else None

    def path(self, api_version: str, ref: ObjectRef) -> str:
        """The object's path, or its collection's if `ref` has no name."""
        plural = (self.resource(api_version, ref.kind) or {})["name"]
        steps = (*(("namespaces", ref.namespace) if ref.namespace else ()), plural, ref.name)
        return "/".join([root(api_version), *(quote(step, safe="") for step in steps if step)])

    def each(self, api_version: str, kind: str, namespace: str = "", **query: str) -> Iterator[Obj]:
        """Every object of the kind, a page at a time."""
        if not self.resource(api_version, kind):
            return
        path = self.path(api_version, ObjectRef("", kind, namespace, ""))
        while True:
            page = self.request("GET", path, limit=PAGE, **query)
            yield from ({"apiVersion": api_version, "kind": kind, **item} for item in page["items"])
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]


def root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _load(context: str, kubeconfig: str) -> Any:
    configuration = client.Configuration()
    configuration.connection_pool_maxsize = CONNECTIONS
    try:
        merged = config.kube_config.KubeConfigMerger(kubeconfig).config
        names = [entry["name"] for entry in merged["contexts"]] if merged and "contexts" in merged else []
        if not names:
            raise StackError(f"{kubeconfig} is missing or has no contexts. Set KUBECONFIG, or start the sandbox.")
        if context not in names:
            raise StackError(f'{kubeconfig} has no context "{context}".{choose_from(context, names, "Its contexts")}')
        config.load_kube_config(kubeconfig, context, configuration, persist_config=False)
    except (config.ConfigException, yaml.YAMLError, OSError, ValueError, LookupError, TypeError) as error:
        raise StackError(f'Cannot use context "{context}" of {kubeconfig}: {error}') from None
    return configuration
