"""The release store's commands."""

import contextlib
from pathlib import Path

import click

from knative_stack.cli.outdated import outdated
from knative_stack.cli.shared import open_stack, open_store, progress, say, stack_names
from knative_stack.config.pulumi_files import Project
from knative_stack.config.stack import with_v
from knative_stack.errors import StackError, choose_from
from knative_stack.knative.catalog import addon_names, parts_of
from knative_stack.knative.serving.product import SERVING
from knative_stack.releases import release_paths
from knative_stack.releases.add import lock_release


def _known_addons(context: click.Context, option: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name not in addon_names():
            raise click.BadParameter(f"there is no add-on {name}.{choose_from(name, addon_names())}")
    return names


addon_option = click.option(
    "--addon",
    "addons",
    metavar="NAME",
    multiple=True,
    callback=_known_addons,
    help="Also the file of this add-on. It can be given several times.",
)


@click.group()
def releases() -> None:
    """List, lock and download Knative's release files."""


@releases.command("list")
def list_versions() -> None:
    """List the locked versions, and where their files are."""
    store = open_store()
    for version in store.lock.versions:
        files = store.lock.files(version)
        places = []
        if all(store.vendored(file).exists() for file in files):
            places.append("vendored")
        if all(store.stored(file).exists() for file in files):
            places.append("stored")
        own_versions = " ".join(f"{file.part.title} {file.tag:<10}" for file in files if file.part.has_own_version)
        lock = "project's lock" if version in store.lock.own else "package's lock"
        say(f"{version:<10} {own_versions} {lock}   {', '.join(places) or 'not downloaded'}")


@releases.command()
@click.argument("version", required=False)
@click.option("--all", "every", is_flag=True, help="Every locked version. With --vendor, this also prunes that folder.")
@click.option("--vendor", is_flag=True, help="Also put the files in vendor/, to commit.")
@addon_option
def pull(version: str | None, every: bool, vendor: bool, addons: tuple[str, ...]) -> None:
    """Download and verify a version; with none, those that the project's stacks use. Their add-ons are included."""
    if version and every:
        raise click.UsageError("Give a VERSION or --all, not both.")
    store = open_store()
    if every:
        versions = store.lock.versions
    elif version:
        versions = [version]
    else:
        versions = [open_stack(name).config.version for name in stack_names()]
    in_use = _options_in_use()
    for each in dict.fromkeys(versions):
        locked_and_used = [addon for addon in store.lock.options(each) if addon in in_use]
        store.pull(each, vendor=vendor, options=[*addons, *locked_and_used])
        say(f"{each} is verified, and in vendor/." if vendor else f"{each} is verified.")
    if every and vendor:
        for path in store.prune_vendor():
            progress(f"Removed {path}, which the lock does not list.")


def _options_in_use() -> set[str]:
    """The options of this folder's stacks. A stack that cannot be read must not keep a release from being pulled."""
    addons: set[str] = set()
    for name in Project.read(Path.cwd()).stacks():
        with contextlib.suppress(StackError):
            addons.update(open_stack(name).config.options)
    return addons


@releases.command()
@click.argument("version")
def lock(version: str, **own_versions: str | None) -> None:
    """Add a release to the project's releases.lock.json, or add the add-ons that its entry lacks."""
    store, version = open_store(), with_v(version)
    given = {name.replace("_", "-"): with_v(own) for name, own in own_versions.items() if own}
    added = lock_release(store, version, given)
    say(f"{version} is locked in {store.lock.path.name}. Commit it." if added else f"{version} is locked already.")


lock.params += [
    click.Option([f"--{part.name}"], metavar="VERSION", help=f"{part.title}'s version, if it is not Serving's.")
    for part in parts_of(SERVING)
    if part.has_own_version
]


@releases.command()
@click.argument("version")
@addon_option
def paths(version: str, addons: tuple[str, ...]) -> None:
    """Print the absolute paths of a version's verified files, in apply order."""
    say("\n".join(map(str, release_paths(version, addons=addons))))


releases.add_command(outdated)
