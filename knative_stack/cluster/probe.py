"""Probe each declared host through the real gateway, by way of the API server's service proxy.

The request carries the headers of Knative's own network probe. The activator or a pod's queue-proxy answers it, so it
starts no pod and runs no user code.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from knative_stack.cluster.client import ApiError, Client, Response, UnreachableError, json_object
from knative_stack.cluster.connection import CONNECTIONS
from knative_stack.cluster.snapshot import read_many
from knative_stack.errors import printable
from knative_stack.knative.model import Entrances
from knative_stack.knative.serving.names import DOMAIN_MAPPING
from knative_stack.knative.serving.routing import is_answered_by_knative
from knative_stack.kube.objects import Obj, ObjectRef, Objects
from knative_stack.kube.paths import get

_HASH = "K-Network-Hash"
_PROBE_HEADERS = {"K-Network-Probe": "probe", _HASH: "override"}
_SECONDS = 10
# No route has this host, so a gateway that works answers 404.
_UNKNOWN_HOST = "knative-stack-probe.invalid"
# From the API server, these mean that it did not pass the probe on, and say nothing of the gateway.
_NOT_SENT = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS)


@dataclass(frozen=True)
class ProbeResult:
    # The hosts that the gateway routes.
    routed: list[str]
    # A sentence for each host or gateway that did not answer as it should.
    failures: list[str]
    # Which hosts were not probed as usual, and why.
    remark: str = ""


class _Host(NamedTuple):
    # The Knative Service or DomainMapping that has the host.
    owner: ObjectRef
    gateway: ObjectRef
    host: str
    is_public: bool = True


class _NoAnswerError(Exception):
    """The API server got no answer from the gateway."""


def probe(client: Client, declared: Objects, entrances: Entrances) -> ProbeResult:
    """Check that the gateway answers, then probe each host of the declared Services and domains. Return the result."""
    remark = _skipped(entrances)
    if entrances.public in entrances.proxy_protocol and entrances.local_has_public_hosts:
        remark += f" Its hosts were probed at {entrances.local}."
        entrances = entrances._replace(public=entrances.local)
    elif remark:
        remark += " Its hosts were not probed."
    gateways = dict.fromkeys(ref for ref in (entrances.public, entrances.local) if ref not in entrances.proxy_protocol)
    silent = [_gateway_failure(client, gateway) for gateway in gateways]
    if any(silent):
        return ProbeResult([], [failure for failure in silent if failure])
    targets, failures = [], []
    routes = {ref: obj["apiVersion"] for ref, obj in declared.items() if is_answered_by_knative(ref, obj)}
    live = read_many(client, routes)
    for ref in routes:
        found = _targets(ref, live.get(ref), entrances)
        targets += [target for target in found if target.gateway in gateways]
        if not found:
            failures.append(f"{ref} has no address to probe yet.")
    routed = []
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for target, failure in zip(targets, pool.map(partial(_host_failure, client), targets), strict=True):
            if failure:
                failures.append(f"{target.owner}: the probe for {target.host} through {target.gateway} {failure}")
            else:
                routed.append(target.host)
    return ProbeResult(routed, failures, remark)


def _skipped(entrances: Entrances) -> str:
    """Return a sentence about the Service that the probe cannot use, or an empty string if it can use both."""
    return " ".join(
        f"{service} was skipped, since it requires the PROXY protocol, which the API server cannot send."
        for service in entrances.proxy_protocol
    )


def _targets(ref: ObjectRef, live: Obj | None, entrances: Entrances) -> list[_Host]:
    """Return the hosts to probe for a Knative Service or a DomainMapping.

    A Service has a cluster-local host, and also a public one unless it is private. A domain has only a public host.
    """
    host = urlsplit(get(live, ("status", "url")) or "").hostname
    if not host:
        return []
    if ref.type == DOMAIN_MAPPING:
        return [_Host(ref, entrances.public, host)]
    local_host = urlsplit(get(live, ("status", "address", "url")) or "").hostname
    targets = [_Host(ref, entrances.public, host)] if host != local_host else []
    if local_host:
        targets.append(_Host(ref, entrances.local, local_host, is_public=False))
    return targets


def _gateway_failure(client: Client, gateway: ObjectRef) -> str | None:
    try:
        _send(client, gateway, _UNKNOWN_HOST)
    except _NoAnswerError as error:
        return f"{gateway} does not answer the probe: {error}"
    return None


def _host_failure(client: Client, target: _Host) -> str | None:
    """Return the end of a sentence about what went wrong, or None if the host is routed."""
    try:
        response = _send(client, target.gateway, target.host)
    except _NoAnswerError as error:
        return f"got no answer: {error}"
    if response.status == HTTPStatus.OK and _HASH in response.headers:
        return None
    # A redirect to HTTPS shows that the gateway has the route. The probe of the Service's cluster-local host, which is
    # never redirected, checks the path behind the gateway.
    if response.status == HTTPStatus.MOVED_PERMANENTLY and target.is_public:
        return None
    if response.status == HTTPStatus.NOT_FOUND:
        return (
            "was answered with 404: the gateway has no route for that host. Read the log of the gateway's controller."
        )
    if response.status == HTTPStatus.OK:
        return f"was answered without {_HASH}, so by something other than Knative."
    said = printable(response.body[:200].decode(errors="replace").strip())
    return f"was answered with {response.status}: {said or 'no reason given'}"


def _send(client: Client, gateway: ObjectRef, host: str) -> Response:
    """Send the probe and return the gateway's response.

    Raise _NoAnswerError if the gateway does not answer, and StackError if the API server did not forward the probe.
    """
    path = f"/api/v1/namespaces/{gateway.namespace}/services/{gateway.name}:80/proxy/"
    try:
        response = client.fetch(path, {"Host": host, **_PROBE_HEADERS}, timeout=_SECONDS)
    except UnreachableError:
        client.request("GET", "/version")  # This raises if it is the API server that is out of reach.
        raise _NoAnswerError(
            f"there was no response within {_SECONDS} seconds. Can the API server reach pods?"
        ) from None
    # A Status object comes from the API server itself, and not from the gateway.
    if (answer := json_object(response.body)).get("kind") != "Status":
        return response
    message = printable(str(answer.get("message", response.status)))
    if response.status in _NOT_SENT:
        advice = "\n  Grant `get` on services/proxy, as docs/read-only-role.yaml does."
        forbidden = response.status == HTTPStatus.FORBIDDEN
        raise ApiError(response.status, f"The probe was not sent: {message}{advice if forbidden else ''}")
    raise _NoAnswerError(message)
