import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knative_stack.config import validate
from knative_stack.config.kn_rules import parse_rule
from knative_stack.config.placement import Placement
from knative_stack.errors import ConfigError
from knative_stack.kube.paths import POD_SPEC, get
from knative_stack.kube.scheduling import REQUIRED_TERMS, Node, eligible
from knative_stack.transforms.placement import SPREAD_TERMS, contradiction, merged, pod_fields

FEATURES = "ConfigMap/knative-serving/config-features"
AWAY = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node-1"]}


def service(**settings):
    return {"services": {"default/hello": {"image": "dev.local/hello", **settings}}}


@pytest.fixture
def pod_of(objects_of):
    return lambda placement=None, **own: get(
        objects_of(placement=placement, **service(**own))["Service/default/hello"], POD_SPEC
    )


@pytest.mark.parametrize(
    "rule",
    [
        'Key="key1", Operator="Equal", Value="value1", Effect="NoSchedule"',
        'key="key1", operator="equal", value="value1", effect="noschedule"',
        "Key=key1,Operator=Equal,Value=value1,Effect=NoSchedule",
        {"key": "key1", "operator": "Equal", "value": "value1", "effect": "NoSchedule"},
        {"KEY": "key1", "Value": "value1", "effect": "NOSCHEDULE"},
    ],
)
def test_every_spelling_of_a_toleration_gives_one_pod_spec(pod_of, rule):
    expected = {"key": "key1", "operator": "Equal", "value": "value1", "effect": "NoSchedule"}
    assert pod_of(tolerations=[rule])["tolerations"] == [expected]


@pytest.mark.parametrize("values", ['"A b"', '"A, b"', "A b", "A,b", "'A,b'"])
def test_every_spelling_of_values_keeps_their_case(pod_of, values):
    terms = get(pod_of(nodeAffinity=f"type=required, key=Zone, operator=in, values={values}"), REQUIRED_TERMS)
    assert terms == [{"matchExpressions": [{"key": "Zone", "operator": "In", "values": ["A", "b"]}]}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tolerations": "Key=a,Effect=NoShedule"}, "Valid choices: NoSchedule, PreferNoSchedule, NoExecute"),
        ({"tolerations": "Key=a,Efect=NoSchedule"}, 'Did you mean "effect"?'),
        ({"tolerations": "Key=a,Operator=Exists,Value=b"}, "takes no value"),
        ({"tolerations": "Key=a,TolerationSeconds=5"}, "needs the effect NoExecute"),
        ({"nodeAffinity": "Key=a,Operator=Within,Values=b"}, "In, NotIn, Exists, DoesNotExist, Gt, Lt"),
        ({"nodeAffinity": "Key=a,Operator=Gt,Values=b"}, "takes one integer"),
        ({"nodeAffinity": "Type=Preferred,Key=a,Operator=Exists"}, "needs a weight"),
        ({"nodeAffinity": ["Key=a,Operator=Exists", "Key=a,Operator=DoesNotExist"]}, "no node can have"),
        ({"port": 9090}, "reserved for the queue-proxy"),
        ({"traffic": [{"percent": 60}]}, "adds up to 60"),
        ({"env": {"A": {"secretKeyRef": {"name": "s"}}}}, "key: is required"),
    ],
)
def test_a_mistake_names_the_service_and_the_choices(error_of, settings, message):
    error = error_of(**service(**settings))
    assert error.startswith("services.default/hello")
    assert message in error


def test_the_clusters_rule_is_anded_into_each_term(pod_of):
    zones = [{"key": "zone", "operator": "In", "values": [zone]} for zone in "ab"]
    affinity = {
        "nodeAffinity": {REQUIRED_TERMS[2]: {"nodeSelectorTerms": [{"matchExpressions": [zone]} for zone in zones]}}
    }
    terms = get(pod_of({"nodeAffinity": [AWAY]}, affinity=affinity), REQUIRED_TERMS)
    assert terms == [{"matchExpressions": [zone, AWAY]} for zone in zones]


def test_any_affinity_brings_the_spread_over_nodes_back(pod_of):
    assert get(pod_of({"nodeAffinity": [AWAY]}), SPREAD_TERMS)[0]["podAffinityTerm"]["topologyKey"] == AWAY["key"]
    assert "affinity" not in pod_of(nodeSelector="a=b")


def test_a_service_that_contradicts_the_cluster_is_refused(error_of):
    error = error_of(placement={"nodeAffinity": [AWAY]}, **service(nodeSelector={AWAY["key"]: "node-1"}))
    assert "services.default/hello: contradicts the cluster's placement" in error


def test_only_the_flags_that_are_needed_are_turned_on(objects_of):
    data = objects_of(**service(tolerations="operator=exists"))[FEATURES]["data"]
    assert {key: value for key, value in data.items() if key != "_example"} == {
        "kubernetes.podspec-tolerations": "enabled"
    }


def test_a_needed_flag_that_the_config_disables_is_an_error(error_of):
    flags = {"config-features": {"kubernetes.podspec-nodeselector": "disabled"}}
    error = error_of(configMaps=flags, **service(nodeSelector="a=b"))
    assert "kubernetes.podspec-nodeselector: is disabled, and is needed by the Service default/hello" in error


def test_a_runtime_class_cannot_express_affinity(error_of):
    assert "or use admissionPolicy" in error_of(placement={"nodeAffinity": [AWAY], "enforce": "runtimeClass"})


WORD = st.from_regex(r"[A-Za-z0-9][A-Za-z0-9./-]{0,5}", fullmatch=True)


@given(
    st.dictionaries(st.from_regex(r"[A-Za-z]{1,6}", fullmatch=True), WORD, min_size=1),
    st.sampled_from(["", '"', "'"]),
    st.sampled_from([",", ", ", " , "]),
)
def test_a_rule_is_read_back_however_it_is_quoted_and_spaced(fields, quote, comma):
    assert parse_rule(comma.join(f"{name}={quote}{value}{quote}" for name, value in fields.items()), "") == fields


@given(
    st.text()
    | st.lists(st.sampled_from([*"=,\"' ", "Key", "Values", "Operator", "In", "Weight", "1", "a"])).map("".join)
)
def test_any_string_is_a_rule_or_a_config_error(text):
    for field in ("tolerations", "nodeAffinity", "nodeSelector"):
        with contextlib.suppress(ConfigError):
            config = validate({"cluster": {"context": "c"}, "version": "v1.0.0", "placement": {field: text}})
            assert list(pod_fields(config.placement)) == [field.replace("nodeAffinity", "affinity")]


RULE = st.one_of(
    st.builds(
        dict,
        key=st.sampled_from("xy"),
        operator=st.sampled_from(["In", "NotIn"]),
        values=st.lists(st.sampled_from("123"), min_size=1),
    ),
    st.builds(dict, key=st.sampled_from("xy"), operator=st.sampled_from(["Gt", "Lt"]), values=st.sampled_from("123")),
    st.builds(dict, key=st.sampled_from("xy"), operator=st.sampled_from(["Exists", "DoesNotExist"])),
)
FIELDS = st.lists(RULE, max_size=3).map(lambda rules: pod_fields(Placement.model_validate({"nodeAffinity": rules})))
VALUES = [None, *"01234", "word"]
NODES = [Node(f"{x}{y}", {k: v for k, v in (("x", x), ("y", y)) if v}, (), {}) for x in VALUES for y in VALUES]


@given(FIELDS, FIELDS)
def test_a_merged_placement_allows_the_nodes_that_both_allow(own, shared):
    both = merged(own, shared)
    assert eligible(both, NODES) == eligible(shared, eligible(own, NODES))
    assert (contradiction(own, shared) is None) == bool(eligible(both, NODES))
    assert merged(both, shared) == both
