"""A patch finds a list's item by all of the item's keys."""

import pytest

from knative_stack.kube.paths import POD_SPEC, get
from tests.unit.desired.test_manifests import write

TCP = {"name": "tcp", "port": 53}
UDP = {"name": "udp", "port": 53, "protocol": "UDP"}
TARGET = {"targetPort": 5353}


@pytest.fixture
def config(folder):
    """Gives a config with a Service that has these ports, and one patch for each further list of ports."""

    def with_ports(ports, *patches):
        head = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "dns"}}
        write(folder, "a.yaml", head | {"spec": {"ports": ports}})
        entries = [{"target": "Service/default/dns", "patch": {"spec": {"ports": each}}} for each in patches]
        return {"manifests": ["a.yaml"], "patches": entries}

    return with_ports


@pytest.mark.parametrize(
    ("ports", "patches", "result"),
    [
        ([TCP, UDP], [[{"port": 53, "protocol": "UDP"} | TARGET]], [TCP, UDP | TARGET]),
        ([UDP, TCP], [[{"port": 53, "protocol": "UDP"} | TARGET]], [UDP | TARGET, TCP]),
        ([UDP, TCP], [[{"port": 53} | TARGET]], [UDP, TCP | TARGET]),
        ([UDP], [[{"port": 53} | TARGET]], [UDP | TARGET]),
        ([TCP], [[UDP]], [TCP, UDP]),
        ([TCP, UDP], [[UDP | TARGET, TCP | TARGET]], [TCP | TARGET, UDP | TARGET]),
        ([TCP, UDP], [[UDP | TARGET], [TCP | TARGET]], [TCP | TARGET, UDP | TARGET]),
        ([{"port": 80}], [[UDP, TCP]], [{"port": 80}, UDP, TCP]),
        ([{"port": 80}], [[TCP], [UDP]], [{"port": 80}, TCP, UDP]),
        ([TCP, UDP], [[{"port": 53, "protocol": "UDP", "$patch": "delete"}]], [TCP]),
        ([TCP, UDP], [[{"port": 53, "$patch": "delete"}], [UDP | TARGET]], [UDP | TARGET]),
        ([TCP, UDP], [[{"port": 53, "$patch": "delete"}, UDP | TARGET]], [UDP | TARGET]),
    ],
)
def test_a_services_port_is_found_by_its_number_and_protocol(config, objects_of, ports, patches, result):
    assert objects_of(**config(ports, *patches))["Service/default/dns"]["spec"]["ports"] == result


@pytest.mark.parametrize(
    ("ports", "patch", "message"),
    [
        ([TCP], [UDP | {"$patch": "delete"}], "there is no spec.ports[53/UDP] to remove"),
        ([TCP, UDP], [TARGET], "It has: 53/TCP, 53/UDP"),
        ([TCP, UDP], [UDP | {"nodePort": 30053}], "ports[53/UDP].nodePort"),
    ],
)
def test_a_mistake_names_the_port_with_its_protocol(config, error_of, ports, patch, message):
    assert message in error_of(**config(ports, patch))


def test_the_gateway_can_get_a_udp_port_beside_its_fixed_node_port(real, objects_of):
    name, quic = "Service/kourier-system/kourier", {"name": "quic", "port": 443, "protocol": "UDP"}
    patches = [{"target": name, "patch": {"spec": {"ports": [quic]}}}]
    *_, https, added = objects_of(gateway={"nodePorts": {"https": 30443}}, patches=patches)[name]["spec"]["ports"]
    assert (https["protocol"], https["nodePort"], added) == ("TCP", 30443, quic)


def test_container_ports_and_spread_constraints_have_two_keys_too(folder, objects_of, error_of):
    ports = [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]
    zone = {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1}
    spread = [zone | {"whenUnsatisfiable": when} for when in ("DoNotSchedule", "ScheduleAnyway")]

    def pod(ports, spread):
        spec = {"containers": [{"name": "a", "image": "a", "ports": ports}], "topologySpreadConstraints": spread}
        return {"spec": {"template": {"spec": spec}}}

    def config(patch):
        return {"manifests": ["a.yaml"], "patches": [{"target": "Job/default/a", "patch": patch}]}

    write(folder, "a.yaml", {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}} | pod(ports, spread))
    udp, soft = ports[1] | {"name": "udp"}, spread[1] | {"maxSkew": 5}
    result = objects_of(**config(pod([udp], [soft])))["Job/default/a"]
    assert get(result, POD_SPEC) == get(pod([ports[0], udp], [spread[0], soft]), POD_SPEC)
    assert "Add whenUnsatisfiable to choose one of" in error_of(**config(pod([udp], [zone])))
