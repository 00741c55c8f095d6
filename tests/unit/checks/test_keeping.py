"""Every "To keep it" line works when it is pasted."""

import re

import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from knative_stack.knative.serving.names import KNATIVE_SERVICE, config_map
from knative_stack.kube.objects import DEPLOYMENT, ObjectRef
from knative_stack.kube.paths import POD_SPEC, Item, container, containers, get, put
from tests.unit.cluster_model import cluster, edited, facts, findings, owned

ACTIVATOR = ObjectRef(*DEPLOYMENT, "knative-serving", "activator")
WEB = ObjectRef(*KNATIVE_SERVICE, "default", "web")
CONFIG = {
    "workloads": {"activator": {"tolerations": "key=a,operator=exists"}},
    "services": {"default/web": {"image": "dev.local/web", "args": ["a"]}},
}
TEXT = st.text("a1 :#{'\"é", max_size=6).filter(bool) | st.sampled_from(["true", "010", "1.20", "null", "~"])
TOLERATIONS = [{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "Exists"}]


def variable(ref, name):
    path = (*container(name), "env", Item("name", "HAND"))
    return st.tuples(st.just(ref), st.just(path), TEXT.map(lambda text: {"name": "HAND", "value": text}))


EDITS = st.one_of(
    variable(ACTIVATOR, "activator"),
    variable(WEB, "user-container"),
    st.tuples(st.sampled_from([ACTIVATOR, WEB]), st.just(("metadata", "annotations", "example.com/a")), TEXT),
    st.tuples(st.just(config_map("config-gc")), st.just(("data", "min-non-active-revisions")), TEXT | st.just("5")),
    st.tuples(st.just(config_map("config-autoscaler")), st.just(("data", "max-scael")), st.just("3")),
    st.just((ACTIVATOR, (*POD_SPEC, "tolerations"), TOLERATIONS)),
    st.just((ACTIVATOR, container("side"), {"name": "side", "image": "dev.local/side"})),
    st.just((WEB, (*container("user-container"), "args"), ["a", "b"])),
)


def test_a_pasted_line_keeps_the_edit_and_changes_nothing(stack_of, release):
    @settings(max_examples=30, phases=[Phase.generate])
    @given(EDITS)
    def paste(edit):
        check_pasting(stack_of, release, *edit)

    paste()


def check_pasting(stack_of, release, ref, path, value):
    live = cluster(stack_of(**CONFIG), release)
    live.objects[ref] = edited(live.objects[ref], path, value)
    (advice,) = re.findall(r"To keep it: +(.*)", findings(stack_of(**CONFIG), release, live))
    if advice.startswith("knative-stack:"):
        pasted = {key.removeprefix("knative-stack:"): section for key, section in yaml.safe_load(advice).items()}
        after = facts(stack_of(**CONFIG, **pasted), release, live)
        assert get(after.desired.objects[ref], path) == value
        assert (after.changes.hand_edits, list(after.changes.fields(ref))) == ({}, [])
    else:
        assert re.match(r"add it to workloads\.activator|move the Service from|that is not possible", advice)
        assert path[-1] in ("tolerations", "args", "max-scael", "min-non-active-revisions")
        assert value != "5"


def test_a_container_under_another_name_is_not_added_as_a_second(stack_of, release):
    live = cluster(stack_of(**CONFIG), release)
    (main,) = containers(live.objects[WEB]).values()
    live.objects[WEB] = owned(put(live.objects[WEB], (*POD_SPEC, "containers"), [main | {"name": "app"}]), "kubectl")
    said = findings(stack_of(**CONFIG), release, live)
    assert "capture --context test --service default/web" in said
    assert "knative-stack:patches" not in said
