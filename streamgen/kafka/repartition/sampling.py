"""With windows: the events of a partition that the stream's clock must hear."""

import itertools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamgen.kafka.repartition.reports import Run
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.watermark import VOTERS
from streamgen.pipeline.windows.clock import TO_LEAP
from streamgen.pipeline.windows.grid import Grid

_THINNING = 32


class Samples(NamedTuple):
    """Some of a run's events, by the column. Each stands for `weight` bytes that are held."""

    weight: int
    serials: list[int]
    timestamps: list[int]
    times: list[float]
    #: Checksums, as the clock only tells keys apart.
    keys: list[str | None]


class Sampler:
    """Of a streak of events that fall in one window and would close the same, most only vote.

    So it keeps a streak's first and last events, and few of the rest. An event with a wrong time
    ends a streak, and thus is heard among all its neighbours.
    """

    def __init__(self, config: PipelineConfig) -> None:
        assert config.window is not None
        self._grid = Grid(config.window.every, config.events.timezone)
        self._grace = config.window.grace_seconds
        self._windows: tuple[int, int] | None = None
        #: How many more events are kept, whatever they are.
        self._owed = 0

    def sample(self, run: Run) -> Samples | None:
        """Return the samples of the partition's next run, unless none of its events has a time."""
        places = [place for place, time in enumerate(run.times) if time is not None]
        times = [time for time in run.times if time is not None]
        if not (kept := list(self._kept(times))):
            return None
        places = [places[at] for at in kept]
        keys = map(run.keys.__getitem__, places)
        return Samples(
            run.nbytes // len(kept),
            [run.serial + place for place in places],
            [run.timestamps[place] for place in places],
            [times[at] for at in kept],
            [key and f"{zlib.crc32(key.encode()):x}" for key in keys],
        )

    def _kept(self, times: list[float]) -> Iterator[int]:
        closing = self._grid.numbers([time - self._grace for time in times])
        pairs: Iterator[Any] = zip(self._grid.numbers(times), closing, strict=True)
        start = 0
        for windows, streak in itertools.groupby(pairs):
            end = start + len(list(streak))
            if windows != self._windows:
                is_leap = self._windows is None or abs(windows[0] - self._windows[0]) > 1
                self._owed = max(self._owed, TO_LEAP if is_leap else 2 * VOTERS)
                self._windows = windows
            thin_from = min(start + self._owed, end)
            thin_until = max(thin_from, end - (VOTERS if end < len(times) else 1))
            self._owed -= thin_from - start
            yield from range(start, thin_from)
            yield from range(thin_from + _THINNING - 1, thin_until, _THINNING)
            yield from range(thin_until, start := end)
