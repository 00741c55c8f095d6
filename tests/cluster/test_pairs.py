"""`desired/pairs.py` against the real API server: it refuses a Service exactly when the server would not keep it."""

import pytest

from knative_stack.desired.pairs import mismatches
from knative_stack.errors import StackError
from knative_stack.kube.paths import get, leaves

FIELDS = [
    {"externalTrafficPolicy": "Local"},
    {"externalTrafficPolicy": "Local", "externalIPs": ["192.0.2.9"]},
    {"externalTrafficPolicy": "Local", "healthCheckNodePort": 30099},
    {"healthCheckNodePort": 30099},
    {"allocateLoadBalancerNodePorts": False},
    {"loadBalancerClass": "example.com/balancer"},
    {"loadBalancerSourceRanges": ["192.0.2.0/24"]},
    {"internalTrafficPolicy": "Local"},
    {"ipFamilyPolicy": "SingleStack"},
    {"ports": [{"port": 80, "nodePort": 30098}]},
    {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 5}}},
    {"sessionAffinity": "ClientIP", "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 5}}},
]


def is_kept(client, service):
    try:
        stored = client.request("POST", "/api/v1/namespaces/default/services", service, dryRun="All")
    except StackError:
        return False
    return all(get(stored, path) == value for path, value in leaves(service).items())


@pytest.mark.parametrize("service_type", ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"])
def test_a_service_is_refused_exactly_when_the_server_would_not_keep_it(sandbox, service_type):
    base = {"type": service_type, "ports": [{"port": 80}]}
    if service_type == "ExternalName":
        base["externalName"] = "example.com"
    disagreements = []
    for fields in [{}, *FIELDS]:
        service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "pair"}, "spec": base | fields}
        is_accepted = not list(mismatches(service))
        if is_accepted != is_kept(sandbox.client(), service):
            disagreements.append(fields)
    assert disagreements == []
