"""A loopback server that answers the real client with whatever objects a test gives it.

It proves what the waits and the probe make of an answer. tests/live has the answers of a real cluster.
"""

import contextlib
import json
from urllib.parse import parse_qsl, urlsplit

from knative_stack.cluster.client import Client, root
from tests.unit.servers import answering

KINDS = {
    "v1": ["Pod", "ConfigMap", "Secret", "Event"],
    "apps/v1": ["Deployment", "StatefulSet", "DaemonSet"],
    "batch/v1": ["Job"],
    "serving.knative.dev/v1": ["Service", "Revision"],
    "serving.knative.dev/v1beta1": ["DomainMapping"],
}
NO_ANSWER = "the connection is closed"


def status(code, message="as scripted"):
    """The API server's own kind of error."""
    return code, {"kind": "Status", "apiVersion": "v1", "code": code, "message": message}


class ScriptedApi:
    def __init__(self):
        self.objects = []
        # Each is given a request's path, query and headers. The first to return (status, body[, headers]) answers it.
        self.scripts = []
        self.paths = []
        self.client = None

    def answer(self, request):
        url = urlsplit(request.path)
        self.paths.append(url.path)
        for script in self.scripts:
            scripted = script(url.path, dict(parse_qsl(url.query)), request.headers)
            if scripted == NO_ANSWER:
                raise ConnectionAbortedError
            if scripted:
                return scripted
        found = self._find(url.path)
        return (200, found) if found else status(404)

    def _find(self, path):
        if path == "/version":
            return {"gitVersion": "v1.34.3"}
        for version, kinds in KINDS.items():
            if path == root(version):
                resources = [{"kind": kind, "name": f"{kind.lower()}s", "namespaced": True} for kind in kinds]
                return {"kind": "APIResourceList", "groupVersion": version, "resources": resources}
            for kind in kinds:
                objects = [obj for obj in self.objects if (obj["apiVersion"], obj["kind"]) == (version, kind)]
                everywhere, here = (f"{root(version)}{scope}/{kind.lower()}s" for scope in ("", "/namespaces/default"))
                if path in (everywhere, here):
                    return {"apiVersion": version, "kind": f"{kind}List", "metadata": {}, "items": objects}
                for obj in objects:
                    if path == f"{here}/{obj['metadata']['name']}":
                        return obj
        return None


@contextlib.contextmanager
def scripted_api(folder):
    api = ScriptedApi()

    with answering(api.answer) as server:
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
            "users": [{"name": "test", "user": {}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        api.client = Client("test", str(folder / "kubeconfig"))
        yield api


def live(api_version, kind, name, spec=None, labels=None, **status):
    """An object in the namespace `default` whose controller has seen its current generation."""
    metadata = {"name": name, "namespace": "default", "generation": 2, "labels": labels or {}}
    status = {"observedGeneration": 2} | status
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec or {}, "status": status}


def conditions(**states):
    """Each state is a status, or a status and a reason, such as "False RevisionFailed"."""
    listed = []
    for name, state in states.items():
        value, _, reason = state.partition(" ")
        listed.append({"type": name, "status": value} | ({"reason": reason} if reason else {}))
    return listed


def knative_service(name, state="True", domain="example.com"):
    local = f"http://{name}.default.svc.cluster.local"
    return live(
        "serving.knative.dev/v1",
        "Service",
        name,
        conditions=conditions(Ready=state, ConfigurationsReady=state, RoutesReady=state),
        latestCreatedRevisionName=f"{name}-00001",
        url=f"http://{name}.default.{domain}" if domain else local,
        address={"url": local},
    )


def domain_mapping(host, state="True", to="serving.knative.dev/v1"):
    spec, url = {"ref": {"apiVersion": to, "kind": "Service", "name": "web"}}, f"http://{host}"
    ready = conditions(Ready=state)
    return live(
        "serving.knative.dev/v1beta1", "DomainMapping", host, spec, conditions=ready, url=url, address={"url": url}
    )
