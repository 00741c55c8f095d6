"""The second opinion. Before each write, it asks the API server what the write would do, and holds that to the report.

It is given the report's entries as plain data, and shares no code with the differ that made them.
"""

from knative_stack.referee.rules import Entry, Listed, Referee, StoppedError

__all__ = ["Entry", "Listed", "Referee", "StoppedError"]
