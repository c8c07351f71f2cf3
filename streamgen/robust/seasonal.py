"""The public form of `seasons`: a robust level and scale, and the cycles that stand on them."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from streamgen.core import structs, times
from streamgen.core.durations import DAY, WEEK
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.kernels import kernel, subkernel
from streamgen.core.storage.snapshot import Storable
from streamgen.core.structs import Array, Struct
from streamgen.robust.discovery.instant import Instant
from streamgen.robust.discovery.migration import migrate_cycles
from streamgen.robust.discovery.revision import revise
from streamgen.robust.discovery.store import Bytes, Contents, Period, address_of, checked_store
from streamgen.robust.kernels import seasons
from streamgen.robust.kernels.clock import Clock, Tick, events_in, learn_clock, read_clock
from streamgen.robust.kernels.cycles import Outcome
from streamgen.robust.kernels.history import Search
from streamgen.robust.kernels.profiles import ORDINARY
from streamgen.robust.kernels.start import FIRST_VALUES, Start, check_start, keep_first, least_scale
from streamgen.robust.kernels.student import (
    ABOVE,
    BELOW,
    HUGE,
    Student,
    clip,
    gain,
    learn_side,
    normal_score,
    pull_on_median,
    start_side,
)
from streamgen.robust.stored import check_finite
from streamgen.stats.checks.inputs import read_number

# Memories: a duration, and the least number of events.
_LEVEL_TIME, _LEVEL_EVENTS = 2.0 * DAY, 100.0  # slower than the day that it stands on
_SCALE_TIME, _SCALE_EVENTS = WEEK, 300.0  # a week holds every kind of day
_CHANGE_TIME, _CHANGE_EVENTS = 3.0 * DAY, 30.0  # longer than a weekend
_RECOVERY = 4.0  # an ordinary value cancels this many outliers
_KEPT_ERRORS = 15


class Expected(NamedTuple):
    """What is usual at a time. `spread` is a Student-t scale: about 0.9 of a Gaussian's sigma."""

    centre: float
    spread: float


class _Series(Struct):
    clock: Clock
    previous: float
    #: The outliers of the present excursion, and the errors of the last of them.
    astray: float
    errors: Annotated[Array[float], _KEPT_ERRORS]


class _Notes(Struct):
    tick: Tick
    season: seasons.Season
    search: Search


class Cycles(Storable):
    """A series' usual centre and spread, by the cycles and the jobs that it finds in it.

    A cycle has an effect once it has proved itself, which takes about three periods. An incident
    leaves no echo, and a new level is accepted after three days. Days are those of `timezone`.

    >>> import numpy as np
    >>> from streamgen import robust
    >>> rng, model = np.random.default_rng(0), robust.Cycles()
    >>> for hour in range(24 * 28):
    ...     model.update(rng.normal(80 if 9 <= hour % 24 < 17 else 20), time=3_600 * hour)
    >>> [round(model.predict(f"1970-01-29T{hour}:00").centre, -1) for hour in ("03", "12")]
    [20.0, 80.0]
    >>> print(*model.periods)
    a cycle every day
    """

    def __init__(self, timezone: str = "UTC") -> None:
        if not isinstance(timezone, str):
            raise ConfigError(f"timezone must be a name such as Europe/Paris, not {timezone!r:.60}")
        times.Clock.of(timezone)
        self.timezone = timezone
        self._start = np.zeros(1, Start.dtype)
        self._student: Any = np.zeros(1, Student.dtype)
        self._series: Any = np.zeros(1, _Series.dtype)
        self._known: Any = np.zeros(1, seasons.Seasonality.dtype)
        self._store: Bytes | None = None

    @property
    def periods(self) -> list[Period]:
        """The cycles and the jobs that it has found, the shortest first."""
        return Contents.of(self._store).periods()

    def update(self, value: float | None, time: object) -> None:
        """Learn `value`, unless it is missing. `time` is a datetime, ISO 8601 or an epoch."""
        number, (seconds, local) = read_number(value, "value"), self._read_time(time)
        if math.isnan(number):
            return
        is_first = keep_first(self._start, self._student, number, 1.0)
        *_, address, notes = records = self._records()
        if _learn(*records, number, seconds, local, is_first):
            gap = float(np.median(self._series["errors"]))
            _move_level(self._student, self._known, address, gap)
        if self._known["needs"][0]:
            self._store = revise(self._known[0], self._store, Instant.of(notes[0]["tick"]))

    def predict(self, time: object) -> Expected:
        """Return the `centre` and `spread` that are usual at `time`."""
        seconds, local = self._read_time(time)
        if not self._start["size"][0]:
            raise BadInput("the model has learned nothing yet: call update first")
        return Expected(*_predict(*self._records(), seconds, local, math.nan))

    def effect(self, time: object) -> float:
        """Return what the cycles add to the level at `time`. It is 0 until one has been proved."""
        if not self._start["size"][0]:
            return 0.0
        return self.predict(time).centre - float(self._student["centre"][0])

    def _records(self) -> tuple[Any, Any, Any, int, Any]:
        notes = np.zeros(1, _Notes.dtype)
        return self._student, self._series, self._known, address_of(self._store), notes

    def _read_time(self, time: object) -> tuple[float, float]:
        clock = times.Clock.of(self.timezone)
        if (seconds := clock.parse(time)) is None:
            raise BadInput(f"time must be a datetime, ISO 8601 or an epoch, not {time!r:.60}")
        return seconds, clock.local(seconds)

    def _parts(self) -> dict[str, Any]:
        return {
            "start": self._start,
            "student": self._student,
            "series": self._series,
            "seasonality": self._known,
        }

    def _state(self) -> dict[str, Any]:
        state = {name: structs.store(part, version=1) for name, part in self._parts().items()}
        return state | {"store": None if self._store is None else self._store.tobytes()}

    def _restore(self, state: dict[str, Any]) -> None:
        if "cycles" in state:
            state = self._migrated(state)
        for name, part in self._parts().items():
            structs.load(state[name], part, version=1)
        self._store = None if state["store"] is None else checked_store(state["store"])
        # The cycles hold NaN by design, and their kernels check the slots that they read.
        check_start(self._start, self._student)
        check_finite(self._series)
        check_finite(self._series["astray"], low=0.0)

    def _migrated(self, state: dict[str, Any]) -> dict[str, Any]:
        """Convert the state of format version 2, which had room for five cycles of the clock."""
        structs.convert(structs.read(state["series"], version=1), self._series)
        old, clock = structs.read(state["cycles"], version=1)[0], self._series[0]["clock"]
        self._store = migrate_cycles(old, self._known[0], clock["time"], clock["pace"])
        return self._state() | {name: state[name] for name in ("start", "student")}


@subkernel
def _spread(student: Student) -> float:
    return max(
        0.5 * (student.sides[ABOVE].scale + student.sides[BELOW].scale), least_scale(student)
    )


@kernel
def _predict(
    student: Array[Student],
    series: Array[_Series],
    known: Array[seasons.Seasonality],
    store: int,
    notes: Array[_Notes],
    time: float,
    local_time: float,
    value: float,
) -> tuple[float, float]:
    tick, season = notes[0].tick, notes[0].season
    read_clock(series[0].clock, tick, time, local_time)
    season.level, season.amplitude = student[0].centre, 1.0
    seasons.read_season(known[0], store, season, tick, value)
    return season.level + season.effect, season.factor * _spread(student[0])


@kernel
def _learn(
    student: Array[Student],
    series: Array[_Series],
    known: Array[seasons.Seasonality],
    store: int,
    notes: Array[_Notes],
    value: float,
    time: float,
    local_time: float,
    is_first: bool,
) -> bool:
    """Learn an event, and say if the series has been astray for so long that it has changed."""
    own, tick, season = series[0], notes[0].tick, notes[0].season
    centre, spread = _predict(student, series, known, store, notes, time, local_time, value)
    learn_clock(own.clock, tick)
    if is_first or not tick.is_believed:  # a late event says nothing of the present
        return False
    error = value - centre
    is_outlier = abs(error) > ORDINARY * spread
    if is_outlier:
        own.errors[int(min(own.astray, 1e15)) % _KEPT_ERRORS] = error
    own.astray = own.astray + 1.0 if is_outlier else max(own.astray - _RECOVERY, 0.0)
    if own.astray > events_in(_CHANGE_TIME, _CHANGE_EVENTS, tick):
        own.astray = 0.0
        return True
    astray = is_outlier * own.astray * tick.pace
    outcome = Outcome(error, spread, astray, math.inf, 1.0, 0.0, value == own.previous)
    news = seasons.learn_season(known[0], store, season, notes[0].search, tick, value, outcome)
    gap, noise = news.gap, news.noise
    if max(abs(gap) / 2.0, spread) > 2.0 * noise:
        _stand_on_cycle(student[0], gap, noise)
        seasons.forget_errors(known[0], store)
        own.astray = 0.0
    else:
        _learn_residual(student[0], tick, error, season.factor, value == own.previous)
    own.previous = value
    return False


@subkernel
def _learn_residual(
    student: Student, tick: Tick, error: float, factor: float, is_repeat: bool
) -> None:
    least, residual = least_scale(student), error / factor
    above, below, side = student.sides[ABOVE], student.sides[BELOW], student.sides[int(error < 0.0)]
    t = clip(residual / max(side.scale, least), -HUGE, HUGE)
    z = normal_score(side, t)
    pull = pull_on_median(residual, z, max(above.scale, least), max(below.scale, least))
    step = gain(above.count + below.count, events_in(_LEVEL_TIME, _LEVEL_EVENTS, tick))
    student.centre += step * pull * min(factor, 1.0 / factor)  # a noisy hour says less of the level
    if not is_repeat:  # repeats would shrink a scale to nothing
        learn_side(side, least, t, z, 1.0, events_in(_SCALE_TIME, _SCALE_EVENTS, tick), 1.0)


@subkernel
def _stand_on_cycle(student: Student, gap: float, noise: float) -> None:
    """Take the level and the noise of a cycle which explains most of the errors so far."""
    student.centre += gap
    for k in range(2):
        side = student.sides[k]
        start_side(side, min(side.scale, 2.0 * noise), float(FIRST_VALUES), side.caution)


@kernel
def _move_level(
    student: Array[Student], known: Array[seasons.Seasonality], store: int, gap: float
) -> None:
    student[0].centre += gap
    for k in range(2):  # the excursion has widened one side, and a young scale soon forgets that
        side = student[0].sides[k]
        start_side(side, side.scale, float(FIRST_VALUES), side.caution)
    seasons.forget_errors(known[0], store)
    seasons.rebase(store, 1.0)
