"""The steps between releases that break an install."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.kube.knative import MIN_VERSION_VARIABLE, version_of
from knative_stack.kube.objects import CRD, DEPLOYMENT
from knative_stack.kube.paths import Item, containers, get
from knative_stack.releases.lock import version_key
from knative_stack.releases.release import NEWEST_KNOWN_MINOR


def check_step(facts: Facts) -> Iterator[Finding]:
    """Every Deployment counts, since an interrupted upgrade leaves them at two versions."""
    target, live = facts.desired.release.version, facts.live.objects
    deployments = [ref for ref in facts.desired.release.objects if ref.type == DEPLOYMENT and ref in live]
    if unlabelled := [ref for ref in deployments if not version_of(live[ref])]:
        yield warn(f"The version of {some(unlabelled)} is unknown, so the step to {target} is not checked.")
    major, minor, _ = version_key(target)
    for installed in sorted({v for ref in deployments if (v := version_of(live[ref]))}):
        if (start := version_key(installed))[0] != major or abs(start[1] - minor) > 1:
            step = 1 if minor > start[1] else -1
            stops = [f"v{major}.{between}.x" for between in range(start[1] + step, minor, step)]
            yield refuse(
                f"{installed} is installed, and Knative goes one minor version at a time.\n"
                f"  The steps, with an `up` for each: {' → '.join([installed, *stops, target])}\n"
                "  `knative-stack releases list` has the exact versions."
            )
            return


def check_kubernetes(facts: Facts) -> Iterator[Finding]:
    release, running = facts.desired.release, facts.live.kubernetes
    if version_key(release.version)[:2] > NEWEST_KNOWN_MINOR:
        yield warn(f"The oldest Kubernetes that {release.version} starts on is not known here. Read its release notes.")
    if not release.minimum_kubernetes:
        return
    floors = {
        str(get(container, ("env", Item("name", MIN_VERSION_VARIABLE), "value")) or release.minimum_kubernetes)
        for ref, obj in release.objects.items()
        for path in containers(obj)
        if (container := get(facts.desired.objects.get(ref), path))
    }
    floor = max(floors, key=version_key, default=release.minimum_kubernetes)
    if version_key(running) < version_key(floor):
        major, minor, _ = version_key(running)
        yield refuse(
            f"The cluster runs Kubernetes {running}, and the pods of {release.version} exit below {floor}.\n"
            f"  Upgrade Kubernetes or, at your own risk, set knative-stack:kubernetesMinVersion: v{major}.{minor}.0"
        )
    elif version_key(running) < version_key(release.minimum_kubernetes):
        yield warn(
            f"{release.version} supports Kubernetes from {release.minimum_kubernetes} on, and this is {running}."
        )


def check_stored_versions(facts: Facts) -> Iterator[Finding]:
    for ref, wanted in facts.desired.objects.items():
        stored = get(facts.live.objects.get(ref), ("status", "storedVersions")) if ref.type == CRD else None
        if stored and (dropped := set(stored) - {version["name"] for version in wanted["spec"]["versions"]}):
            yield refuse(
                f"{ref} would drop {', '.join(sorted(dropped))}, in which objects may still be stored.\n"
                "  First run the storage version migration of the installed release: serving-post-install-jobs.yaml."
            )


def list_leftovers(facts: Facts) -> Iterator[Finding]:
    for ref in facts.strays:
        yield warn(
            f"{ref} is from the release that was installed, and not the stack's. Delete it with kubectl afterwards."
        )
    for ref in facts.changes.retained:
        yield warn(
            f"{ref} is no longer declared. It is kept, with all that is in it: delete it, or remove its stack label."
        )
