"""Which kinds have namespaces, by the API server's own word."""

import json

from knative_stack.kube.scopes import known_scopes


def test_kubernetes_kinds_are_known_as_the_api_server_has_them(project):
    printed = project.kubectl("api-resources", "--verbs=create,patch", "-o", "json")
    served = {
        (entry.get("group", ""), entry["kind"]): entry["namespaced"] for entry in json.loads(printed)["resources"]
    }
    built_in = {kind: namespaced for kind, namespaced in served.items() if "." not in kind[0] or ".k8s.io" in kind[0]}
    known = known_scopes([])
    assert len(built_in) > 50
    assert {kind: known.get(kind) for kind in built_in} == built_in
