"""The gate, as the first step of a Pulumi program."""

import contextlib
import os
import shlex
import signal
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime.config import get_config_env, is_config_secret

from knative_stack.checks import Level
from knative_stack.checks.network.tls import check_new_certificates
from knative_stack.cluster.waits import patience
from knative_stack.components.engine import check_same_as_preview, is_targeted, require_hooks
from knative_stack.components.secrets import decrypted_values
from knative_stack.components.state import (
    State,
    check_state,
    export_command,
    export_resources,
    is_provider_object,
    state_of,
)
from knative_stack.config import Stack, StackConfig, read_stack, secrets, validate
from knative_stack.config.pulumi_files import CONFIG_FILE_VARIABLE, NAMESPACE
from knative_stack.config.sources import parsed
from knative_stack.errors import ConfigError, Problem, StackError, printable
from knative_stack.execution.preflight import preflight
from knative_stack.execution.writes import Writes
from knative_stack.gate import Plan, review
from knative_stack.knative.serving.names import SERVING_NAMESPACE
from knative_stack.releases import Store
from knative_stack.report import as_text
from knative_stack.steps import Step, Verb

# To Pulumi, this exit status means a failure that needs no further message.
_FAILED_AND_SAID_WHY = 32


@dataclass(frozen=True)
class StackPlan(Plan):
    """The gate's plan, with what only the Pulumi program knows."""

    state: State
    writes: Writes


def gate(config: StackConfig | Mapping[str, Any] | None = None, *, save: Path | None = None) -> StackPlan:
    """Report what `up` will change, and stop the program on a refusal or, in `up`, a missing approval.

    Call it before any resource is registered. Without `config`, it reads the stack's `knative-stack:` keys.
    With `save`, a preview writes the change there, for `knative-stack approve --record`.
    """
    _end_quietly_when_interrupted()
    with clean_errors():
        require_hooks()
        patience()  # A bad value must stop `up` before its first write, and not at its first wait.
        with ThreadPoolExecutor(1) as background:
            exported = background.submit(export_resources, export_command())
            plan = review(_stack(config), Store(Path.cwd(), pulumi.log.info))
            _stop_if_refused(plan)
            state = state_of(plan, exported.result())
        writes = Writes(plan.client, plan.facts, decrypted_values(plan.facts))
        plan = plan.with_findings("tls", check_new_certificates(plan.facts, writes.secret_values))
        plan = preflight(plan.with_findings("state", check_state(plan, state)), writes)
        _stop_if_refused(plan)
        pulumi.log.info(for_pulumi(as_text(plan.report)))
        _check_command(plan)
        if save and pulumi.runtime.is_dry_run():
            plan.report.record().write(save)
    return StackPlan(**vars(plan), state=state, writes=writes)


def _stop_if_refused(plan: Plan) -> None:
    if plan.report.having(Level.REFUSE):
        pulumi.log.info(for_pulumi(as_text(plan.report)))
        raise StackError("The gate refuses this change, for the reasons in its report. Nothing was written.")


def _check_command(plan: Plan) -> None:
    """Raise if the running Pulumi command may not carry out the plan."""
    if is_targeted() and any(not _is_providers(plan, step) for step in plan.steps):
        raise StackError(
            "This change has steps that are not Pulumi resources, so --target and --exclude cannot select among them. "
            "Nothing was written.\n  Run the command without those options."
        )
    if plan.steps and not plan.writes_receipt:
        raise StackError(
            f"The stack keeps its inventory in the namespace {SERVING_NAMESPACE}, which is gone. Nothing was written.\n"
            f"  Create it first: kubectl --context {shlex.quote(plan.context)} create namespace {SERVING_NAMESPACE}"
        )
    check_same_as_preview(plan.context, plan.fingerprint)
    if not pulumi.runtime.is_dry_run() and (blocking := plan.report.having(Level.BLOCK)):
        raise StackError(f"Nothing was written. {blocking[0].message.splitlines()[0]}")


def _is_providers(plan: Plan, step: Step) -> bool:
    return step.verb == Verb.APPLY and is_provider_object(plan, step.ref)


@contextlib.contextmanager
def clean_errors() -> Iterator[None]:
    """Turn our errors into a RunError. That ends the program with no traceback and, unlike an exit, deletes nothing."""
    try:
        yield
    except (StackError, OSError) as error:
        raise pulumi.RunError(for_pulumi(str(error))) from None


def _end_quietly_when_interrupted() -> None:
    """When a step fails, the engine interrupts the program, and Python would print a traceback below the real error."""
    is_our_process = threading.current_thread() is threading.main_thread()
    if is_our_process and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(_FAILED_AND_SAID_WHY))


def for_pulumi(text: str) -> str:
    """Return the text as it can be logged. Pulumi would take `<{%` for the start of one of its colour codes."""
    return printable(text).replace("<{%", "<{\\u0025")


def _stack(config: StackConfig | Mapping[str, Any] | None) -> Stack:
    """Return the stack with the program's own config, or else with what Pulumi gave the program."""
    name = pulumi.get_stack()
    if config is None:
        config_file = os.environ.get(CONFIG_FILE_VARIABLE)
        ours, others = _from_pulumi()
        return read_stack(Path.cwd(), name, ours, Path(config_file) if config_file else None, others)
    model = config if isinstance(config, StackConfig) else validate(config)
    if model.secrets:
        message = "can come only from the stack's own config, which Pulumi decrypts. Call gate() with no config."
        raise ConfigError([Problem((secrets.SECTION,), message)])
    return Stack(name, model, Path.cwd(), pulumi.get_project())


def _from_pulumi() -> tuple[dict[str, Any], dict[str, Any]]:
    """Return our keys without their namespace, and all other keys. Raise if ours are encrypted outside `secrets`."""
    values, others, problems = {}, {}, []
    for key, text in {**get_config_env(), **pulumi.runtime.config.CONFIG.get()}.items():
        namespace, _, name = key.rpartition(":")
        if namespace != NAMESPACE:
            others[key] = parsed(text)
            continue
        values[name] = parsed(text)
        if is_config_secret(key) and name != secrets.SECTION:
            problems.append(Problem((name,), secrets.ONLY_UNDER_SECRETS))
    if problems:
        raise ConfigError(problems)
    return values, others
