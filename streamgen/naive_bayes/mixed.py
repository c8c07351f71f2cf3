"""Naive Bayes over numeric, count and categorical fields together."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamgen.core import frames
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_FIELDS
from streamgen.core.values import FLAGS, Category, read_value
from streamgen.naive_bayes import discrete
from streamgen.naive_bayes.tallying import TallyingClassifier
from streamgen.stats import Moments
from streamgen.stats.checks import inputs, settings
from streamgen.stats.fields import Fields
from streamgen.stats.model import Blame


class NaiveBayes(TallyingClassifier):
    """Naive Bayes over fields of mixed kinds.

    Numbers are normal, and other text and booleans are categories, unless `kinds` calls a field a
    "number", a "category" or a "count", which is Poisson. By default densities are posterior
    predictives, with `alpha` as each category's pseudo-count; `estimate="mle"` has no smoothing.
    A category that no class has seen favours none, so an identifier does no harm.

    >>> from streamgen import naive_bayes
    >>> model = naive_bayes.NaiveBayes(kinds={"retries": "count"})
    >>> model.learn_one({"ms": 20.0, "retries": 0, "zone": "eu"}, "ok")
    >>> model.learn_one({"ms": 24.0, "retries": 1, "zone": "eu"}, "ok")
    >>> model.learn_one({"ms": 900.0, "retries": 5, "zone": "us"}, "down")
    >>> model.predict_one({"retries": 6, "zone": "us"})
    'down'
    """

    reads = "mixed"

    def __init__(
        self,
        kinds: Mapping[Any, str] | None = None,
        estimate: str = "bayes",
        alpha: float = 1.0,
        max_categories: int = 10_000,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(alpha, estimate, max_categories, half_life, seed)
        if not isinstance(kinds, Mapping | None):
            raise ConfigError("kinds must be a dict from fields to their kinds")
        self.kinds = {
            name: settings.choice(f"kinds[{name!r}]", kind, "number", "count", "category")
            for name, kind in (kinds or {}).items()
        }
        self.max_categories = max_categories
        self._counts = Moments(half_life=half_life)

    def impute(self, x: Mapping[Any, Any]) -> dict[Any, Any]:
        """Return `x` with each missing number set to its mean, and category to its likeliest."""
        shares, event = self._shares(x), inputs.read_event(x)
        guesses = self._counts.fields.label(shares @ self._rates()[0])
        for name, tally in self._tallies.items():
            if tally.values:
                chances = discrete.value_shares(tally, self._smoothing()) @ shares
                guesses[name] = tally.values[chances.argmax()]
        guesses |= self._statistic.fields.label(self._density().impute(self._read_row(x), shares))
        return event | {
            n: guess for n, guess in guesses.items() if read_value(event.get(n)) is None
        }

    def impute_many(self, X: Any) -> Any:
        events, known = [self.impute(x) for x in self._questions(X)], self.field_kinds()
        names = dict.fromkeys(n for x in events or [frames.read_columns(X) | known] for n in x)
        return frames.events_like(X, {n: _of_one_type([x.get(n) for x in events]) for n in names})

    def blame(self, x: Mapping[Any, Any], name: Hashable) -> Blame | None:
        expected = self.impute({**x, name: None})[name]
        if self.kinds.get(name) == "count" and expected is not None:
            expected = float(round(expected))
        elif isinstance(expected, str) and isinstance(x[name], str):
            expected = Category(expected)
        else:
            return None
        return Blame(name, x[name], expected, self.log_pdf({**x, name: expected}) - self.log_pdf(x))

    def field_kinds(self) -> dict[Hashable, str]:
        kinds = dict.fromkeys(self._tallies, "category") | super().field_kinds()
        return kinds | dict.fromkeys(self._counts.fields.names, "number")

    def _draw(self, component: int, n: int) -> list[dict[Any, Any]]:
        events, rng = super()._draw(component, n), self._random
        means, shapes = (np.tile(array[component], (n, 1)) for array in self._rates())
        rates = rng.gamma(shapes, means / shapes) if self.estimate == "bayes" else means
        for event, counts in zip(events, rng.poisson(rates), strict=True):
            event.update(self._counts.fields.label(counts))
        for name, tally in self._tallies.items():
            if tally.values:
                chances = discrete.value_shares(tally, self._smoothing())[:, component]
                for event, i in zip(events, self._choose(chances, n).tolist(), strict=True):
                    event[name] = tally.values[i]
        return events

    def _questions(self, X: Any) -> list[dict[Any, Any]]:
        known = *self._statistic.fields.names, *self._counts.fields.names, *self._tallies
        events = self._events(X)
        inputs.check_columns(inputs.read_event(events[0]) if events else (), known)
        return events

    def _smoothing(self) -> float:
        return self.alpha if self.estimate == "bayes" else 0.0

    def _rates(self) -> tuple[Floats, Floats]:
        return discrete.count_rates(self._counts, self.estimate == "bayes")

    def _read(self, x: Mapping[Any, Any], grow: bool) -> tuple[Any, ...]:
        numbers, counts, categories = {}, {}, {}
        for name, raw in inputs.read_event(x).items():
            kind, value = self.kinds.get(name), read_value(raw)
            if value is None:
                continue
            if kind == "count":
                counts[name] = inputs.read_count(raw, name)
            elif kind == "number" or (kind is None and isinstance(value, float)):
                numbers[name] = inputs.read_number(raw, name)
            else:
                categories[name] = {_spelling(raw, value): 1.0}
        if grow and len(self._tallies) + len(categories.keys() - self._tallies) > MAX_FIELDS:
            raise BadInput(f"a model is limited to {MAX_FIELDS:,} categorical fields")
        numeric = self._statistic.fields.read(numbers, grow)
        return *numeric, categories, self._counts.fields.read(counts, grow)

    def _add(self, reading: tuple[Any, ...], group: int, w: float, keep: float) -> None:
        super()._add(reading, group, w, keep)
        self._counts.arrange(reading[3][0])
        self._counts.add(reading[3][1], group, w, keep)

    def _remove(self, reading: tuple[Any, ...], group: int, w: float) -> None:
        counts = copy.copy(self._counts)
        counts.table, counts.totals = counts.table.copy(), counts.totals.copy()
        counts.remove(reading[3][0], reading[3][1], group, w)
        super()._remove(reading, group, w)
        self._counts = counts

    def _regroup(self, fields: Fields, groups: Sequence[int]) -> None:
        super()._regroup(fields, groups)
        self._counts.arrange(self._counts.fields, groups)

    def _merge_aligned(self, other: Any) -> None:
        super()._merge_aligned(other)
        self._counts.merge(other._counts)

    def _log_discrete(self, reading: tuple[Any, ...]) -> Floats:
        logs = super()._log_discrete(reading)
        if self._counts.fields.names:
            logs += discrete.log_counts(reading[3][1], *self._rates())
        return logs

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"counts": self._counts._state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._counts._restore(state["counts"])
        if self._counts.totals.shape != self._statistic.totals.shape:
            raise ValueError("the classes do not match their counts")


def _spelling(raw: Any, value: float | str) -> str:
    """Return a category as text, so that 404, 404.0 and "404" agree, while "007" is not "7"."""
    if isinstance(value, str):
        return value
    return str(raw).strip() if isinstance(raw, str | int) else repr(value).removesuffix(".0")


def _of_one_type(values: list[Any]) -> Any:
    """Return a column. Among booleans or numbers, a guessed category is turned back into one."""
    kinds = set(map(type, values)) - {str}
    if kinds == {bool}:
        values = [FLAGS.get(own, own) for own in values]
    elif kinds and kinds <= {int, float}:
        values = [_as_number(own) if type(own) is str else own for own in values]
    return frames.as_column(values)


def _as_number(text: str) -> Any:
    return int(text) if text.isdecimal() else read_value(text)
