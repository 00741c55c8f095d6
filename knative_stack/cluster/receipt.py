"""What the gate remembers from run to run. The program cannot read Pulumi's state, so the cluster has it."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from knative_stack.cluster.inventory import Listing, as_lines, from_lines
from knative_stack.errors import StackError
from knative_stack.kube.bookkeeping import RECEIPT
from knative_stack.kube.objects import Obj

FORMAT = 1

_KEY = "receipt.json"


@dataclass(frozen=True)
class Receipt:
    stack: str
    # The last completed change.
    change: str
    version: str
    # None where no approval is required.
    approvers: dict[str, str] | None
    objects: Listing
    # The release that kubectl had installed, while fields that it alone declared may remain.
    adopted_from: str | None = None
    # The sections of the config that cannot be read back from the objects.
    config: Obj = field(default_factory=dict)

    @classmethod
    def of(cls, config_map: Obj) -> Self:
        try:
            stored = json.loads(config_map["data"][_KEY])
            if (found := stored.pop("format")) != FORMAT:
                raise StackError(f"{RECEIPT} has format {found}, and this knative-stack reads {FORMAT}. Upgrade it.")
            return cls(**stored | {"objects": from_lines(stored["objects"])})
        except (ValueError, LookupError, TypeError, AttributeError):
            raise StackError(
                f"{RECEIPT} is damaged. See “A lost key, or a damaged receipt” in docs/recovery.md."
            ) from None

    def manifest(self) -> Obj:
        """It has none of Knative's labels, so Knative's webhook has no say in it."""
        stored = {"format": FORMAT, **asdict(self), "objects": as_lines(self.objects)}
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": RECEIPT.name, "namespace": RECEIPT.namespace},
            "data": {_KEY: json.dumps(stored, indent=1, sort_keys=True)},
        }
