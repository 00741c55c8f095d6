"""`knative-stack set-image`, which changes an image by editing the stack's own files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from pydantic import TypeAdapter, ValidationError

from knative_stack.cli.shared import open_stack, say, stack_option
from knative_stack.config import Stack, read_stack
from knative_stack.config.values import Image
from knative_stack.config.yamledit import edited
from knative_stack.desired.image_edits import image_edits, revision_name
from knative_stack.desired.image_uses import Address, Declarations, ImageUse, NamedRevision, read_declarations
from knative_stack.errors import StackError, choose_from, found
from knative_stack.files import shown_from, write_atomically
from knative_stack.kube.objects import ImageName


@click.command("set-image")
@stack_option
@click.argument("repository", metavar="OLD_REPOSITORY")
@click.argument("image", metavar="[NEW_IMAGE]", required=False)
@click.option("--from", "origin", metavar="STACK", help="Promote: take the image that this other stack declares.")
@click.option(
    "--revision-suffix",
    "suffix",
    metavar="TEXT",
    help="For a Service with a named revision: the part of that name after the Service's name. Default: "
    "the new tag or digest.",
)
def set_image(name: str | None, repository: str, image: str | None, origin: str | None, suffix: str | None) -> None:
    """Change an image wherever the stack's own files declare it, keeping their comments and layout."""
    if bool(image) == bool(origin):
        raise click.UsageError("Give either NEW_IMAGE or --from STACK.")
    stack = open_stack(name)
    new = _checked(image or _declared_image(read_stack(stack.folder, str(origin)), repository))
    before = read_declarations(stack)
    uses = [use for use in _uses_of(stack, before, repository) if use.image != new]
    if not uses:
        say(f"{stack.name} declares {new} already. Nothing was written.")
        return
    revisions = _new_revision_names(uses, new, suffix)
    edits = image_edits(uses, new, revisions)
    files = {path: shown_from(stack.folder.resolve(), path) for path in edits}
    contents = {path: edited(path.read_bytes(), edits[path], shown) for path, shown in files.items()}
    with _tentatively_written(contents):
        copies = _check_result(before, read_declarations(open_stack(name)), uses, new, revisions)
    for use in uses:
        say(f"{use.user}: {use.image} → {new}")
    for address in copies:
        say(f"{address}: {before.values[address]} → {new}")
    for revision, new_name in revisions.items():
        say(f"Revision {revision.name} → {new_name}. Any split stays as it is.")
    say(f"Wrote {', '.join(files.values())}")


def _checked(image: str) -> str:
    try:
        name = ImageName.of(TypeAdapter(Image).validate_python(image))
    except ValidationError:
        name = None
    if not name or not (name.tag or name.digest):
        raise StackError(
            f"Found {found(image)}, expected an image with a tag or a digest, such as registry.example.com/app:v2."
        )
    return image


def _uses_of(stack: Stack, declared: Declarations, repository: str) -> list[ImageUse]:
    by_repository: dict[str, list[ImageUse]] = {}
    for use in declared.uses:
        by_repository.setdefault(ImageName.of(use.image).repository, []).append(use)
    if repository not in by_repository:
        choices = choose_from(repository, sorted(by_repository), "Its repositories, which have no tag")
        raise StackError(f"The stack {stack.name} declares no image of the repository {found(repository)}.{choices}")
    return by_repository[repository]


def _declared_image(stack: Stack, repository: str) -> str:
    first, *others = sorted({use.image for use in _uses_of(stack, read_declarations(stack), repository)})
    if others:
        raise StackError(f"The stack {stack.name} has {', '.join([first, *others])}. Give one of them as NEW_IMAGE.")
    return first


def _new_revision_names(uses: list[ImageUse], image: str, suffix: str | None) -> dict[NamedRevision, str]:
    """Return a new name for each explicitly named revision.

    Revisions are immutable, so a new image needs a new name.
    """
    names = {use.revision: revision_name(use.revision.service, image, suffix) for use in uses if use.revision}
    for revision, name in names.items():
        if name == revision.name:
            raise StackError(
                f"The Service {revision.service} has a revision named {name} already, with another image, and Knative "
                "never changes a revision. Choose another name with --revision-suffix. No file was changed."
            )
    return names


def _check_result(
    before: Declarations, after: Declarations, uses: list[ImageUse], image: str, revisions: dict[NamedRevision, str]
) -> list[Address]:
    """Return the other fields that changed from the old image to the new one, for example through a YAML alias.

    Raise a StackError if an intended value did not change, or if anything else did. The check compares the declarations
    before and after the edit, because only kustomize knows what its edited files produce.
    """
    intended = {use.place.address: (use.user, use.place, image) for use in uses}
    intended |= {old.place.address: (f"The Service {old.service}", old.place, new) for old, new in revisions.items()}
    for address, (user, place, value) in intended.items():
        if (result := after.values.get(address)) != value:
            outcome = "keep" if result == before.values.get(address) else "get"
            raise StackError(
                f"{user} would {outcome} {result}, and not get {value}: something else in {place.path.name} sets it, "
                "such as `replacements` or a patch. Change it there by hand."
            )
    changed = [at for at in before.values | after.values if before.values.get(at) != after.values.get(at)]
    others = [address for address in changed if address not in intended]
    old_images = {use.image for use in uses}
    for address in others:
        if before.values.get(address) not in old_images or after.values.get(address) != image:
            # The values are left out, since they may be a Secret's.
            raise StackError(
                f"{address} would change too, through a YAML alias or through the kustomization. "
                "Make this change by hand."
            )
    return others


@contextmanager
def _tentatively_written(contents: dict[Path, bytes]) -> Iterator[None]:
    """Write the files, and restore all of them if a write fails or the `with` block raises."""
    originals: dict[Path, bytes] = {}

    def write(path: Path, content: bytes) -> None:
        write_atomically(path, content, mode=path.stat().st_mode)

    try:
        for path, content in contents.items():
            original = path.read_bytes()
            write(path, content)
            originals[path] = original
        yield
    except BaseException as error:
        for path, content in originals.items():
            write(path, content)
        if isinstance(error, StackError):
            raise StackError(f"{error}\nNo file was changed.") from None
        raise
