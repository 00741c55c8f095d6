"""The command that ships an image, by editing the stack's own files."""

from collections.abc import Callable
from pathlib import Path

import click
from pydantic import TypeAdapter, ValidationError

from knative_stack.cli.shared import open_stack, say, stack_option
from knative_stack.config import Stack, read_stack
from knative_stack.config.values import Image
from knative_stack.config.yamledit import edited
from knative_stack.desired.image_edits import image_edits, revision_name
from knative_stack.desired.image_uses import ImageUse, image_uses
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
    help="For a Service that names its revision: what follows its own name. Default: the new tag or digest.",
)
def set_image(name: str | None, repository: str, image: str | None, origin: str | None, suffix: str | None) -> None:
    """Change an image wherever the stack's own files declare it, keeping their comments and layout."""
    if bool(image) == bool(origin):
        raise click.UsageError("Give either NEW_IMAGE or --from STACK.")
    stack = open_stack(name)
    new = _checked(image or _declared_image(read_stack(stack.folder, str(origin)), repository))
    uses = [use for use in _uses_of(stack, repository) if use.image != new]
    if not uses:
        say(f"{stack.name} declares {new} already. Nothing was written.")
        return
    edits = image_edits(uses, new, suffix)
    files = {path: shown_from(stack.folder.resolve(), path) for path in edits}
    contents = {path: edited(path.read_bytes(), edits[path], shown) for path, shown in files.items()}
    _write_if(contents, lambda: _check_result(open_stack(name), repository, new))
    for use in uses:
        say(f"{use.user}: {use.image} → {new}")
    for revision in dict.fromkeys(use.revision for use in uses if use.revision):
        say(f"Revision {revision.name} → {revision_name(revision.service, new, suffix)}. Any split stays as it is.")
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


def _uses_of(stack: Stack, repository: str) -> list[ImageUse]:
    by_repository: dict[str, list[ImageUse]] = {}
    for use in image_uses(stack):
        by_repository.setdefault(ImageName.of(use.image).repository, []).append(use)
    if repository not in by_repository:
        choices = choose_from(repository, sorted(by_repository), "Its repositories, which have no tag")
        raise StackError(f"The stack {stack.name} declares no image of the repository {found(repository)}.{choices}")
    return by_repository[repository]


def _declared_image(stack: Stack, repository: str) -> str:
    first, *others = sorted({use.image for use in _uses_of(stack, repository)})
    if others:
        raise StackError(f"The stack {stack.name} has {', '.join([first, *others])}. Give one of them as NEW_IMAGE.")
    return first


def _check_result(stack: Stack, repository: str, image: str) -> None:
    """Raise if the old image is still declared. Only kustomize can say what an edited kustomization gives."""
    for use in image_uses(stack):
        if use.image != image and ImageName.of(use.image).repository == repository:
            raise StackError(
                f"{use.user} would keep {use.image}: something in {use.place.path.name} sets it after `images`, such "
                "as `replacements`. Change it there by hand."
            )


def _write_if(contents: dict[Path, bytes], check: Callable[[], None]) -> None:
    """Write the files, and put all of them back unless every one is written and the check passes."""
    originals: dict[Path, bytes] = {}

    def write(path: Path, content: bytes) -> None:
        write_atomically(path, content, mode=path.stat().st_mode)

    try:
        for path, content in contents.items():
            original = path.read_bytes()
            write(path, content)
            originals[path] = original
        check()
    except BaseException as error:
        for path, content in originals.items():
            write(path, content)
        if isinstance(error, StackError):
            raise StackError(f"{error}\nNo file was changed.") from None
        raise
