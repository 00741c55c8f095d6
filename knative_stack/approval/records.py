"""Change records: a change, what the gate said of it, and once approved a signature. Readable, and meant for git."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from knative_stack.approval import storage
from knative_stack.approval.signatures import sign, signer
from knative_stack.changes.summary import Change, Data
from knative_stack.config.values import explain
from knative_stack.errors import StackError, dotted, found
from knative_stack.kube.objects import Obj, canonical_json, without_empty

FORMAT = 2
READABLE_FORMATS = (1, FORMAT)


class _Signed(Data):
    format: int
    change: Change
    notes: list[str] = []


@dataclass(frozen=True)
class Record:
    # Exactly as stored, since that is what the signature covers.
    content: Obj
    approver: str | None = None
    signature: str | None = None

    @classmethod
    def of(cls, change: Change, notes: list[str]) -> Self:
        return cls(_Signed(format=FORMAT, change=change, notes=notes).plain())

    @classmethod
    def read(cls, path: Path) -> Self:
        content = storage.load(path)
        if not isinstance(content, dict) or "format" not in content:
            raise StackError(f"{path} is not a change record. `knative-stack diff --save FILE` writes one.")
        if content["format"] not in READABLE_FORMATS:
            raise StackError(
                f"{path} has format {found(content['format'])}, and this knative-stack reads up to {FORMAT}. Upgrade it."
            )
        approver, signature = (content.pop(key, None) for key in ("approver", "signature"))
        try:
            _Signed.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            raise StackError(
                f"{path} is damaged: {dotted(first['loc'])} {explain(first)}. Save the change again."
            ) from None
        return cls(content, approver and str(approver), signature and str(signature))

    @cached_property
    def change(self) -> Change:
        return Change.model_validate(self.content["change"])

    @property
    def format(self) -> int:
        return int(self.content["format"])

    @property
    def notes(self) -> list[str]:
        return list(self.content.get("notes", []))

    def signed_by(self, keys: dict[str, str]) -> str | None:
        return signer(canonical_json(self.content), self.signature or "", keys)

    def signed_with(self, key: Path) -> Self:
        signed = replace(self, signature=sign(canonical_json(self.content), key))
        approvers = self.change.approvers.in_force or {}
        if not (name := signed.signed_by(approvers)):
            raise StackError(f"{key} is not the key of an approver ({', '.join(approvers)}). Nothing was written.")
        return replace(signed, approver=name)

    def write(self, path: Path) -> None:
        stored = self.content | without_empty({"approver": self.approver, "signature": self.signature})
        storage.store(path, stored)


def records_folder(project: Path, stack: str) -> Path:
    return project / "changes" / stack
