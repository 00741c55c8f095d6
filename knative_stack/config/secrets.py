"""Secrets whose values are in Pulumi's encrypted config. The model has only the ciphertexts."""

import base64
import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from knative_stack.config.pulumi_files import NAMESPACE
from knative_stack.config.values import DataKey, Model, Sorted, matching
from knative_stack.errors import ConfigError, Problem
from knative_stack.kube.objects import DNS_LABEL, DNS_NAME
from knative_stack.plain import children, walk

SECTION = "secrets"
ONLY_UNDER_SECRETS = (
    "is a secret, and reports and change records get committed. Put it under secrets, and use secretKeyRef."
)
# What Go and Python put in place of a byte that is not UTF-8.
_NOT_TEXT = re.compile("[\ufffd\ud800-\udfff]")


class Encrypted(Model):
    secure: Annotated[str, Field(min_length=1)]
    """The value's ciphertext, as `pulumi config set --secret --path` writes it."""


def _not_empty(keys: dict[str, Encrypted]) -> dict[str, Encrypted]:
    if not keys:
        raise ValueError("has no keys. Set one, or remove the Secret.")
    return keys


SecretName = Annotated[str, matching(f"{DNS_LABEL}/{DNS_NAME}", "namespace/name, such as shop/db", 317)]
Secrets = Annotated[
    dict[SecretName, Annotated[dict[DataKey, Encrypted], Sorted, AfterValidator(_not_empty)]],
    Sorted,
]


def set_command(secret: str = "NAMESPACE/NAME", key: str = "KEY") -> str:
    """Return the command that asks for the key's value and encrypts it into the stack's file."""
    path = f"{NAMESPACE}:{SECTION}[{json.dumps(secret)}][{json.dumps(key)}]"
    return f"pulumi config set --secret --path {shlex.quote(path)}"


def encoded(secret: str, decrypted: Mapping[str, Any]) -> dict[str, str]:
    """Return a Secret's decrypted values in base64.

    Raise a ConfigError for a value that was not UTF-8, because Pulumi has corrupted it.
    """
    damaged = [key for key, value in decrypted.items() if _NOT_TEXT.search(str(value))]
    if damaged:
        raise ConfigError(_damaged(secret, key) for key in damaged)
    return {key: base64.b64encode(str(value).encode()).decode() for key, value in decrypted.items()}


def _damaged(secret: str, key: str) -> Problem:
    return Problem(
        (SECTION, secret, key),
        "is not UTF-8 text, or has U+FFFD in it. Pulumi's config holds only text, and puts that character in place of "
        f"any other bytes. Encode the value, as with base64, decode it in the app, and set it again: "
        f"{set_command(secret, key)}",
    )


def _not_a_mapping(*name: str) -> Problem:
    message = "must be a mapping whose values are encrypted one by one."
    return Problem((SECTION, *name), f"{message} Remove it, and for each key run: {set_command(*name)}")


def encryption_problems(values: Mapping[str, Any]) -> Iterator[Problem]:
    """Yield a problem for each unencrypted value under `secrets`, and for each encrypted value elsewhere.

    No message quotes a value.
    """
    for section, value in values.items():
        if section != SECTION:
            encrypted = [key for key, item in walk(value, (section,)) if list(children(item)) == ["secure"]]
            yield from (Problem(key, ONLY_UNDER_SECRETS) for key in encrypted)
        elif value not in (None, ""):
            yield from _unencrypted(value)


def _unencrypted(secrets: Any) -> Iterator[Problem]:
    if not _is_plain_mapping(secrets):
        yield _not_a_mapping()
        return
    for name, keys in secrets.items():
        if not _is_plain_mapping(keys):
            yield _not_a_mapping(name)
        elif not all(map(_is_encrypted, keys.values())):
            # The message omits the keys, because in an unquoted `{a: b,c}` the end of a value becomes a key.
            message = f"has a value that is not encrypted. Remove it, and run: {set_command(name)}"
            yield Problem((SECTION, name), message)


def _is_encrypted(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["secure"] and isinstance(value["secure"], str)


def _is_plain_mapping(value: Any) -> bool:
    return isinstance(value, dict) and not _is_encrypted(value)
