"""The release store's commands."""

import click

from knative_stack.cli.shared import open_store, progress, say


@click.group()
def releases() -> None:
    """List, lock and download Knative's release files."""


@releases.command("list")
def list_versions() -> None:
    """List the locked versions, and where their files are."""
    store = open_store()
    for version in store.lock.versions:
        files = store.lock.files(version)
        places = {"vendored": store.vendored, "stored": store.stored}
        have = [name for name, place in places.items() if all(place(file).exists() for file in files)]
        lock = "project's lock" if version in store.lock.own else "package's lock"
        say(f"{version:<10} Kourier {files[-1].tag:<10} {lock}   {', '.join(have) or 'not downloaded'}")


@releases.command()
@click.argument("version", required=False)
@click.option("--all", "every", is_flag=True, help="Every locked version. With --vendor, this also prunes that folder.")
@click.option("--vendor", is_flag=True, help="Also put the files in vendor/, to commit.")
def pull(version: str | None, every: bool, vendor: bool) -> None:
    """Download and verify a version; with none, those that the project's stacks use."""
    from knative_stack.cli.shared import open_stack, stack_names

    if version and every:
        raise click.UsageError("Give a VERSION or --all, not both.")
    store = open_store()
    wanted = (
        store.lock.versions
        if every
        else [version]
        if version
        else [open_stack(n).config.version for n in stack_names()]
    )
    for each in dict.fromkeys(wanted):
        store.pull(each, vendor=vendor)
        say(f"{each} is verified{', and in vendor/' * vendor}.")
    for path in store.prune_vendor() if every and vendor else ():
        progress(f"Removed {path}, which the lock does not list.")


@releases.command()
@click.argument("version")
@click.option("--kourier", metavar="VERSION", help="Kourier's version, if it is not Serving's.")
def lock(version: str, kourier: str | None) -> None:
    """Add a release to the project's releases.lock.json."""
    from knative_stack.config.stack import with_v
    from knative_stack.releases.add import lock_release

    store, version = open_store(), with_v(version)
    added = lock_release(store, version, kourier and with_v(kourier))
    say(f"{version} is locked in {store.lock.path.name}. Commit it." if added else f"{version} is locked already.")


@releases.command()
@click.argument("version")
def paths(version: str) -> None:
    """Print the absolute paths of a version's verified files, in apply order."""
    from knative_stack.releases import release_paths

    say("\n".join(map(str, release_paths(version))))
