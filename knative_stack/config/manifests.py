"""An entry of `manifests`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, model_serializer

from knative_stack.config.values import Model, Text, listed, matching
from knative_stack.kube.objects import DNS_LABEL


class ManifestEntry(Model):
    path: str
    """A file, a folder, a kustomization's folder or a glob. An entry may also be this text alone."""
    namespace: Annotated[Text, matching(DNS_LABEL, "a namespace's name, such as shop", 63)] | None = None
    """For the objects that name none. Without it they go into `default`."""

    @classmethod
    def from_shorthand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_serializer
    def _as_written(self) -> str | dict[str, str]:
        """Return the short form if that says it all. Receipts store it."""
        return {"path": self.path, "namespace": self.namespace} if self.namespace else self.path


Manifests = Annotated[list[ManifestEntry], BeforeValidator(listed, json_schema_input_type=list[ManifestEntry | str])]
