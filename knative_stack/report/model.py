"""What a report holds."""

from knative_stack.approval.records import Record
from knative_stack.changes.summary import Change, Data
from knative_stack.checks import Finding, Level
from knative_stack.errors import StackError
from knative_stack.kube.objects import Obj


class Report(Data):
    change: Change
    findings: list[Finding] = []
    approved_by: str | None = None

    def having(self, level: Level) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == level]

    @property
    def exit_code(self) -> int:
        approvers = self.change.approvers
        # An install that has never had a receipt has no approvers to differ from.
        policy_differs = self.change.follows is not None and approvers.before != approvers.after
        return 2 if self.having(Level.REFUSE) else int(self.change.has_differences or policy_differs)

    def record(self) -> Record:
        """With what an approver should know, and without what is only a step on the way to `up`."""
        if self.having(Level.REFUSE):
            raise StackError("The gate refuses this change, so it was not recorded. Mend that first.")
        return Record.of(self.change, [f.message for f in self.findings if f.level in (Level.NOTE, Level.WARN)])

    def as_json(self) -> Obj:
        return {"stack": self.change.stack, "id": self.change.id, "exitCode": self.exit_code, **self.plain()}
