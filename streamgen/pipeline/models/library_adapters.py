"""How each family of the library's models takes a pipeline's events."""

import collections
import re
import zlib
from collections.abc import Hashable
from typing import Any

from river import base

from streamgen.anomaly import Reason
from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_SNAPSHOT_BYTES
from streamgen.core.values import Category, read_value
from streamgen.naive_bayes import MultinomialNB, NaiveBayes
from streamgen.pipeline.events.decoding import Event
from streamgen.pipeline.events.spelling import as_text
from streamgen.stats.density import Density, Forecast

Values = dict[Any, Any]

_LONGEST_TEXT = 80
# A generous bound on what any model stores for each entry of a covariance.
_BYTES_A_CELL = 48
# Numeric fields take at most a third of a snapshot, which leaves room for names.
_TALLY_BYTES = MAX_SNAPSHOT_BYTES // 2
_WORD = re.compile(r"\w+")


class Adapter:
    """For a model of numeric fields. It ignores text, so identifiers cost it nothing."""

    supervised = False
    single = False

    def read(self, model: Any, event: Event, followed: list[Hashable]) -> Values:
        """Return the fields that the model can use, with none missing."""
        values = {name: read_value(value) for name, value in event.fields.items()}
        return {name: value for name, value in values.items() if isinstance(value, float)}

    def check_size(self, model: Any, x: Values, event: Event) -> None:
        """Refuse an event that would make the model too large to store."""
        density = self._density(model)
        size = len(x.keys() | self.field_kinds(model, []).keys())
        parts = len(density.head) + self._new_parts(model, event)
        if parts * size * (8 + size * density.full) * _BYTES_A_CELL > MAX_SNAPSHOT_BYTES:
            raise BadInput(
                f"{size:,} fields are too many for this model to be stored; "
                "list some in events.ignore"
            )

    def field_kinds(self, model: Any, followed: list[Hashable]) -> dict[Hashable, str]:
        """Say how each field that the model has learned is modelled."""
        return dict.fromkeys(self._density(model).fields.names, "number")

    def can_score(self, model: Any, x: Values) -> bool:
        """Say whether the model knows anything about `x`."""
        return bool(model.n_samples) and not self._density(model).fields.index.keys().isdisjoint(x)

    def log_pdf(self, model: Any, x: Values) -> float:
        """Return the event's log-likelihood."""
        return float(model.log_pdf(x))

    def surprise(self, model: Any, x: Values, log_pdf: float) -> float:
        """Return -`log_pdf`, made comparable between events that have different fields."""
        return float(-log_pdf - self._density(model).usual_surprise(model._read_row(x)))

    def forecast(self, model: Any, x: Values, limit: int) -> dict[Any, Forecast]:
        """Return what was expected of up to `limit` continuous fields."""
        return dict(model.forecast(x, limit))

    def blame(self, model: Any, x: Values, name: Hashable) -> list[Reason]:
        """Return a reason, with its share in nats, for a field that has no forecast."""
        return []

    def predict(self, model: Any, x: Values) -> dict[str, Any]:
        """Return further fields for the result."""
        return {}

    def learn(self, model: Any, x: Values, event: Event) -> None:
        """Learn the event."""
        if x:
            (getattr(model, "learn_one", None) or model.update)(x)

    def _density(self, model: Any) -> Density:
        density: Density = model._density()
        return density

    def _new_parts(self, model: Any, event: Event) -> int:
        return 0


class NumberAdapter(Adapter):
    """For a model of single numbers, which needs events with one numeric field."""

    single = True

    def read(self, model: Any, event: Event, followed: list[Hashable]) -> Values:
        x = self._usable(model, event)
        if len(names := list(dict.fromkeys([*followed, *x]))) > 1:
            raise BadInput(
                f"{type(model).__name__} models one field, but there are {names[0]!r} and "
                f"{names[1]!r}; list the others in events.ignore"
            )
        return x

    def check_size(self, model: Any, x: Values, event: Event) -> None:
        pass

    def field_kinds(self, model: Any, followed: list[Hashable]) -> dict[Hashable, str]:
        return dict.fromkeys(followed, "number" if model._numeric else "category")

    def can_score(self, model: Any, x: Values) -> bool:
        return bool(x and model.n_samples)

    def log_pdf(self, model: Any, x: Values) -> float:
        return float(model.log_pdf(*x.values()))

    def surprise(self, model: Any, x: Values, log_pdf: float) -> float:
        return -log_pdf

    def forecast(self, model: Any, x: Values, limit: int) -> dict[Any, Forecast]:
        return dict.fromkeys(x, model.forecast()) if hasattr(model, "forecast") else {}

    def blame(self, model: Any, x: Values, name: Hashable) -> list[Reason]:
        return [_reason(name, x[name], model.mode, 1.0)]

    def learn(self, model: Any, x: Values, event: Event) -> None:
        for value in x.values():
            model.update(value)

    def _usable(self, model: Any, event: Event) -> Values:
        return super().read(model, event, [])


class CategoryAdapter(NumberAdapter):
    """For a model of single categories or flags, which needs events with one field."""

    def _usable(self, model: Any, event: Event) -> Values:
        categories = {name: _category(value) for name, value in event.fields.items()}
        return {name: category for name, category in categories.items() if category is not None}


class RegressionAdapter(Adapter):
    """For regression, whose target is the label."""

    supervised = True

    def read(self, model: Any, event: Event, followed: list[Hashable]) -> Values:
        x, y = super().read(model, event, followed), read_value(event.label)
        if isinstance(y, str):
            raise BadInput(f"the label of a regression must be a number, not {y[:60]!r}")
        return x if y is None else x | {model.target: y}

    def can_score(self, model: Any, x: Values) -> bool:
        return bool(model.n_samples) and model.target in x

    def surprise(self, model: Any, x: Values, log_pdf: float) -> float:
        forecast = model.forecast(x)[model.target]
        return float(forecast.log_pdf(forecast.location) - log_pdf)

    def predict(self, model: Any, x: Values) -> dict[str, Any]:
        return {"prediction": model.predict_one(x) if model.n_samples else None}

    def _density(self, model: Any) -> Density:
        density: Density = model._belief().centre
        return density


class ClassifierAdapter(Adapter):
    """For a classifier. The likelihood is that of the fields alone, and only labels teach."""

    supervised = True

    def predict(self, model: Any, x: Values) -> dict[str, Any]:
        shares = model.predict_proba_one(x)
        return {"prediction": max(shares, key=shares.get, default=None), "probabilities": shares}

    def learn(self, model: Any, x: Values, event: Event) -> None:
        if (label := _category(event.label)) is not None:
            model.learn_one(x, label)

    def _new_parts(self, model: Any, event: Event) -> int:
        return _category(event.label) not in (None, *model.classes)


class MixedAdapter(ClassifierAdapter):
    """For `NaiveBayes`, which takes text as categories."""

    def read(self, model: Any, event: Event, followed: list[Hashable]) -> Values:
        x = {}
        for name, raw in event.fields.items():
            value = read_value(raw)
            if value is not None and model.kinds.get(name) == "category":
                value = as_text(raw)
            if value is not None:
                x[name] = Category(_shorten(value)) if isinstance(value, str) else value
        return x

    def field_kinds(self, model: Any, followed: list[Hashable]) -> dict[Hashable, str]:
        kinds = dict.fromkeys(model._tallies, "category") | super().field_kinds(model, followed)
        return kinds | dict.fromkeys(model._counts.fields.names, "number")

    def can_score(self, model: Any, x: Values) -> bool:
        return bool(x and model.n_samples)

    def learn(self, model: Any, x: Values, event: Event) -> None:
        super().learn(model, x, event)
        model._shrink_tallies(_TALLY_BYTES)

    def blame(self, model: Any, x: Values, name: Hashable) -> list[Reason]:
        expected = model.impute(x | {name: None})[name]
        if model.kinds.get(name) == "count" and expected is not None:
            expected = float(round(expected))
        elif isinstance(expected, str) and isinstance(x[name], str):
            expected = Category(expected)
        else:
            return []
        nats = model.log_pdf(x | {name: expected}) - model.log_pdf(x)
        return [_reason(name, x[name], expected, nats)]


class TextAdapter(MixedAdapter):
    """For `MultinomialNB`: text is split into words, and a number is its field's own count."""

    def read(self, model: Any, event: Event, followed: list[Hashable]) -> Values:
        x: Values = collections.defaultdict(float)
        for name, raw in event.fields.items():
            value = read_value(raw)
            if isinstance(value, str):
                for word in _WORD.findall(value.lower()):
                    x[_shorten(word)] += 1.0
            elif value:
                x[name] += value
        return dict(x)

    def check_size(self, model: Any, x: Values, event: Event) -> None:
        pass  # words are not fields, and `learn` bounds them

    def field_kinds(self, model: Any, followed: list[Hashable]) -> dict[Hashable, str]:
        return {}

    def surprise(self, model: Any, x: Values, log_pdf: float) -> float:
        return float(-log_pdf / sum(x.values()))  # a long text is not odd for being long

    def blame(self, model: Any, x: Values, name: Hashable) -> list[Reason]:
        return [_reason("word", str(name), None, -model.log_pdf({name: x[name]}))]


def adapter_for(model: Any) -> Adapter:
    """Return the adapter that suits `model`."""
    if isinstance(model, MultinomialNB):
        return TextAdapter()
    if isinstance(model, NaiveBayes):
        return MixedAdapter()
    if isinstance(model, base.Classifier):
        return ClassifierAdapter()
    if isinstance(model, base.Regressor):
        return RegressionAdapter()
    if not hasattr(model, "_from_event"):
        return Adapter()
    return NumberAdapter() if model._numeric else CategoryAdapter()


def _reason(name: Hashable, value: Any, expected: Any, nats: float) -> Reason:
    if isinstance(value, str):
        return Reason(name, value, as_text(expected), nats, aspect="rare category")
    return Reason(name, value, float(expected), nats)


def _category(value: Any) -> str | None:
    return None if read_value(value) is None else _shorten(as_text(value) or "")


def _shorten(text: str) -> str:
    """Keep long texts apart, but small."""
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:_LONGEST_TEXT]}\u2026{zlib.crc32(text.encode(errors='replace')):08x}"
