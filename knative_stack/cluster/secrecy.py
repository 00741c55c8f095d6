"""Mask Secret values in the cluster's messages and logs. If the values are unknown, the text is withheld."""

from collections.abc import Iterable, Mapping

from knative_stack.cluster.client import ApiError, Client
from knative_stack.cluster.snapshot import look_up
from knative_stack.kinds.references import outside_secrets, secret_uses
from knative_stack.knative.serving.names import KNATIVE_SERVICE, SERVICE_API_VERSION
from knative_stack.kube.masking import values_of, without_values
from knative_stack.kube.objects import SECRET, Obj, ObjectRef
from knative_stack.kube.ownership import ownership
from knative_stack.kube.paths import get

# The prefix with which Knative quotes a container's termination message.
_CONTAINERS_WORDS = "Container failed with: "


class Censor:
    """Masks Secret values in text. It caches the Secrets that it reads, so create a new one for each poll.

    `known` has objects that were read earlier. The values of the Secrets among them are masked too.
    """

    def __init__(self, client: Client, known: Mapping[ObjectRef, Obj] = {}, declared: Iterable[ObjectRef] = ()) -> None:
        self._client, known = client, dict(known)  # Another wait may be adding to it.
        self._earlier = {ref: obj for ref, obj in known.items() if ref.type == SECRET}
        self._stacks_own = {ref for ref in (*known, *declared) if ref.type == SECRET}
        self._current: dict[ObjectRef, Obj | None] = {}
        self._forbidden: set[ObjectRef] = set()

    def quote(self, text: str, source: Obj, since: str | None = None) -> str:
        """Return a message or log line of `source`, a pod or a workload, with Secret values masked or withheld.

        `since` is the start time of the container that wrote the text. If a Secret has changed since then, the text may
        contain an old value that cannot be masked.
        """
        if text and (reason := self._why_unknown(source, since)):
            return f"(not shown, because {reason})"
        return self._masked(text, source)

    def status(self, text: str, obj: Obj) -> str:
        """Return the text with Secret values masked in each of the object's condition messages that it quotes."""
        messages = {str(each["message"]) for each in get(obj, ("status", "conditions")) or [] if each.get("message")}
        if not (quoted := sorted((each for each in messages if each in text), key=len, reverse=True)):
            return text
        message, revisions = quoted[0], self._revisions(obj)
        shown = message
        for source in (obj, *revisions):
            is_a_containers = source is not obj and _CONTAINERS_WORDS in message
            shown = self.quote(
                shown, source, get(source, ("metadata", "creationTimestamp")) if is_a_containers else None
            )
        return shown.join(self.status(rest, obj) for rest in text.split(message))

    def _revisions(self, obj: Obj) -> list[Obj]:
        """Return the revisions that a Knative Service can report on. An older one may read other Secrets."""
        ref = ObjectRef.of(obj)
        if ref.type != KNATIVE_SERVICE:
            return []
        names = {target.get("revisionName") for target in get(obj, ("spec", "traffic")) or []}
        names.add(get(obj, ("status", "latestCreatedRevisionName")))
        refs = [ref._replace(kind="Revision", name=name) for name in sorted(filter(None, names))]
        return [revision for each in refs if (revision := self._client.get(SERVICE_API_VERSION, each))]

    def _why_unknown(self, source: Obj, since: str | None) -> str | None:
        """Return why the secret values available to `source` cannot be known, or None if they can."""
        if volumes := outside_secrets(source):
            return f"it may contain a value from the volume {volumes[0]}"
        for (ref, _), _, is_optional in secret_uses(source):
            secret = self._secret(ref)
            if ref in self._forbidden:
                return f"it may contain a value of {ref}, which you may not read"
            if since and not secret and not is_optional:
                return f"it may contain a value of {ref}, which has been deleted"
            if since and secret and _last_written(secret) > since:
                return f"it may contain an earlier value of {ref}"
        return None

    def _masked(self, text: str, source: Obj) -> str:
        if not text:
            return text
        # A pod can also read a Secret through the API, so the stack's other Secrets in the namespace are masked too.
        namespace = ObjectRef.of(source).namespace
        refs = {use.reference.target for use in secret_uses(source)}
        refs |= {ref for ref in self._stacks_own if ref.namespace == namespace}
        secrets = [secret for ref in refs for secret in (self._secret(ref), self._earlier.get(ref)) if secret]
        return without_values(text, {value for secret in secrets for value in values_of(secret)})

    def _secret(self, ref: ObjectRef) -> Obj | None:
        if ref not in self._current:
            existing, forbidden = look_up(self._client, {ref: "v1"})
            self._current[ref] = existing.get(ref)
            self._forbidden |= forbidden
        return self._current[ref]


def describe_refusal(client: Client, error: ApiError, sent: Obj, live: Obj | None) -> str:
    """Return the API server's reason for refusing a write. An admission webhook may quote a Secret's values in it."""
    reason = error.answer or str(error)
    if ObjectRef.of(sent).type == SECRET:
        return without_values(reason, [*values_of(sent), *values_of(live or {})])
    return Censor(client).quote(reason, sent)


def _last_written(secret: Obj) -> str:
    """Return the latest time at which the Secret's data may have changed, as a sortable timestamp."""
    writes = [manager.time for manager in ownership(secret, ("data",)).managers]
    return str(max([secret["metadata"].get("creationTimestamp", ""), *writes]))
