"""The shares of one category's values, and the signals by which a model judges them.

A share of a few events says little, and a rare value's is mostly 0. So a model gets the count's
randomised quantile residual under a binomial (Dunn and Smyth, 1996), which is standard normal
whatever the number of events. It is put on the scale of arcsine roots, where a large window's
signal is just its share's.
"""

import functools
import hashlib
import math
import struct
from dataclasses import dataclass, field

from scipy.special import cython_special as special

from streamgen.pipeline.windows.summary import MOST_VALUES

OTHER = "(other)"
#: Of a field's values, so many are judged one by one. The rest are judged together.
_MOST_JUDGED = 8
# A value is judged once it has had so many events, in so many windows.
_LEAST_EVENTS, _LEAST_WINDOWS = 10, 3
#: Among many values it also needs this share of the events.
_LEAST_SHARE = 0.01
# The usual share rests on at least so many of the value's events, and so many windows.
_HITS, _WINDOWS = 30.0, 16.0
#: A draw keeps this far from 0 and 1, so that it never makes an ordinary count an outlier.
_DRAW_MARGIN = 0.01
_STRATA = 4
_FAR_TAIL, _FAR_Z = 1e-12, 7.0


@dataclass(slots=True)
class Shares:
    """What one key has learned of one field's values."""

    events: int = 0
    #: For each common value: its events, its windows, and the key's age when it first came.
    seen: dict[str, list[int]] = field(default_factory=dict)
    #: The values that are judged, each with its recent events and all recent events. The first
    #: is the commonest, which the others' shares imply.
    usual: dict[str, list[float]] = field(default_factory=dict)
    #: Keeps the signal of the other values level when one of them comes to be judged alone.
    offset: float = 0.0

    def counts(self, found: dict[str, int], events: int) -> dict[str, int]:
        """Return the window's count of each judged value, and of the others."""
        counts = {value: found.get(value, 0) for value in self.usual if value != OTHER}
        return counts | {OTHER: events - sum(counts.values())} if counts else {}

    def signal(self, value: str, hits: int, events: int, typical: float, window: int) -> float:
        """Return what a model is to judge. `typical` is the usual number of events."""
        chance = self._chance(value)
        z = _normal_score(hits, events, chance, _draw(value, window))
        level = _angle(chance) + self.offset * (value == OTHER)
        return level + z / (2.0 * math.sqrt(max(events, typical)))

    def share(self, value: str, signal: float, events: int, typical: float) -> float:
        """Undo `signal`, near enough to show."""
        usual = _angle(self._chance(value))
        gap = signal - usual - self.offset * (value == OTHER)
        angle = usual + gap * math.sqrt(max(typical / events, 1.0))
        return math.sin(min(max(angle, 0.0), math.pi / 2.0)) ** 2

    def learn(self, found: dict[str, int], events: int, typical: float, age: int) -> None:
        for value, hits in self.counts(found, events).items():
            usual = self.usual[value]
            rarer = max(min(usual[0], usual[1] - usual[0]), 1e-9)
            keep = min(max(_HITS / rarer, _WINDOWS * typical / usual[1]), 1.0)
            usual[:] = keep * usual[0] + hits, keep * usual[1] + events
        self.events += events
        for value, hits in found.items():
            seen = self.seen.setdefault(value, [0, 0, age])
            seen[:2] = seen[0] + hits, seen[1] + 1
        if len(self.seen) > MOST_VALUES:
            self.seen = dict(self._commonest()[: MOST_VALUES // 2])

    def admit(self, known_by: int, room: int) -> None:
        """Begin to judge up to `room` of the values that came by the age `known_by`."""
        admitted, least = 0, _LEAST_EVENTS
        if len(self.seen) > 2 * _MOST_JUDGED:
            least = max(least, round(_LEAST_SHARE * self.events))
        for value, (hits, windows, first) in self._commonest():
            if hits < least or admitted >= room or len(self.usual) > _MOST_JUDGED:
                break
            if value not in self.usual and windows >= _LEAST_WINDOWS and first <= known_by:
                self._judge_alone(value, hits)
                admitted += 1

    def _judge_alone(self, value: str, hits: int) -> None:
        before = _angle(self._chance(OTHER)) if self.usual else None
        self.usual[value] = [float(hits), float(self.events)]
        judged = sum(self.seen[known][0] for known in self.usual if known in self.seen)
        self.usual[OTHER] = [float(max(self.events - judged, 0)), float(self.events)]
        if before is not None:
            self.offset += before - _angle(self._chance(OTHER))

    def _commonest(self) -> list[tuple[str, list[int]]]:
        return sorted(self.seen.items(), key=lambda item: (-item[1][0], item[0]))

    def _chance(self, value: str) -> float:
        hits, events = self.usual[value]
        return (hits + 0.5) / (events + 1.0)


@functools.lru_cache(maxsize=1_024)  # every key asks for the same ones
def _draw(value: str, window: int) -> float:
    """Return a uniform number that a replay repeats. In a sparse window it is most of the signal.

    So it must have no period, which a model would take for a cycle, and no long runs, which it
    would take for a shift. A few windows in a row get one from each stratum, in a random order.
    """
    block, at = divmod(window, _STRATA)
    noise = hashlib.blake2b(ascii((value, block)).encode(), digest_size=4 * _STRATA).digest()
    words = struct.unpack(f"<{2 * _STRATA}H", noise)
    stratum = sorted(range(_STRATA), key=words.__getitem__)[at]
    draw = (stratum + words[_STRATA + at] / 2**16) / _STRATA
    return min(max(draw, _DRAW_MARGIN), 1.0 - _DRAW_MARGIN)


def _angle(share: float) -> float:
    return math.asin(math.sqrt(share))


def _normal_score(hits: int, events: int, chance: float, draw: float) -> float:
    """Return the normal quantile of a point `draw` of the way through the count's probability."""
    side = 1.0
    if hits > events * chance:  # the upper tail is the lower one of the other events
        side, hits, chance, draw = -1.0, events - hits, 1.0 - chance, 1.0 - draw
    below = special.bdtr(hits - 1.0, events, chance) if hits else 0.0
    tail = below + draw * (special.bdtr(float(hits), events, chance) - below)
    if tail > _FAR_TAIL:
        return side * float(special.ndtri(tail))
    return side * min(2.0 * math.sqrt(events) * (_angle(hits / events) - _angle(chance)), -_FAR_Z)
