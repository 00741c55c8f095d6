"""The gate, as the first step of a Pulumi program."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime.config import get_config_env, is_config_secret

from knative_stack.checks import Level
from knative_stack.components.state import export_command, export_resources, with_state
from knative_stack.config import Stack, StackConfig, read_stack, validate
from knative_stack.config.load import NAMESPACE, refuse_secrets
from knative_stack.errors import StackError, printable
from knative_stack.gate import Plan, review
from knative_stack.releases import Store
from knative_stack.report import as_text


def gate(config: StackConfig | Mapping[str, Any] | None = None, *, save: Path | None = None) -> Plan:
    """Report what `up` will change, and stop the program on a refusal or, in `up`, a missing approval.

    Call it before any resource is registered. Without `config`, it reads the stack's `knative-stack:` keys.
    With `save`, a preview writes the change there, for `knative-stack approve --record`.
    """
    with clean_errors():
        with ThreadPoolExecutor(1) as background:
            exported = background.submit(export_resources, export_command())
            plan = with_state(review(_stack(config), Store(Path.cwd(), pulumi.log.info)), exported.result())
        pulumi.log.info(for_pulumi(as_text(plan.report)))
        if plan.report.having(Level.REFUSE):
            raise StackError("The gate refuses this change, for the reasons in its report. Nothing was written.")
        if not pulumi.runtime.is_dry_run() and (held := plan.report.having(Level.HOLD)):
            raise StackError(f"Nothing was written. {held[0].message.splitlines()[0]}")
        if save and pulumi.runtime.is_dry_run():
            plan.report.record().write(save)
    return plan


@contextlib.contextmanager
def clean_errors() -> Iterator[None]:
    """A RunError ends the program with no traceback and, unlike an early exit, deletes nothing."""
    try:
        yield
    except (StackError, OSError) as error:
        raise pulumi.RunError(for_pulumi(str(error))) from None


def for_pulumi(text: str) -> str:
    """Pulumi would take `<{%` for the start of one of its colour codes."""
    return printable(text).replace("<{%", "<{\\u0025")


def _stack(config: StackConfig | Mapping[str, Any] | None) -> Stack:
    name = pulumi.get_stack()
    if config is not None:
        model = config if isinstance(config, StackConfig) else validate(config)
        return Stack(name, model, Path.cwd(), pulumi.get_project())
    given = {**get_config_env(), **pulumi.runtime.config.CONFIG.get()}
    own = {key.removeprefix(f"{NAMESPACE}:"): key for key in given if key.startswith(f"{NAMESPACE}:")}
    refuse_secrets(name for name, key in own.items() if is_config_secret(key))
    return read_stack(Path.cwd(), name, {name: _parsed(given[key]) for name, key in own.items()})


def _parsed(text: str) -> Any:
    """Pulumi hands on mappings and lists as JSON, and anything else as it is."""
    try:
        return json.loads(text) if text.startswith(("{", "[")) else text
    except ValueError:
        return text
