"""The one differ: what `pulumi up` will do to the live objects, field by field."""

from knative_stack.changes.changeset import Action, ChangeSet, ObjectChange, compare

__all__ = ["Action", "ChangeSet", "ObjectChange", "compare"]
