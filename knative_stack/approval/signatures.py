"""SSH signatures, made and checked by ssh-keygen."""

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from knative_stack.errors import StackError

_NAMESPACE = ("-n", "knative-stack")


def sign(message: bytes, key: Path) -> str:
    """Return the signature. `key` is a private key, a hardware key's handle, or the .pub of a key in the agent."""
    # Standard error stays the user's: a hardware key asks for its touch there.
    done = _ssh_keygen(["sign", "-q", "-f", str(key), *_NAMESPACE], message, stderr=None)
    if done.returncode:
        raise StackError(
            f"ssh-keygen could not sign with {key}. "
            "Give a private key with Unix line endings, or the .pub of one in your agent."
        )
    return done.stdout.decode()


def signer(message: bytes, signature: str, keys: Mapping[str, str]) -> str | None:
    """Return the name of the key that signed exactly this message, or None."""
    with tempfile.TemporaryDirectory() as folder:
        allowed, signed = Path(folder, "allowed"), Path(folder, "signature")
        signed.write_bytes(signature.encode())
        for name, key in keys.items():
            allowed.write_bytes(f"approver {key}\n".encode())
            arguments = ["verify", "-f", str(allowed), "-I", "approver", "-s", str(signed), *_NAMESPACE]
            if not _ssh_keygen(arguments, message, stderr=subprocess.DEVNULL).returncode:
                return name
    return None


def _ssh_keygen(arguments: list[str], message: bytes, stderr: int | None) -> subprocess.CompletedProcess[bytes]:
    try:
        command = ["ssh-keygen", "-Y", *arguments]
        return subprocess.run(command, input=message, stdout=subprocess.PIPE, stderr=stderr, check=False)
    except FileNotFoundError:
        raise StackError("Approvals need ssh-keygen, which is not on PATH. Install OpenSSH 8.2 or later.") from None
