"""When incidents began, and whether chance explains that one began near others."""

import math
import statistics
from bisect import bisect_left, bisect_right
from itertools import pairwise

from streamgen.pipeline.problems.problem import Member

# The usual rate is counted over so many reaches, which is a day unless events are slow. Its gamma
# prior is worth a fifth of an incident in six of them.
_BINS, _PRIOR_ONSETS, _PRIOR_BINS = 144, 0.2, 6.0
_NEAREST = 16


class Onsets:
    """The starts of the incidents that have something in common, in order."""

    __slots__ = ("_members", "_rate", "_starts")

    def __init__(self) -> None:
        self._starts: list[float] = []
        self._members: list[Member] = []
        self._rate: tuple[tuple[float, ...], tuple[float, float]] | None = None

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def first(self) -> float:
        return self._starts[0] if self._starts else math.inf

    def add(self, member: Member, start: float) -> None:
        self._starts.insert(at := bisect_right(self._starts, start), start)
        self._members.insert(at, member)

    def remove(self, member: Member, start: float) -> None:
        at = self._members.index(member, bisect_left(self._starts, start))
        del self._starts[at], self._members[at]

    def near(self, start: float, reach: float) -> list[tuple[float, Member]]:
        """Return the few that began nearest to `start`, with their gaps, nearest first."""
        at = bisect_right(self._starts, start)
        around = slice(max(at - _NEAREST, 0), at + _NEAREST)
        each = zip(self._starts[around], self._members[around], strict=True)
        found = [(abs(own - start), member) for own, member in each if abs(own - start) <= reach]
        return sorted(found, key=lambda pair: pair[0])

    def beyond_chance(
        self, start: float, pace: float, reach: float, since: float, level: float
    ) -> list[Member]:
        """Return the nearest ones, if so many so near have a chance below `level`.

        `since` is the start of the pipeline's first incident.
        """
        near = self.near(start, reach)
        for gap in dict.fromkeys(gap for gap, _ in near):
            count = bisect_right(self._starts, start + gap) - bisect_left(self._starts, start - gap)
            count = max(count, 1)  # rounding may have left out the one that set the gap
            onsets, seconds = self._usual(start, reach, since)
            # A start is known only to one event. Each further count is one more try.
            if is_rare(count, onsets, (gap + pace) / seconds, level / count**2):
                return [member for own, member in near if own <= gap]
        return []

    def _usual(self, start: float, reach: float, since: float) -> tuple[float, float]:
        """Return the gamma posterior of the rate before `start`, as onsets and seconds."""
        end = (start // reach - 1.0) * reach
        bins = int(min(max((end - since) / reach + 1.0, 0.0), _BINS))
        if self._rate is None or self._rate[0] != (end, reach, bins):
            edges = [bisect_left(self._starts, end - reach * n) for n in range(bins + 1)]
            counts = [later - earlier for later, earlier in pairwise(edges)]
            # An earlier problem was many incidents at once, and is no evidence of chance.
            most = 1.0 + 2.0 * statistics.median(counts or [0])
            onsets = _PRIOR_ONSETS + sum(min(count, most) for count in counts)
            self._rate = (end, reach, bins), (onsets, (_PRIOR_BINS + bins) * reach)
        return self._rate[1]


def is_rare(count: int, shape: float, share: float, level: float) -> bool:
    """Say whether at least `count` onsets have a chance below `level`, in a Gamma-Poisson model.

    The rate has the posterior `shape`, and the span is `share` of the time that it rests on.
    """
    log_mass, below, odds = -shape * math.log1p(share), 0.0, share / (1.0 + share)
    for seen in range(count):
        below += math.exp(log_mass)
        if 1.0 - below < level:
            return True
        log_mass += math.log((shape + seen) / (seen + 1.0) * odds)
    return False
