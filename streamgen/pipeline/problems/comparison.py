"""Which problems only one of two runs over the same events raises."""

import math
from collections import defaultdict

from streamgen.pipeline.problems.problem import Member, Problem
from streamgen.pipeline.problems.problems import Problems


def only_in(own: Problems, other: Problems) -> list[Problem]:
    """Return the problems that `other` has no match for: one as grave, of a key at that time."""
    theirs: defaultdict[str | None, list[tuple[Member, bool]]] = defaultdict(list)
    for problem in other:
        for member in problem.members:
            theirs[member.key].append((member, problem.is_critical))
    return [
        problem
        for problem in own
        if not any(
            is_critical >= problem.is_critical and _overlap(member, match)
            for member in problem.members
            for match, is_critical in theirs[member.key]
        )
    ]


def _overlap(one: Member, other: Member) -> bool:
    """Records have no times, but one that opens at the same event has the same id."""
    if one.start is None or other.start is None:
        return one.id == other.id
    ends = (math.inf if own.end is None else own.end for own in (one, other))
    return max(one.start, other.start) <= min(ends)
