"""Giving each change its problem's id as its group, and never another than was first sent."""

from collections.abc import Sequence

from streamgen.notify.receiver import Pending
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.ledger import Incident, Ledger, reaches
from streamgen.pipeline.problems.problem import Problem
from streamgen.pipeline.problems.problems import Problems


class Grouping:
    """`sent` has the group of each incident that was sent, until its problem ends.

    All else is worked out again from `history`, the changes that were taken before.
    """

    def __init__(self, config: PipelineConfig, sent: Pending, history: Sequence[Incident]) -> None:
        self._sent, self._least = sent, config.notify.min_severity
        self._problems = Problems(config.depends_on)
        for change in history:
            self._problems.add(change)
        # The topic may have lost a problem's first incident, or `depends_on` may have changed.
        each = ((self._problems.get(name), group) for name, group in sent.entries.items())
        self._renamed = {problem.id: group for problem, group in each if problem}

    def keep_recorded_groups(self, history: Sequence[Incident]) -> None:
        """Note that the open incidents were sent with their records' own groups."""
        for incident in Ledger((change, None) for change in history).open():
            if reaches(incident, self._least):
                self._sent.put(incident["id"], incident.get("group") or incident["id"])

    def take(self, changes: Sequence[Incident]) -> list[Incident]:
        """Return the next changes, as receivers are to have them."""
        for change in changes:
            self._problems.add(change)
        return self.label(changes)

    def label(self, changes: Sequence[Incident]) -> list[Incident]:
        """Return changes that are known already, with their `group`, `origin` and `problem`."""
        labelled, touched = [], set[Problem]()
        for change in changes:
            name, group = change["id"], self._sent.entries.get(change["id"])
            if problem := self._problems.get(name):
                touched.add(problem)
                group = group or self._renamed.get(problem.id, problem.id)
                if name not in self._sent.entries and reaches(change, self._least):
                    self._sent.put(name, group)
                change = change | {"origin": problem.ranked[0].key, "problem": problem.message}
            labelled.append(change | {"group": group or name})
        for problem in (own for own in touched if not own.is_open):
            for name in self._sent.entries.keys() & {member.id for member in problem.members}:
                self._sent.remove(name)
        return labelled
