"""Run pytest in two lanes, where each can have a network of its own. Knative's controller always binds one port.

A lane reaches only its own loopback, so all that the tests download is fetched first.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.source import find_source
from knative_stack.knative.catalog import PRODUCTS
from knative_stack.releases import Store
from knative_stack.sandbox.tools import Tools

OLD_PULUMI = ("pulumi-core==3.125.0", "pulumi-sdk-python==3.125.0")
S3_SERVER = ("rclone",)

_LANES = 2
_OWN_NETWORK = ("unshare", "--map-root-user", "--net")
_INSIDE = "--inside-a-lane"
_SET_FLAGS, _UP = 0x8914, 1


def fetch_everything() -> None:
    tools = Tools(lambda text: print(text, file=sys.stderr))
    for packages in (OLD_PULUMI, S3_SERVER):
        tools.conda(packages)
    tools.module_of("controller")
    with tempfile.TemporaryDirectory() as scratch:
        if find_source(Path(scratch)).is_real:
            for store in map(Store(Path(scratch)).of, PRODUCTS):
                for version in store.lock.versions:
                    store.pull(version, options=store.lock.options(version))


def can_have_own_network() -> bool:
    probe = [*_OWN_NETWORK, "true"]
    return bool(shutil.which(probe[0])) and subprocess.run(probe, capture_output=True, check=False).returncode == 0


def main(arguments: list[str]) -> None:
    if arguments[:1] == [_INSIDE]:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))
        os.execv(sys.executable, [sys.executable, *arguments[1:]])
    lanes = []
    if can_have_own_network():
        fetch_everything()
        python = " ".join([*_OWN_NETWORK, sys.executable, "-m", "harness.lanes", _INSIDE])
        lanes = ["--dist=loadfile", f"--tx={_LANES}*popen//python={python}"]
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *lanes, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
