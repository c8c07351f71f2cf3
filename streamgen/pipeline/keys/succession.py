"""Telling a series that was replaced, as a pod's is in a deploy, from one that was lost."""

from collections import Counter
from collections.abc import Mapping

from streamgen.core.durations import MINUTE
from streamgen.pipeline.events.labels import labels_of
from streamgen.pipeline.keys.silence import Reporter, Silence

#: A successor starts at most this long before its series ends, or so many steps.
_OVERLAP, _OVERLAP_STEPS = 10.0 * MINUTE, 10.0


class Succession:
    """Keys are sets of labels, and those with the same label names are of one kind."""

    def __init__(self) -> None:
        #: Many series end at once, so the latest count is kept.
        self._counted: tuple[tuple[float, float], Counter[tuple[str, ...]]] | None = None

    def is_replaced(self, silence: Silence, reporters: Mapping[str, Reporter]) -> bool:
        """Say whether as many series of its kind have lately begun as have ended."""
        moment, step = (silence.time, silence.last_seen), silence.interval
        if self._counted is None or self._counted[0] != moment:
            since = silence.last_seen - max(_OVERLAP, _OVERLAP_STEPS * step)
            gained = Counter[tuple[str, ...]]()
            oldest = min(own.rhythm.time - own.rhythm.age for own in reporters.values())
            for key, own in reporters.items():
                last = own.rhythm.time
                is_new = last - own.rhythm.age > max(since, oldest + step / 2.0)
                has_ended = since < last < silence.last_seen + step / 2.0
                if has_ended or is_new:
                    gained[_kind(key)] += -1 if has_ended else 1
            self._counted = moment, gained
        return self._counted[1].get(_kind(silence.key), -1) >= 0


def _kind(key: str) -> tuple[str, ...]:
    return tuple(labels_of(key))
