"""Which files make up each release. The package has a lock, and a project may add its own."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from knative_stack.errors import StackError
from knative_stack.files import write_atomically

FORMAT = 1
PROJECT_LOCK = "releases.lock.json"
GITHUB = "https://github.com/"

# In apply order. The number keeps that order wherever the files are listed.
ASSETS = {
    "1-serving-crds.yaml": "knative/serving",
    "2-serving-core.yaml": "knative/serving",
    "3-kourier.yaml": "knative-extensions/net-kourier",
}

VERSION = re.compile(r"v\d{1,4}\.\d{1,4}\.\d{1,4}", re.ASCII)
_SHA256 = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class LockedFile:
    version: str
    name: str
    url: str
    sha256: str
    # Of the file's documents as canonical JSON. It lets a cached parse be verified like the file itself.
    parsed_sha256: str = ""

    @property
    def tag(self) -> str:
        """The file's own version. Kourier's need not be Serving's."""
        return self.url.split("/")[-2].removeprefix("knative-")


def version_key(version: str) -> tuple[int, ...]:
    """The numbers of `v1.34.3`, `v1.34.3+k3s1` or `1.33.5-eks-113cf36`."""
    match = re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?", version)
    if not match:
        raise StackError(f"Cannot read {version!r} as a version such as v1.22.0.")
    return tuple(int(number) for number in match.groups("0"))


def asset_url(name: str, version: str) -> str:
    return f"{GITHUB}{ASSETS[name]}/releases/download/knative-{version}/{name.partition('-')[2]}"


class Lock:
    def __init__(self, project: Path) -> None:
        self.path = project / PROJECT_LOCK
        self.packaged = _read(Path(__file__).with_name(PROJECT_LOCK))
        self.own = _read(self.path) if self.path.exists() else {}
        for version in self.packaged.keys() & self.own.keys():
            if [f.sha256 for f in self.packaged[version]][:2] != [f.sha256 for f in self.own[version]][:2]:
                raise StackError(
                    f"{self.path} and knative-stack's own lock have different checksums for Serving {version}. "
                    "Find out why, then remove the project's entry."
                )

    @property
    def versions(self) -> list[str]:
        return sorted(self.packaged | self.own, key=version_key)

    def files(self, version: str) -> list[LockedFile]:
        # The project's entry wins, so that a newer package never moves a stack to another Kourier.
        files = (self.packaged | self.own).get(f"v{version.removeprefix('v')}")
        if not files:
            raise StackError(
                f"{version} is not a locked release. Locked: {', '.join(self.versions)}.\n"
                f"  To add one: knative-stack releases lock VERSION"
            )
        return files

    def add(self, files: list[LockedFile]) -> None:
        self.own[files[0].version] = files
        releases = {
            version: {f.name: {"url": f.url, "sha256": f.sha256, "parsedSha256": f.parsed_sha256} for f in entry}
            for version, entry in sorted(self.own.items(), key=lambda item: version_key(item[0]))
        }
        write_atomically(self.path, json.dumps({"format": FORMAT, "releases": releases}, indent=2).encode() + b"\n")


def _read(path: Path) -> dict[str, list[LockedFile]]:
    try:
        lock = json.loads(path.read_bytes())
        if lock["format"] != FORMAT:
            raise StackError(f"{path} has format {lock['format']}, and this knative-stack reads {FORMAT}. Upgrade it.")
        releases = {
            version: [
                LockedFile(
                    version, name, files[name]["url"], files[name]["sha256"], files[name].get("parsedSha256", "")
                )
                for name in ASSETS
            ]
            for version, files in lock["releases"].items()
        }
        for file in (file for files in releases.values() for file in files):
            if not (VERSION.fullmatch(file.version) and _SHA256.fullmatch(file.sha256) and file.url.startswith(GITHUB)):
                raise ValueError(f"{file.version} needs an exact version, and a GitHub URL and SHA-256 for {file.name}")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise StackError(f"{path} is not a release lock: {reason}. Restore it from version control.") from None
    return releases
