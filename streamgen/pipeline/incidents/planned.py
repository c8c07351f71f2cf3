"""Planned work: the calendar's periods, and the mutes that operators give."""

import math
from datetime import datetime, tzinfo
from typing import NamedTuple

from streamgen.core.durations import DAY, MINUTE
from streamgen.core.patterns import matcher
from streamgen.core.times import find_zone, parse_time
from streamgen.pipeline.config.on_call import Period
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch, Places
from streamgen.pipeline.incidents.commands import Command
from streamgen.pipeline.side_state import SideState

_REMEMBERED = 14.0 * DAY


class Mute(NamedTuple):
    """It covers the times from `start` to `until`, but only at places from `first` to `last`.

    A place is an event's position in the log, or a window's number. So a replay mutes what was
    muted at first, however much later the command came.
    """

    keys: tuple[str, ...]
    start: float
    until: float
    first: float
    last: float = math.inf


class PlannedWork:
    """Says which events and windows are muted."""

    def __init__(self, config: PipelineConfig, side: SideState) -> None:
        zone = find_zone(config.events.timezone)
        self.periods = [_Schedule(period, zone) for period in config.calendar]
        self.mutes = side.section("mute", tuple, lambda data: Mute(*data))

    def covers(self, key: str | None, time: float | None, end: float | None, place: float) -> bool:
        """Say whether any of the stretch from `time` to `end`, both included, is planned work."""
        if time is None or end is None:
            return False
        return any(
            period.covers(key or "", time, end) for period in self.periods
        ) or self._mutes_at(key, time, end, place)

    def muted_rows(self, batch: Batch, places: Places) -> set[int]:
        """Return the events that planned work covers, by their time or by when they arrived."""
        if not (self.periods or self.mutes.items):
            return set()
        (_, positions, _, arrivals), keys, times, muted = places, batch.keys, batch.times, set()
        known = [time for time in times if time is not None]
        if known and self._may_cover(min(known), max(known)):
            rows = enumerate(zip(keys, times, positions, strict=True))
            muted = {row for row, (key, time, at) in rows if self.covers(key, time, time, at)}
        if arrivals and self._may_cover(min(arrivals), max(arrivals)):
            rows = enumerate(zip(keys, arrivals, positions, strict=True))
            muted |= {row for row, (key, time, at) in rows if self._mutes_at(key, time, time, at)}
        return muted

    def obey(self, command: Command, place: float) -> bool:
        """Begin or end a mute at `place`. Say whether there was one to end."""
        mutes = self.mutes
        if command.action == "unmute":
            if mute := mutes.items.get(command.target):
                mutes.put(command.target, mute._replace(last=min(place, mute.last)))
            return mute is not None
        # No replay or backlog can meet a mute that ended so long ago.
        for name in [
            n for n, own in mutes.items.items() if own.until < command.given - _REMEMBERED
        ]:
            mutes.drop(name)
        mutes.put(command.id, Mute(command.keys, command.start, command.until, place))
        return True

    def _may_cover(self, time: float, end: float) -> bool:
        return any(period.overlaps(time, end) for period in self.periods) or any(
            mute.start <= end and time < mute.until for mute in self.mutes.items.values()
        )

    def _mutes_at(self, key: str | None, time: float, end: float, place: float) -> bool:
        """`covers`, without the calendar."""
        return any(
            mute.start <= end
            and time < mute.until
            and mute.first <= place < mute.last
            and matcher(mute.keys)(key or "")
            for mute in self.mutes.items.values()
        )


class _Schedule:
    def __init__(self, period: Period, zone: tzinfo) -> None:
        start, until = parse_time(period.start, zone), parse_time(period.until, zone)
        self._start = -math.inf if start is None else start
        self._until = math.inf if until is None else until
        self._period, self._zone, self._matches = period, zone, matcher(period.keys)
        # The two occurrences around the time that was last asked about.
        self._latest = self._next = math.inf

    def covers(self, key: str, time: float, end: float) -> bool:
        return self.overlaps(time, end) and bool(self._matches(key))

    def overlaps(self, time: float, end: float) -> bool:
        if end < self._start or time >= self._until:
            return False
        if self._period.lasts is None:
            return True
        if not self._latest <= end < self._next:
            self._latest, self._next = self._occurrences_around(end // MINUTE * MINUTE + 1.0)
        return time < self._latest + self._period.lasts

    def _occurrences_around(self, time: float) -> tuple[float, float]:
        from croniter import croniter

        try:
            moment, cron = datetime.fromtimestamp(time, self._zone), self._period.cron
            return croniter(cron, moment).get_prev(), croniter(cron, moment).get_next()
        except (ValueError, OverflowError):  # a placeholder, such as the year 1 or 9999
            return -math.inf, -math.inf
