"""Find the real release, or else fall back to the sample. Only the harness ever falls back."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, sample
from knative_stack.errors import StackError
from knative_stack.releases import Store
from knative_stack.releases.add import lock_release

REAL_VERSION = "v1.22.0"
# A mirror beside the checkout is used if there is one.
NEIGHBOUR = ROOT.parent / "shared" / "upstream"

NOTICE = """\
************************************************************************************************
* Knative's release files cannot be had here, so this run uses a small SAMPLE release instead. *
* It proves nothing about the real Knative. To use that, set KNATIVE_STACK_MIRROR.             *
************************************************************************************************"""


@dataclass(frozen=True)
class Source:
    version: str
    # The project lock that knows the sample.
    lock: Path | None = None

    @property
    def is_real(self) -> bool:
        return self.lock is None


def find_source(scratch: Path) -> Source:
    """Leaves KNATIVE_STACK_MIRROR, and for the sample KNATIVE_STACK_CACHE, set for this process and its children."""
    given = os.environ.get("KNATIVE_STACK_MIRROR", "")
    neighbour = [str(NEIGHBOUR)] if NEIGHBOUR.is_dir() else []
    for mirror in [given, *neighbour] if given else neighbour or [""]:
        os.environ["KNATIVE_STACK_MIRROR"] = mirror
        try:
            Store(scratch).pull(REAL_VERSION)
        except StackError:
            continue
        return Source(REAL_VERSION)
    sample.write_sample(scratch / "mirror")
    os.environ.update(KNATIVE_STACK_MIRROR=str(scratch / "mirror"), KNATIVE_STACK_CACHE=str(scratch / "store"))
    lock_release(store := Store(scratch), sample.VERSION)
    return Source(sample.VERSION, store.lock.path)
