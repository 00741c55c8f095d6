"""The models for where pods may run. Field names and enumerated values are case-insensitive."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from knative_stack.config.kn_rules import parse_rule
from knative_stack.config.values import AnyCase, AnyCaseModel, Integer, LabelKey, Labels, LabelValue, Name, Text, listed
from knative_stack.kube.objects import Obj, without_empty
from knative_stack.kube.scheduling import INTEGER_PATTERN

Weight = Annotated[Integer, Field(ge=1, le=100)]


def _values(value: Any) -> Any:
    """Return a rule's values as a list. They may be given as one string, such as `a b` or `a, b`."""
    return value.replace(",", " ").split() if isinstance(value, str) else listed(value)


def _selector(value: Any) -> Any:
    """Return a node selector as a mapping. It may be given as `a=b,c=d`, or as a list of such strings."""
    if isinstance(value, dict):
        return value
    selector: dict[str, str] = {}
    for text in listed(value):
        for pair in str(text).split(","):
            key, equals, label = (part.strip().strip("\"'") for part in pair.partition("="))
            contradicts_earlier = selector.get(key, label) != label
            if not equals or contradicts_earlier:
                raise ValueError(
                    "expected a mapping such as {disktype: ssd}, or disktype=ssd, with one value for each key"
                )
            selector[key] = label
    return selector


class Toleration(AnyCaseModel):
    key: LabelKey | None = None
    operator: Annotated[Literal["Equal", "Exists"], AnyCase] = "Equal"
    value: LabelValue = ""
    effect: Annotated[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"], AnyCase] | None = None
    toleration_seconds: Annotated[Integer, Field(ge=0, lt=2**31)] | None = None

    @classmethod
    def from_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = parse_rule(value, "Key=dedicated,Operator=Equal,Value=web,Effect=NoSchedule")
        return {key: None if item == "" else item for key, item in value.items()} if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError("the operator Exists takes no value. Remove the value, or use Equal.")
        if self.operator == "Equal" and not self.key:
            raise ValueError("needs a key. To tolerate every taint, use the operator Exists.")
        if self.toleration_seconds is not None and self.effect != "NoExecute":
            raise ValueError("tolerationSeconds needs the effect NoExecute.")
        return self

    def manifest(self) -> Obj:
        """Return the toleration as it appears in a pod spec."""
        return without_empty(self.model_dump(by_alias=True) | {"value": self.value or None})


class Expression(AnyCaseModel):
    key: LabelKey
    operator: Annotated[Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"], AnyCase]
    values: Annotated[list[LabelValue], BeforeValidator(_values, json_schema_input_type=list[Text] | Text)] = []

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.operator in ("In", "NotIn") and not self.values:
            raise ValueError(f"the operator {self.operator} needs values. Exists and DoesNotExist take none.")
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            raise ValueError(f"the operator {self.operator} takes no values. In and NotIn do.")
        if self.operator in ("Gt", "Lt") and not (len(self.values) == 1 and INTEGER_PATTERN.fullmatch(self.values[0])):
            raise ValueError(f"the operator {self.operator} takes one integer. In and NotIn take a list.")
        return self

    def manifest(self) -> Obj:
        """Return the expression as it appears in a pod spec."""
        return without_empty({"key": self.key, "operator": self.operator, "values": self.values})


class NodeRule(Expression):
    type: Annotated[Literal["Required", "Preferred"], AnyCase] = "Required"
    weight: Weight | None = None

    @classmethod
    def from_shorthand(cls, value: Any) -> Any:
        return parse_rule(value, 'Type=Required,Key=zone,Operator=In,Values="a b"') if isinstance(value, str) else value

    @model_validator(mode="after")
    def _weighted_if_preferred(self) -> Self:
        if self.type == "Required" and self.weight is not None:
            raise ValueError("a Required rule has no weight. Remove the weight, or use the type Preferred.")
        if self.type == "Preferred" and self.weight is None:
            raise ValueError("a Preferred rule needs a weight from 1 to 100.")
        return self


class NodeTerm(AnyCaseModel):
    match_expressions: list[Expression] = []
    match_fields: list[Expression] = []

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not self.match_expressions and not self.match_fields:
            raise ValueError("an empty term matches no node. Give it matchExpressions or matchFields.")
        for rule in self.match_fields:
            if rule.key != "metadata.name" or rule.operator not in ("In", "NotIn") or len(rule.values) > 1:
                raise ValueError("matchFields takes the key metadata.name, In or NotIn, and one value.")
        return self


class NodeTerms(AnyCaseModel):
    node_selector_terms: Annotated[list[NodeTerm], Field(min_length=1, max_length=32)]


class PreferredNodeTerm(AnyCaseModel):
    weight: Weight
    preference: NodeTerm


class NodeAffinity(AnyCaseModel):
    required_during_scheduling_ignored_during_execution: NodeTerms | None = None
    preferred_during_scheduling_ignored_during_execution: list[PreferredNodeTerm] = []


class LabelSelector(AnyCaseModel):
    match_labels: Labels = {}
    match_expressions: list[Expression] = []

    @model_validator(mode="after")
    def _no_comparisons(self) -> Self:
        if any(expression.operator in ("Gt", "Lt") for expression in self.match_expressions):
            raise ValueError("a label selector takes the operators In, NotIn, Exists and DoesNotExist.")
        return self


class PodTerm(AnyCaseModel):
    topology_key: LabelKey
    label_selector: LabelSelector | None = None
    namespaces: list[Name] = []
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[LabelKey] = []
    mismatch_label_keys: list[LabelKey] = []


class PreferredPodTerm(AnyCaseModel):
    weight: Weight
    pod_affinity_term: PodTerm


class PodAffinity(AnyCaseModel):
    required_during_scheduling_ignored_during_execution: list[PodTerm] = []
    preferred_during_scheduling_ignored_during_execution: list[PreferredPodTerm] = []


class Affinity(AnyCaseModel):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Placement(AnyCaseModel):
    node_selector: Annotated[Labels, BeforeValidator(_selector, json_schema_input_type=Labels | str | list[str])] = {}
    """Labels that a node must have: a mapping, or `key=value`."""
    tolerations: Annotated[
        list[Toleration], BeforeValidator(listed, json_schema_input_type=list[Toleration | str] | Toleration | str)
    ] = []
    """Taints that the pods put up with: `key`, `operator`, `value`, `effect`, `tolerationSeconds`."""
    node_affinity: Annotated[
        list[NodeRule], BeforeValidator(listed, json_schema_input_type=list[NodeRule | str] | NodeRule | str)
    ] = []
    """Rules on node labels: `key`, `operator`, `values`, and `type: Preferred` with a `weight`."""
    affinity: Affinity | None = None
    """Kubernetes' own form, for pod affinity and for alternatives."""


class ClusterPlacement(Placement):
    enforce: Annotated[Literal["admissionPolicy", "runtimeClass"], AnyCase] | None = None
    """Extend the placement to Services that others deploy: `admissionPolicy` or `runtimeClass`."""
    runtime_handler: Name = "runc"
    """For `runtimeClass`: the container runtime's handler on the nodes."""
    policy_api_version: Annotated[Literal["v1beta1", "v1"], AnyCase] = "v1beta1"
    """For `admissionPolicy`: `v1beta1`, or `v1` from Kubernetes 1.36."""
