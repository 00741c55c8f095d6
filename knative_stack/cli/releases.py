"""The release store's commands."""

import contextlib
from pathlib import Path

import click

from knative_stack.cli.outdated import outdated
from knative_stack.cli.shared import open_stack, open_store, progress, say, stack_names
from knative_stack.config.pulumi_files import Project
from knative_stack.config.stack import with_v
from knative_stack.desired.manifest_files import pinned_url
from knative_stack.errors import ConfigError, StackError, choose_from
from knative_stack.knative.catalog import PRODUCTS, addon_names, named_release, parts_of
from knative_stack.knative.model import Product
from knative_stack.knative.serving.product import SERVING
from knative_stack.releases import release_paths
from knative_stack.releases.add import lock_release
from knative_stack.releases.store import PinnedUrl


def _product_named(context: click.Context, option: click.Parameter, name: str) -> Product:
    return next(product for product in PRODUCTS if product.name == name)


def _check_addons(product: Product, names: tuple[str, ...]) -> None:
    for name in names:
        if name not in (known := addon_names(product)):
            raise click.BadParameter(f"there is no add-on {name}.{choose_from(name, known)}", param_hint="'--addon'")


addon_option = click.option(
    "--addon",
    "addons",
    metavar="NAME",
    multiple=True,
    help="Include the file of this add-on. You can repeat this option.",
)
product_option = click.option(
    "--product",
    type=click.Choice([product.name for product in PRODUCTS], case_sensitive=False),
    default=SERVING.name,
    callback=_product_named,
    help="The product that VERSION refers to. Default: serving.",
)


@click.group()
def releases() -> None:
    """List, lock and download Knative's release files."""


@releases.command("list")
def list_versions() -> None:
    """List the locked versions, and where their files are."""
    for store in map(open_store().of, PRODUCTS):
        for version in store.lock.versions:
            files = store.lock.files(version)
            places = []
            if all(store.vendored(file).exists() for file in files):
                places.append("vendored")
            if all(store.stored(file).exists() for file in files):
                places.append("stored")
            own_versions = " ".join(f"{f.part.title} {f.tag:<10}" for f in files if f.part.has_own_version)
            name = f"{named_release(store.lock.product, version):<10} {own_versions}"
            lock = "project's lock" if version in store.lock.own else "package's lock"
            say(f"{name:<29} {lock}   {', '.join(places) or 'not downloaded'}")


@releases.command()
@click.argument("version", required=False)
@click.option(
    "--all", "every", is_flag=True, help="Use every locked version. With --vendor, this also prunes that folder."
)
@click.option("--vendor", is_flag=True, help="Also put the files in vendor/, to commit.")
@addon_option
@product_option
def pull(version: str | None, every: bool, vendor: bool, addons: tuple[str, ...], product: Product) -> None:
    """Download and verify a version; with none, all that the project's stacks use, add-ons and URLs included."""
    if version and every:
        raise click.UsageError("Give a VERSION or --all, not both.")
    _check_addons(product, addons)
    in_use = _options_in_use()
    for store in map(open_store().of, [product] if version else PRODUCTS):
        own = store.lock.product
        if version:
            versions = [version]
        elif every:
            versions = store.lock.versions if own in (SERVING, product, *in_use) else []
        else:
            configs = [open_stack(name).config for name in stack_names()]
            versions = [config.versions[own] for config in configs if own in config.versions]
        for each in dict.fromkeys(versions):
            locked_and_used = [option for option in store.lock.options(each) if option in in_use.get(own, ())]
            store.pull(each, vendor=vendor, options=[*(addons if own is product else ()), *locked_and_used])
            say(f"{named_release(own, each)} is verified{', and in vendor/' if vendor else ''}.")
        for path in store.prune_vendor() if every and vendor else ():
            progress(f"Removed {path}, which the lock does not list.")
    if not version:
        _pull_urls(vendor=vendor, every=every)


def _pull_urls(*, vendor: bool, every: bool) -> None:
    """Download the files that the stacks' `manifests` reference by URL.

    With both `every` and `vendor`, also remove the vendored files that no stack uses.
    """
    store, names = open_store(), list(Project.read(Path.cwd()).stacks())
    files: dict[PinnedUrl, str] = {}
    are_all_known = bool(names)
    for name in names:
        try:
            stack = open_stack(name)
            if mistakes := [problem for problem in stack.mistakes if problem.key[:1] == ("manifests",)]:
                raise ConfigError(stack.locate(mistakes))
        except StackError as error:
            if not every:
                raise
            progress(f"Skipped the URLs of {name}: {error}")
            are_all_known = False
            continue
        files |= {pinned_url(entry, store): entry.title for entry in stack.config.manifests if entry.url}
    for file, title in files.items():
        store.pull_file(file, vendor=vendor)
        say(f"{title} is verified{', and in vendor/' if vendor else ''}.")
    for path in store.prune_vendored_urls(files) if every and vendor and are_all_known else ():
        progress(f"Removed {path}, which no stack uses.")


def _options_in_use() -> dict[Product, set[str]]:
    """Return the optional parts that the project's stacks use, by product.

    A stack that cannot be read is skipped, so that it does not prevent a release from being pulled.
    """
    options: dict[Product, set[str]] = {}
    for name in Project.read(Path.cwd()).stacks():
        with contextlib.suppress(StackError):
            config = open_stack(name).config
            options.setdefault(SERVING, set()).update(config.options)
            for product, section in config.products.items():
                options.setdefault(product, set()).update(section.addons)
    return options


@releases.command()
@click.argument("version")
@product_option
def lock(version: str, product: Product, **own_versions: str | None) -> None:
    """Add a release to the project's releases.lock.json, or add the add-ons that its entry lacks."""
    store, version = open_store().of(product), with_v(version)
    given = {name.replace("_", "-"): with_v(own) for name, own in own_versions.items() if own}
    added = lock_release(store, version, given)
    name = named_release(product, version)
    say(f"{name} is locked in {store.lock.path.name}. Commit it." if added else f"{name} is locked already.")


lock.params += [
    click.Option([f"--{part.name}"], metavar="VERSION", help=f"{part.title}'s version, if it is not Serving's.")
    for part in parts_of(SERVING)
    if part.has_own_version
]


@releases.command()
@click.argument("version")
@addon_option
@product_option
def paths(version: str, addons: tuple[str, ...], product: Product) -> None:
    """Print the absolute paths of a version's verified files, in apply order."""
    _check_addons(product, addons)
    say("\n".join(map(str, release_paths(version, addons=addons, product=product))))


releases.add_command(outdated)
