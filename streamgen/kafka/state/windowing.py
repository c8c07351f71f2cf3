"""One partition's windows: when they close, and the journal by which a replay closes them alike."""

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamgen.core.errors import SnapshotError
from streamgen.pipeline.road import Road
from streamgen.pipeline.windows.clock import Outage, StreamClock

#: A key is saved once a replay of it would meet so many closings, which keeps the journal short.
_MOST_STEPS = 64


class Step(NamedTuple):
    """Where the windows stood before the record at `position`. See `Progress`."""

    position: int
    closed: int
    reached: tuple[int, str] | None


class Windowing:
    """A closing may come from a tick of the wall clock, which is in no record of the input.

    `clock` is None where the events are forwarded: the forwarder sees them all, and sends closings.
    """

    def __init__(self, road: Road, has_clock: bool) -> None:
        self.clock = StreamClock(road.config) if has_clock else None
        self._progress = road.holdings.progress
        self._journal: list[Step] = []
        self._replayed = 0
        self._outages: list[Outage] = []

    def record(self, position: int) -> None:
        """Journal where the windows stand now."""
        progress = self._progress
        if progress.closed is not None:
            if self._journal and self._journal[-1].position == position:
                self._journal.pop()
            self._journal.append(Step(position, progress.closed, progress.reached))

    def is_overdue(self, unsaved_since: int) -> bool:
        journal = self._journal
        return len(journal) > _MOST_STEPS and unsaved_since <= journal[-_MOST_STEPS].position

    def dump(self, replay_from: int) -> dict[str, Any]:
        """Return what a replay from `replay_from` needs, and forget the rest."""
        first = bisect.bisect_left(self._journal, replay_from, key=lambda step: step.position)
        del self._journal[: max(first - 1, 0)]
        clock = self.clock and self.clock.dump()
        return {"journal": self._journal, "outages": self._progress.outages, "clock": clock}

    def restore(self, stored: dict[str, Any] | None, road: Road) -> None:
        """Begin a restore. `road` has the settings that were in force."""
        self.clock = self.clock and StreamClock(road.config)
        try:
            if stored is not None:
                self._journal = [Step(*step) for step in stored["journal"]]
                self._outages = list(stored["outages"])
                if self.clock and stored["clock"]:
                    self.clock.restore(stored["clock"])
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise SnapshotError(f"the stored windows are malformed: {error}") from None

    def replay(self, position: int, road: Road) -> Iterator[tuple[str | None, int]]:
        """Close what had closed before the record at `position`. Yield each key, and from where."""
        assert road.windows is not None
        while self._replayed < len(self._journal):
            step = self._journal[self._replayed]
            if step.position > position:
                return
            self._replayed += 1
            self._progress.closed = step.closed
            for closed in road.windows.close(until=step.reached) if step.reached else ():
                road.relearn_window(closed)
                yield closed.event.key, step.position
        self._progress.outages = self._outages

    def adopt(self, road: Road) -> None:
        """Go on under `road`'s grace."""
        if self.clock:
            stored, self.clock = self.clock.dump(), StreamClock(road.config)
            self.clock.restore(stored)
