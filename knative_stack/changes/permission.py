"""The rule that holds Pulumi to the report. The engine asks it before each write, in a preview too."""

from enum import StrEnum

from knative_stack.changes.changeset import Action


class Operation(StrEnum):
    """What Pulumi is about to do to one object."""

    CREATE = "create"
    UPDATE = "update"
    # To create an object that its state has and that still exists. Pulumi would go on to delete it.
    REPLACE = "replace"
    DELETE = "delete"


# What Pulumi may do to an object, by the action that the report lists for it. Whether it writes a live object by
# creating over it or by updating it depends on its state, which may have been lost or may lag behind.
_ALLOWED = {
    None: set[Operation](),
    Action.CREATE: {Operation.CREATE, Operation.UPDATE},
    Action.ADOPT: {Operation.CREATE, Operation.UPDATE},
    Action.CHANGE: {Operation.CREATE, Operation.UPDATE},
    Action.REPLACE: {Operation.DELETE, Operation.CREATE, Operation.REPLACE},
    Action.DELETE: {Operation.DELETE},
}


def is_permitted(operation: Operation, listed: Action | None, *, as_declared: bool, loses_fields: bool) -> bool:
    """Whether Pulumi may do this to an object for which the report lists `listed`.

    It may not if the operation `loses_fields` that the report does not list. Short of that, an object that is
    `as_declared` may be written again, since that only brings Pulumi's state up to date.
    """
    if loses_fields:
        return False
    if operation in (Operation.CREATE, Operation.UPDATE) and as_declared:
        return True
    return operation in _ALLOWED[listed]
