"""The public form of the Student-t in `student`."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from streamgen.core import structs
from streamgen.core.errors import BadInput
from streamgen.core.kernels import kernel
from streamgen.core.storage.snapshot import Storable
from streamgen.core.structs import Array
from streamgen.robust.kernels.start import Start, check_start, keep_first, least_scale
from streamgen.robust.kernels.student import Student, learn, log_height, quantile, score
from streamgen.stats.checks import settings
from streamgen.stats.checks.inputs import read_number, read_weight
from streamgen.stats.sampling import drawn

_MOST_STEPS = 1_000
#: A value that comes more often in a row is stuck, and would shrink the scale to nothing.
_MOST_REPEATS = 8


class StudentT(Storable):
    """A Student-t with a scale and a tail of its own on each side of its median.

    Each value moves it by a bounded step, so outliers barely count, and a lasting jump is followed
    slowly. It averages over about `memory` values. `seed` fixes what `sample` draws.

    >>> import numpy as np
    >>> from streamgen import robust
    >>> model = robust.StudentT()
    >>> for x in [*np.random.default_rng(0).normal(100, 5, 2_000), 1e9]:
    ...     model.update(x)
    >>> round(model.median), [round(end, -1) for end in model.interval(0.95)]
    (100, [90.0, 110.0])
    """

    def __init__(self, memory: float = 1_000.0, seed: int | None = None) -> None:
        self.memory = settings.number("memory", memory, 50.0)
        self.seed = None if seed is None else settings.whole("seed", seed, 0, 2**128)
        self._student: Any = np.zeros(1, Student.dtype)
        self._start = np.zeros(1, Start.dtype)
        self._previous, self._repeats = 0.0, 0
        self._random: np.random.Generator | None = None

    def update(self, x: float | None, w: float = 1.0) -> None:
        """Learn `x`, as if it came `w` times. A missing value is skipped."""
        value, weight = read_number(x), read_weight(w)
        if math.isnan(value) or not weight:
            return
        self._repeats = self._repeats + 1 if value == self._previous else 0
        self._previous = value
        if not keep_first(self._start, self._student, value, weight):
            is_stuck = self._repeats > _MOST_REPEATS
            _learn(self._student, value, min(weight, self.memory), self.memory, is_stuck)

    @property
    def median(self) -> float:
        """The value that has half of the distribution on each side."""
        return float(self._fitted()["centre"][0])

    def log_pdf(self, x: float | None) -> float:
        """Return the log density, which is 0 for a missing value or a model with no data."""
        value = read_number(x)
        if math.isnan(value) or not self._start["size"][0]:
            return 0.0
        return _locate(self._student, value)[1]

    def cdf(self, x: float) -> float:
        """Return the chance of a value up to `x`, by Wallace's approximation."""
        if math.isnan(value := read_number(x)):
            if x in (-math.inf, math.inf):
                return float(x > 0)
            raise BadInput(f"x must be a number, not {x!r:.60}")
        return 0.5 * math.erfc(-_locate(self._fitted(), value)[0] / math.sqrt(2.0))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the range that holds this share of values, and leaves as many out on each side."""
        if not 0.0 < (share := read_number(level, "level")) < 1.0:
            raise BadInput(f"level must be between 0 and 1, not {level!r:.60}")
        z = NormalDist().inv_cdf((1.0 - share) / 2.0)
        return _value_at(self._fitted(), z), _value_at(self._student, -z)

    def sample(self, n: int | None = None) -> Any:
        """Draw a value, or an array of `n`."""
        student = self._fitted()
        rng = self._random = self._random or np.random.default_rng(self.seed)
        return drawn(n, lambda k: np.array([_value_at(student, z) for z in rng.standard_normal(k)]))

    def _fitted(self) -> Any:
        if not self._start["size"][0]:
            raise BadInput("the model has learned nothing yet: call update first")
        return self._student

    def _state(self) -> dict[str, Any]:
        return {
            "student": structs.store(self._student, version=1),
            "start": structs.store(self._start, version=1),
            "previous": self._previous,
            "repeats": self._repeats,
            "random": self._random and self._random.bit_generator.state,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        structs.load(state["student"], self._student, version=1)
        structs.load(state["start"], self._start, version=1)
        check_start(self._start, self._student)
        self._previous, self._repeats = float(state["previous"]), int(state["repeats"])
        if state["random"] is not None:
            self._random = np.random.default_rng(0)
            self._random.bit_generator.state = state["random"]


@kernel
def _learn(
    record: Array[Student], value: float, weight: float, memory: float, is_stuck: bool
) -> None:
    """Take a large weight in steps, as one step is bounded whatever its weight."""
    student, steps = record[0], math.ceil(min(weight, _MOST_STEPS))
    for _ in range(steps):
        least, side = least_scale(student), student.sides[int(value < student.centre)]
        scale, target = side.scale, side.target
        learn(student, value, score(student, value, least), least, weight / steps, memory, 1.0)
        if is_stuck and side.target < target:
            side.scale, side.target = scale, target


@kernel
def _locate(record: Array[Student], value: float) -> tuple[float, float]:
    """Return the normal score and the log density."""
    student = record[0]
    least, side = least_scale(student), student.sides[int(value < student.centre)]
    z = score(student, value, least)
    return z, log_height(side, z) - math.log(max(side.scale, least))


@kernel
def _value_at(record: Array[Student], z: float) -> float:
    student = record[0]
    side = student.sides[int(z < 0.0)]
    distance = max(side.scale, least_scale(student)) * quantile(side, z)
    return student.centre + math.copysign(distance, z)
