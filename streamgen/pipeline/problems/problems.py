"""Joining incidents into problems as they are recorded. docs/problems.md gives the rules."""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Self

from streamgen.core.durations import MINUTE
from streamgen.pipeline.incidents.ledger import Incident, reaches
from streamgen.pipeline.problems.dependencies import Dependencies
from streamgen.pipeline.problems.onsets import Onsets
from streamgen.pipeline.problems.problem import PREFIX, Member, Problem

#: So often may an incident be joined to another by chance.
_LEVEL = 0.05
# A fault spreads within this long, or so many events; and so many times that along a known link.
_REACH, _REACH_EVENTS, _LINKED = 10.0 * MINUTE, 3.0, 3.0
MOST_INCIDENTS = 200_000


class Problems:
    """A critical problem keeps its id and its members. One of warnings may yet join another.

    Beyond `most` incidents, the oldest problems that have ended are forgotten.

    >>> problems = Problems()
    >>> for key, start in [("db", "09:10"), ("web", "09:12"), ("mail", "15:00")]:
    ...     change = {"id": key, "key": key, "status": "opened", "start": f"2025-01-06T{start}Z"}
    ...     _ = problems.add(change)
    >>> [problem.record()["keys"] for problem in problems]
    [['db', 'web'], ['mail']]
    """

    def __init__(
        self, depends_on: Mapping[str, Sequence[str]] | None = None, most: int = MOST_INCIDENTS
    ) -> None:
        self._dependencies, self._most = Dependencies(depends_on or {}), most
        self._problems: dict[str, Problem] = {}
        self._members: dict[str, tuple[Member, Problem]] = {}
        #: A member of each group that the pipeline has made, of peers or of an outage.
        self._groups: dict[str, Member] = {}
        self._onsets: defaultdict[Hashable, Onsets] = defaultdict(Onsets)
        #: The open incidents of the keys that each name in `depends_on` stands for.
        self._open: defaultdict[str, dict[Member, None]] = defaultdict(dict)
        self._forget_at = most

    @classmethod
    def of(cls, changes: Iterable[Incident], depends_on: Mapping[str, Sequence[str]]) -> Self:
        """Return the problems of a whole log, with none forgotten."""
        problems = cls(depends_on, most=sys.maxsize)
        for change in changes:
            problems.add(change)
        return problems

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._problems.values())

    def get(self, name: str) -> Problem | None:
        """Return the problem with this id, or that took in one with this id or this incident."""
        known = self._members.get(name) or self._members.get(name.removeprefix(PREFIX))
        return known[1] if known else None

    def add(self, change: Incident) -> Problem:
        """Take an incident's next change, and return its problem."""
        if is_new := change["id"] not in self._members:
            problem = Problem(PREFIX + change["id"], self._dependencies, [Member.of(change)])
            self._problems[problem.id] = problem
            self._members[change["id"]] = problem.members[0], problem
        member, problem = self._members[change["id"]]
        if has_grown := not (is_new or member.is_critical) and reaches(change, "critical"):
            self._unlist(member)  # or it would be its own company
        member.update(change)
        if is_new or has_grown:
            problem = problem if problem.is_critical else self._place(member, problem)
            self._list(member)
        problem.touch(member)
        for name in self._dependencies.names(member.key):
            self._open[name][member] = None
            if not member.is_open:
                del self._open[name][member]
        if len(self._members) > self._forget_at:
            self._forget()
        return problem

    def _place(self, member: Member, own: Problem) -> Problem:
        """Move a problem that has not paged into one of the member's kin, if it has any."""
        host = own
        for other in self._kin(member):
            problem = self._members[other.id][1]
            if problem.is_critical or (host is own and len(own.members) == 1):
                host = problem
            if host.is_critical:
                break
        if host is not own:
            del self._problems[own.id]
            host.members += own.members
            self._members |= {one.id: (one, host) for one in own.members}
        return host

    def _kin(self, member: Member) -> Iterator[Member]:
        """Yield the incidents that have the same cause, by the strongest evidence first."""
        if (mate := self._groups.get(member.group, member)) is not member:
            yield mate
            return
        # Such a record comes with its problem, which was worked out from a whole log.
        if member.group.startswith(PREFIX):
            return
        graph, start = self._dependencies, member.start
        needs = sorted(graph.needs(member.key))
        for name in needs:
            yield from islice(reversed(self._open[name]), 1)
        if start is None:
            return
        reach = max(_REACH, _REACH_EVENTS * member.pace)
        links = [
            *(("is", name) for name in needs),
            *(("needs", n) for n in graph.names(member.key)),
        ]
        for link in filter(self._onsets.__contains__, links):
            yield from (other for _, other in self._onsets[link].near(start, _LINKED * reach))
        since = min(self._onsets["all"].first, start)
        tests: list[tuple[Hashable, float, float]] = [
            *((("part", *part), _LINKED, _LEVEL / len(member.parts)) for part in member.parts),
            *([("critical", 1.0, _LEVEL)] if member.is_critical else []),
            ("all", 1.0, _LEVEL),
        ]
        for kind, times, level in tests:
            if onsets := self._onsets.get(kind):
                found = onsets.beyond_chance(start, member.pace, times * reach, since, level)
                # A storm's first few were not yet beyond chance, and the rest must not split up.
                yield from sorted(found, key=lambda own: -len(self._members[own.id][1].members))

    def _kinds(self, member: Member) -> list[Hashable]:
        """Name each list of onsets that a member belongs in."""
        graph = self._dependencies
        return [
            "all",
            *(["critical"] if member.is_critical else []),
            *(("part", *part) for part in member.parts),
            *(("is", name) for name in graph.names(member.key)),
            *(("needs", name) for name in graph.needs(member.key)),
        ]

    def _list(self, member: Member) -> None:
        self._groups.setdefault(member.group, member)
        if (start := member.start) is not None:
            for kind in self._kinds(member):
                self._onsets[kind].add(member, start)

    def _unlist(self, member: Member) -> None:
        if (start := member.start) is not None:
            for kind in self._kinds(member):
                self._onsets[kind].remove(member, start)
                if not self._onsets[kind]:
                    del self._onsets[kind]

    def _forget(self) -> None:
        for problem in [own for own in self._problems.values() if not own.is_open]:
            if len(self._members) <= 0.9 * self._most:
                break
            del self._problems[problem.id]
            for member in problem.members:
                del self._members[member.id]
                self._groups.pop(member.group, None)
                self._unlist(member)
        self._forget_at = max(self._most, len(self._members) + self._most // 10)
