"""Upgrades and downgrades that would break an install."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.knative.catalog import addons_key, named_release, product_of
from knative_stack.knative.model import Part, version_of
from knative_stack.knative.serving.names import MIN_VERSION_VARIABLE
from knative_stack.knative.serving.product import STORAGE_MIGRATION
from knative_stack.knative.settings.model import minor_of, version_key
from knative_stack.kube.objects import CRD, DEPLOYMENT, Objects
from knative_stack.kube.paths import Item, containers, get
from knative_stack.releases import Release


def check_releases(facts: Facts) -> Iterator[Finding]:
    """Check each product's version against the installed one, the known releases and the cluster's Kubernetes."""
    for release in facts.desired.release.by_product:
        yield from _check_step(release, facts.live.objects)
        yield from _warn_if_unknown(release)
        yield from _check_kubernetes(facts, release)


def _check_step(release: Release, live: Objects) -> Iterator[Finding]:
    """Refuse to skip a minor version. Every Deployment counts: an interrupted upgrade leaves them at two versions."""
    target = release.version
    versions = {ref: version_of(live[ref]) for ref in release.objects if ref.type == DEPLOYMENT and ref in live}
    if unlabelled := [ref for ref, version in versions.items() if not version]:
        yield warn(f"The version of {some(unlabelled)} is unknown, so the version change to {target} is not checked.")
    # An add-on may skip versions: it stores no data, and one that is several versions behind could not catch up.
    installed = {version for ref, version in versions.items() if version and not release.owners[ref].addon}
    for version in sorted(installed):
        if _is_too_far(version, target):
            yield refuse(
                f"{named_release(release.product, version)} is installed, "
                "and Knative can move only one minor version at a time.\n"
                f"  The steps, with an `up` for each: {' → '.join(_steps(version, target))}\n"
                "  `knative-stack releases list` has the exact versions."
            )
            return


def _is_too_far(start: str, end: str) -> bool:
    start_major, start_minor, _ = version_key(start)
    end_major, end_minor, _ = version_key(end)
    return start_major != end_major or abs(start_minor - end_minor) > 1


def _steps(start: str, end: str) -> list[str]:
    """Return the two versions, with each minor version that lies between them."""
    _, start_minor, _ = version_key(start)
    major, end_minor, _ = version_key(end)
    direction = 1 if end_minor > start_minor else -1
    between = [f"v{major}.{minor}.x" for minor in range(start_minor + direction, end_minor, direction)]
    return [start, *between, end]


def note_end_of_support(facts: Facts) -> Iterator[Finding]:
    """Note that the release is no longer supported. The change is not at fault, so only `verify --strict` fails."""
    if sentence := facts.desired.release.unsupported:
        yield note(sentence)


def _warn_if_unknown(release: Release) -> Iterator[Finding]:
    """Say what cannot be checked for a release that is newer than this version of knative-stack."""
    if minor_of(release.version) > release.product.newest_known:
        lifetime = "" if release.has_known_lifetime else "; when its support ends"
        yield warn(
            f"{release.title} is newer than this knative-stack, which cannot check the oldest Kubernetes that it "
            f"starts on; its new settings and flags, and what a change of those restarts{lifetime}. "
            "Read its release notes, or upgrade knative-stack."
        )


def _check_kubernetes(facts: Facts, release: Release) -> Iterator[Finding]:
    """Refuse a Kubernetes version on which Knative's pods would exit. Warn if they start only through an override."""
    running, supported = facts.live.kubernetes, release.minimum_kubernetes
    if not supported:
        return
    needed = _oldest_that_all_start_on(facts, release, supported)
    if version_key(running) < version_key(needed):
        major, minor, _ = version_key(running)
        yield refuse(
            f"The cluster runs Kubernetes {running}, and the pods of {release.title} exit below {needed}.\n"
            f"  Upgrade Kubernetes or, at your own risk, set: knative-stack:kubernetesMinVersion: v{major}.{minor}.0"
        )
    elif version_key(running) < version_key(supported):
        yield warn(f"{release.title} supports Kubernetes from {supported} on, and this is {running}.")


def _oldest_that_all_start_on(facts: Facts, release: Release, supported: str) -> str:
    """Return the oldest Kubernetes on which every container starts. A variable can override a container's minimum."""
    minimums = []
    for ref, upstream in release.objects.items():
        for path in containers(upstream):
            if container := get(facts.desired.objects.get(ref), path):
                override = get(container, ("env", Item("name", MIN_VERSION_VARIABLE), "value"))
                minimums.append(override or supported)
    return max(minimums, key=version_key, default=supported)


def check_stored_versions(facts: Facts) -> Iterator[Finding]:
    """Refuse a CRD that drops a version in which objects may be stored. The API server would reject it during `up`."""
    for ref, wanted in facts.desired.objects.items():
        if ref.type != CRD:
            continue
        stored = get(facts.live.objects.get(ref), ("status", "storedVersions")) or []
        kept = [version["name"] for version in wanted["spec"]["versions"]]
        if dropped := sorted(set(stored) - set(kept)):
            owner = facts.desired.owner(ref)
            remedy = _how_to_migrate(facts, owner) if owner else "Migrate them, or keep that version."
            yield refuse(f"{ref} would drop {', '.join(dropped)}, in which objects may still be stored.\n  {remedy}")


def _how_to_migrate(facts: Facts, owner: Part) -> str:
    installed = version_of(facts.live.objects.get(product_of(owner).controller)) or "the installed version"
    return (
        f"First migrate them: stay at {installed}, add {STORAGE_MIGRATION.addon} to {addons_key(owner)}, and run "
        "`pulumi up`."
    )


def list_leftovers(facts: Facts) -> Iterator[Finding]:
    """Warn of each object that is no longer wanted, and that `up` will not delete."""
    for ref in facts.leftovers:
        yield warn(
            f"{ref} belongs to the previously installed release, and the stack does not manage it. "
            "Delete it with kubectl afterwards."
        )
    for ref in facts.changes.retained:
        yield warn(
            f"{ref} is no longer declared. It stays, with all of its contents, until `removals` says keep or delete."
        )
