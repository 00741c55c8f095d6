"""What the probe asks for, and what it makes of each answer. tests/live sends it through a real gateway."""

import pytest

from knative_stack.cluster.probe import probe
from knative_stack.cluster.waits import is_temporary, probe_obstacle
from knative_stack.errors import StackError
from knative_stack.knative.ingress.kourier import KOURIER
from knative_stack.knative.model import Entrances
from knative_stack.kube.objects import ObjectRef
from tests.unit.scripted_api import NO_ANSWER, domain_mapping, knative_service, scripted_api, status

ROUTED, UNKNOWN = (200, b"", {"k-network-hash": "abc"}), (404, b"")
PUBLIC, LOCAL = ("kourier", "web.default.example.com"), ("kourier-internal", "web.default.svc.cluster.local")


@pytest.fixture
def api(tmp_path):
    """Its `routes` are the answers by gateway and host. Any other host gets its `otherwise`."""
    with scripted_api(tmp_path) as api:

        def gateway(path, _, headers):
            if not path.endswith(":80/proxy/"):
                return None
            assert (headers["K-Network-Probe"], headers["K-Network-Hash"]) == ("probe", "override")
            name = path.removeprefix("/api/v1/namespaces/kourier-system/services/").partition(":")[0]
            return api.routes.get((name, headers["Host"]), api.otherwise)

        api.routes, api.otherwise = {PUBLIC: ROUTED, LOCAL: ROUTED}, UNKNOWN
        api.objects = [knative_service("web")]
        api.scripts.append(gateway)
        yield api


def declared(objects):
    return {ObjectRef.of(obj): obj for obj in objects}


def test_each_declared_host_is_asked_for_at_its_own_gateway(api):
    api.objects += [knative_service("db", domain=None), domain_mapping("shop.example.org")]
    api.routes |= {
        ("kourier-internal", "db.default.svc.cluster.local"): ROUTED,
        ("kourier", "shop.example.org"): ROUTED,
    }
    desired = declared(api.objects)
    api.objects.append(knative_service("theirs"))
    result = probe(api.client, desired, KOURIER.entrances)
    assert (result.routed, result.failures) == ([host for _, host in api.routes], [])
    assert probe_obstacle(api.client, desired, KOURIER.entrances) is None


@pytest.mark.parametrize(
    ("skipped", "asked"),
    [(KOURIER.entrances.public, LOCAL), (KOURIER.entrances.local, PUBLIC)],
    ids=["public", "local"],
)
def test_a_gateway_that_demands_the_proxy_protocol_gets_no_request(api, skipped, asked):
    entrances = Entrances(*KOURIER.entrances[:2], frozenset([skipped]))
    result = probe(api.client, declared(api.objects), entrances)
    assert (result.routed, result.failures) == ([asked[1]], [])
    assert result.remark.startswith(f"{skipped} was skipped")
    assert result.remark.endswith("Its hosts were not probed.")
    assert not [path for path in api.paths if f"/{skipped.name}:80/" in path]


def test_kouriers_public_hosts_are_asked_for_at_its_local_service_instead(api):
    entrances = KOURIER.configure(KOURIER, {"enable-proxy-protocol": "true"}).entrances
    api.routes = {LOCAL: ROUTED, (LOCAL[0], PUBLIC[1]): ROUTED}
    result = probe(api.client, declared(api.objects), entrances)
    assert (result.routed, result.failures) == ([PUBLIC[1], LOCAL[1]], [])
    assert result.remark.endswith("Its hosts were probed at Service/kourier-system/kourier-internal.")


def test_a_domain_that_leads_to_users_code_is_left_alone(api):
    api.objects = [domain_mapping("plain.example.org", to="v1")]
    assert probe(api.client, declared(api.objects), KOURIER.entrances).failures == []


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (UNKNOWN, "was answered with 404: the gateway has no route"),
        ((200, b"Welcome"), "by something other than Knative"),
        ((503, b"no healthy upstream"), "was answered with 503: no healthy upstream"),
        ((403, b""), "was answered with 403"),
        (status(503, "connection refused"), "got no answer: connection refused"),
        (NO_ANSWER, "got no answer: there was no response"),
    ],
)
def test_a_host_that_is_not_routed_is_named_with_the_answer(api, answer, expected):
    api.routes[PUBLIC] = answer
    reason, final, *_ = probe_obstacle(api.client, declared(api.objects), KOURIER.entrances)
    assert reason.startswith(
        "Service/default/web: the probe for web.default.example.com through Service/kourier-system/"
    )
    assert expected in reason
    assert final


def test_a_redirect_to_https_counts_only_while_the_cluster_local_host_is_served(api):
    api.routes[PUBLIC] = (301, b"", {"Location": "https://127.0.0.1:9/"})
    assert probe(api.client, declared(api.objects), KOURIER.entrances).failures == []
    api.routes[LOCAL] = (503, b"no healthy upstream")
    assert len(probe(api.client, declared(api.objects), KOURIER.entrances).failures) == 1


def test_a_stack_with_no_service_still_learns_whether_the_gateway_answers(api):
    assert probe(api.client, declared([]), KOURIER.entrances).failures == []
    api.otherwise = status(503, "no endpoints available")
    first = probe(api.client, declared([]), KOURIER.entrances).failures[0]
    assert first == "Service/kourier-system/kourier does not answer the probe: no endpoints available"


def test_a_service_with_no_address_is_not_passed_over(api):
    assert probe(api.client, declared([knative_service("new")]), KOURIER.entrances).failures == [
        "Service/default/new has no address to probe yet."
    ]


@pytest.mark.parametrize(("code", "temporary"), [(403, False), (401, True), (429, True)])
def test_the_api_servers_refusal_is_an_error_and_not_the_gateways_failure(api, code, temporary):
    api.otherwise = status(code)
    with pytest.raises(StackError, match="The probe was not sent") as caught:
        probe(api.client, declared([]), KOURIER.entrances)
    assert is_temporary(caught.value) == temporary
    assert ("services/proxy" in str(caught.value)) == (code == 403)
