"""Read the receipt of a lost cluster from Pulumi's state, which keeps a copy until the next `up`."""

import json
import subprocess

from knative_stack.cluster.receipt import Receipt
from knative_stack.config import Stack
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import RECEIPT


def last_change_in_state(stack: Stack) -> str | None:
    """Return the id of the last completed change according to Pulumi's state, or None if that cannot be read."""
    command = ["pulumi", "stack", "export", "--non-interactive", "--stack", stack.name]
    try:
        done = subprocess.run(command, cwd=stack.folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        resources = json.loads(done.stdout)["deployment"]["resources"]
        receipts = [Receipt.of(each["outputs"]) for each in resources if each.get("id") == RECEIPT.key]
    except (OSError, subprocess.CalledProcessError, ValueError, KeyError, StackError):
        return None
    return next((receipt.change for receipt in receipts if receipt.stack == stack.label), None)
