"""A classifier that also counts values: the base of the mixed and the multinomial one."""

import abc
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamgen.core import frames
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_FIELDS
from streamgen.naive_bayes import discrete
from streamgen.naive_bayes.classifier import Classifier
from streamgen.stats import Counts
from streamgen.stats.checks import settings
from streamgen.stats.estimate import rule
from streamgen.stats.fields import Fields
from streamgen.stats.kernels.logs import log_sum_exp
from streamgen.stats.moments import NEVER_LEARNED


class TallyingClassifier(Classifier):
    """Adds named tallies of values to a classifier: a categorical field's, or a text's words.

    A reading's third part maps each tally's name to the amounts of values drawn from it.
    """

    def __init__(
        self, alpha: float, estimate: str, capacity: int, half_life: float | None, seed: int | None
    ) -> None:
        super().__init__(False, rule(estimate=estimate), half_life, seed)
        self.alpha: float = settings.number("alpha", alpha, 0)
        self.estimate = estimate
        self._capacity = Counts(capacity).capacity
        self._tallies: dict[Hashable, Counts] = {}

    def log_pdf_many(self, X: Any) -> Any:
        logs = np.array([self.log_pdf(x) for x in self._questions(X)], float)
        return frames.series_like(X, "log_pdf", logs)

    def knows(self, x: Mapping[Any, Any]) -> bool:
        return bool(x and self.n_samples)

    def shrink(self, most_bytes: int) -> None:
        tallies = self._tallies.values()
        while sum(tally.stored_bytes() for tally in tallies) > most_bytes:
            largest = max(tallies, key=Counts.stored_bytes)
            largest.keep_heaviest(len(largest.values) // 2)

    @abc.abstractmethod
    def _read(self, x: Mapping[Any, Any], grow: bool) -> tuple[Any, ...]: ...

    def _events(self, X: Any) -> list[dict[Any, Any]]:
        return frames.read_rows(X)

    def _questions(self, X: Any) -> list[dict[Any, Any]]:
        """Return the events of a batch that is asked about, not learned."""
        return self._events(X)

    def _smoothing(self) -> float:
        return self.alpha

    def _read_row(self, x: Mapping[Any, Any]) -> Floats:
        row: Floats = self._read(x, False)[1]
        return row

    def _add(self, reading: tuple[Any, ...], group: int, w: float, keep: float) -> None:
        super()._add(reading, group, w, keep)
        if keep < 1:
            for tally in self._tallies.values():
                tally.forget(keep)
        for name, amounts in reading[2].items():
            self._tally(name).add(amounts, group, w)

    def _remove(self, reading: tuple[Any, ...], group: int, w: float) -> None:
        for name, amounts in reading[2].items():
            if name not in self._tallies:
                raise BadInput(NEVER_LEARNED)
            self._tallies[name].check_removal(amounts, group, w)
        super()._remove(reading, group, w)
        for name, amounts in reading[2].items():
            self._tallies[name].remove(amounts, group, w)

    def _regroup(self, fields: Fields, groups: Sequence[int]) -> None:
        super()._regroup(fields, groups)
        for tally in self._tallies.values():
            tally.regroup(groups)

    def _merge_aligned(self, other: Any) -> None:
        super()._merge_aligned(other)
        for name, tally in other._tallies.items():
            self._tally(name).merge(tally)

    def _log_joint(self, x: Mapping[Any, Any], discriminate: bool) -> Floats:
        reading = self._read(x, False)
        return self._density().log_joint(reading[1], discriminate) + self._log_discrete(reading)

    def _log_discrete(self, reading: tuple[Any, ...]) -> Floats:
        logs, bayes = np.zeros(len(self._statistic.totals)), self.estimate == "bayes"
        for name, tally in self._tallies.items():
            if name in reading[2]:
                logs += discrete.log_draws(tally, reading[2][name], self._smoothing(), bayes)
        return logs

    def _shares(self, x: Mapping[Any, Any]) -> Floats:
        shares = self._log_joint(x, True)
        log_sum_exp(shares)
        return shares

    def _shares_many(self, X: Any) -> Floats:
        shares = [self._shares(x) for x in self._questions(X)]
        return np.array(shares).reshape(-1, len(self._statistic.totals))

    def _learn_batch(
        self, X: Any, labels: list[Any], weights: Floats, groups: dict[Any, int]
    ) -> None:
        self._learn_each(self._events(X), labels, weights)

    def _tally(self, name: Hashable) -> Counts:
        if name not in self._tallies:
            self._tallies[name] = Counts(self._capacity, self.half_life)
            self._tallies[name].regroup(range(len(self._statistic.totals)))
        return self._tallies[name]

    def _state(self) -> dict[str, Any]:
        tallies = {name: tally._state() for name, tally in self._tallies.items()}
        return super()._state() | {"tallies": tallies}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        if len(state["tallies"]) > MAX_FIELDS:
            raise ValueError("there are too many fields")
        for name, stored in state["tallies"].items():
            self._tally(name)._restore(stored)
            if self._tallies[name].kept().shape != self._statistic.totals.shape:
                raise ValueError("the classes do not match their counts")
