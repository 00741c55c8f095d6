"""Who may sign changes."""

import base64
from typing import Annotated

from pydantic import AfterValidator

from knative_stack.config.values import Model, Sorted, matching


def _public_key(text: str) -> str:
    """The type and the key, without the comment."""
    try:
        kind, blob = text.split()[:2]
        if base64.b64decode(blob, validate=True)[4:].startswith(kind.encode()):
            return f"{kind} {blob}"
    except ValueError:
        pass
    # What was found is left out: it may be a private key.
    raise ValueError("is not an SSH public key. Paste the one line of a .pub file, such as ssh-ed25519 AAAA…")


class ApprovalConfig(Model):
    required: bool = False
    """Whether `up` needs a signed change."""
    approvers: Annotated[
        dict[
            Annotated[str, matching(r"\w[-\w.@]*", "a name of letters, digits, -, _, . and @", 64)],
            Annotated[str, AfterValidator(_public_key)],
        ],
        Sorted,
    ] = {}
    """SSH public keys by name."""
