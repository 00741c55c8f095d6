"""Objects as plain data, and their identity."""

import hashlib
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import yaml

from knative_stack.plain import mapped

Obj = dict[str, Any]

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
_BUILT_IN = (
    "admissionregistration apiextensions apiregistration certificates coordination discovery flowcontrol.apiserver "
    "networking node rbac.authorization resource scheduling storage"
)
_BUILT_IN_GROUPS = {f"{group}.k8s.io" for group in _BUILT_IN.split()}


class ObjectRef(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Obj) -> Self:
        metadata = obj["metadata"]
        return cls(obj["apiVersion"].rpartition("/")[0], obj["kind"], metadata.get("namespace", ""), metadata["name"])

    @property
    def type(self) -> tuple[str, str]:
        return self.group, self.kind

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for an object that has no namespace."""
        return f"{self.namespace}/{self.name}".removeprefix("/")

    @property
    def is_custom(self) -> bool:
        """Whether neither Kubernetes nor Knative defines the kind, so that the meaning of its fields is unknown."""
        return not self.is_built_in and not self.group.endswith(".knative.dev")

    @property
    def is_built_in(self) -> bool:
        """Whether Kubernetes itself defines the kind."""
        return "." not in self.group or self.group in _BUILT_IN_GROUPS

    @property
    def qualified(self) -> str:
        """The object's name with its kind and API group, such as `Service.serving.knative.dev/shop/web`."""
        return f"{self.kind}.{self.group}/{self.key}" if self.group else str(self)

    @property
    def resource(self) -> str:
        """The kind as kubectl takes it, such as `deployment.apps`."""
        return f"{self.kind.lower()}.{self.group}".removesuffix(".")

    def kubectl(self, verb: str, context: str) -> str:
        """Return the start of a kubectl command for this object, quoted for a shell."""
        namespace = ["-n", self.namespace] if self.namespace else []
        return shlex.join(["kubectl", "--context", context, *namespace, verb, f"{self.resource}/{self.name}"])

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


Objects = dict[ObjectRef, Obj]
# The API version of each object. In a look-up, a reference with an empty name stands for all objects of its kind.
Listing = dict[ObjectRef, str]

PVC = ("", "PersistentVolumeClaim")
CONFIG_MAP = ("", "ConfigMap")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
CRD_API_VERSION = "apiextensions.k8s.io/v1"
CRON_JOB = ("batch", "CronJob")
DAEMON_SET = ("apps", "DaemonSet")
DEPLOYMENT = ("apps", "Deployment")
HPA = ("autoscaling", "HorizontalPodAutoscaler")
JOB = ("batch", "Job")
NAMESPACE = ("", "Namespace")
PDB = ("policy", "PodDisruptionBudget")
POD = ("", "Pod")
PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")
REPLICA_SET = ("apps", "ReplicaSet")
RUNTIME_CLASS = ("node.k8s.io", "RuntimeClass")
SECRET = ("", "Secret")
SERVICE = ("", "Service")
SERVICE_ACCOUNT = ("", "ServiceAccount")
STATEFUL_SET = ("apps", "StatefulSet")
VOLUME = ("", "PersistentVolume")
# The kinds that have `spec.replicas`, and that the `workloads` section of the config applies to.
REPLICATED = (DEPLOYMENT, STATEFUL_SET)
WEBHOOK_KINDS = [("admissionregistration.k8s.io", f"{each}WebhookConfiguration") for each in ("Mutating", "Validating")]

# The annotation that lists the objects which must be ready before this one is written.
DEPENDS_ON = "config.kubernetes.io/depends-on"


def targets_of(refs: Iterable[ObjectRef]) -> dict[ObjectRef, str]:
    """Return each object's name in reports and in the config.

    That is `Kind/namespace/name`. The API group is added if two objects would otherwise have the same name.
    """
    short = {ref: str(ref) for ref in refs}
    uses = Counter(short.values())
    return {ref: text if uses[text] == 1 else ref.qualified for ref, text in short.items()}


def service_at(host: str) -> ObjectRef | None:
    """Return the Service behind a host such as `web.shop.svc.cluster.local`, or None for an external host."""
    match = re.match(r"([^.]+)\.([^.]+)\.svc(\.|$)", host)
    return ObjectRef(*SERVICE, match[2], match[1]) if match else None


def labels(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def condition(obj: Obj, name: str) -> Obj:
    """Return the status condition of this type, or an empty mapping if there is none."""
    status = obj.get("status")
    listed = status.get("conditions") if isinstance(status, dict) else None
    # A custom resource's status may have any shape.
    well_formed = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return next((each for each in well_formed if each.get("type") == name), {})


def controller_of(obj: Obj) -> ObjectRef | None:
    """Return the object's controlling owner, or None. The result always has the object's own namespace."""
    for owner in obj["metadata"].get("ownerReferences") or []:
        if owner.get("controller"):
            group = owner["apiVersion"].rpartition("/")[0]
            return ObjectRef(group, owner["kind"], obj["metadata"].get("namespace", ""), owner["name"])
    return None


def without_empty(mapping: Obj) -> Obj:
    return {key: value for key, value in mapping.items() if value not in (None, {}, [])}


def with_integers(value: Any) -> Any:
    """Return a copy with floats such as 2.0 turned into integers. Pulumi passes every number as a float."""
    return mapped(value, lambda item: int(item) if isinstance(item, float) and item.is_integer() else item)


def canonical_json(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(value: Any) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()


_NUMERIC = re.compile(r"[-+.]*(\d[-+.\d_eE]*|0[xXoObB]\w+|\d{4}-\d\d?-\d.*)")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML does not quote "1e3", "09" or "y", and Pulumi or kubectl would not read those back as strings.
    risky = text in ("y", "Y", "n", "N") or _NUMERIC.fullmatch(text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else '"' if risky else None)


_Dumper.add_representer(str, _represent_text)


def to_yaml(value: Any, *, inline: bool = False) -> str:
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1_000_000, default_flow_style=inline
    )


class ImageName(NamedTuple):
    repository: str
    tag: str
    digest: str

    @classmethod
    def of(cls, image: str) -> "ImageName":
        name, _, digest = image.partition("@")
        # A colon before the last slash is that of the registry's port.
        path, slash, last = name.rpartition("/")
        last, _, tag = last.partition(":")
        return cls(path + slash + last, tag, digest)
