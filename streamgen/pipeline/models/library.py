"""The library's models as a pipeline's `model`, with calibrated and explained results."""

import inspect
import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from river import base

from streamgen.anomaly import Calibrator, Reason
from streamgen.anomaly.explanation import apportion
from streamgen.anomaly.findings import Evidence
from streamgen.anomaly.likelihood import IMPOSSIBLE
from streamgen.anomaly.result import FALSE_ALARM_RATE
from streamgen.core.errors import BadInput, ConfigError, SnapshotError
from streamgen.core.limits import MAX_SNAPSHOT_BYTES
from streamgen.core.storage.packing import pack, unpack
from streamgen.core.storage.snapshot import find_model, load_model
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Event
from streamgen.pipeline.events.spelling import as_text
from streamgen.pipeline.models.library_events import read, read_class
from streamgen.pipeline.results import Judged
from streamgen.pipeline.rulebook import Rulebook
from streamgen.stats.model import Blame, Model, teach

# A fit to fewer events is so poor that its surprises would only mislead the calibrator.
_SETTLING = 25
# Each candidate costs a pass over the event, so the widest events are explained from their start.
_MOST_CANDIDATES = 256
# A worker holds many keys' models, so they are smaller by default; and none may be random.
_DEFAULTS = {"seed": 0, "max_categories": 1_000, "max_words": 10_000}
# Numeric fields take at most a third of a snapshot, which leaves room for names.
_TALLY_BYTES = MAX_SNAPSHOT_BYTES // 2


@dataclass(slots=True)
class LibraryModel:
    """One key's model, and what judges its surprises."""

    model: Any
    calibrator: Calibrator
    events: int = 0
    #: The field that a model of single values has been learning, once there is one.
    followed: list[Hashable] = field(default_factory=list)

    def field_kinds(self) -> dict[Hashable, str]:
        """Say how each field is modelled: "number" or "category"."""
        return {**dict.fromkeys(self.followed, self.model.reads), **self.model.field_kinds()}


class LibraryKind:
    """A model named by its public name, such as `mle.MultivariateGaussian`."""

    def __init__(self, config: PipelineConfig) -> None:
        self._name = config.model.type
        self._class: Any = _find(self._name)
        parameters = inspect.signature(self._class).parameters
        given = config.model.model_extra or {}
        if unknown := sorted(given.keys() - parameters.keys()):
            raise ConfigError(
                f"model.{unknown[0]} is not a setting of {self._name}, "
                f"which has {', '.join(parameters)}"
            )
        self._settings = {name: _DEFAULTS.get(name, p.default) for name, p in parameters.items()}
        self._settings |= {name: _as_meant(value) for name, value in given.items()}
        if self._settings["seed"] is None:
            raise ConfigError("model.seed cannot be null: replayed events must give the same model")
        if "target" in parameters and "target" not in given and config.events.label:
            self._settings["target"] = config.events.label
        self._rate = config.model.false_alarm_rate or FALSE_ALARM_RATE
        self._ranges, self._rules = config.results.ranges, Rulebook(config).of
        try:
            self.create()
        except ConfigError as error:
            raise ConfigError(f"model: {error}") from None
        self._is_single = self._class.reads in ("number", "category")
        self._classifies = issubclass(self._class, base.Classifier)
        self._regresses = issubclass(self._class, base.Regressor)
        if (self._classifies or self._regresses) and config.events.label is None:
            raise ConfigError(f"{self._name} learns from labels: set events.label to their field")

    def create(self) -> LibraryModel:
        return LibraryModel(self._class(**self._settings), Calibrator(self._rate))

    def step(self, model: LibraryModel, event: Event, learn: bool = True) -> Judged:
        learner, calibrator = model.model, model.calibrator
        x, y = read(learner, event), read_class(event) if self._classifies else None
        self._check_fields(model, x, y)
        log_likelihood = surprise = None
        if learner.knows(x):
            log_likelihood = float(learner.log_pdf(learner.from_event(x)))
            log_likelihood = IMPOSSIBLE if log_likelihood == -math.inf else log_likelihood
            if model.events >= _SETTLING:
                surprise = learner.surprise(x, log_likelihood)
        # Learning can still refuse the event, so the calibrator learns last.
        anomalous = calibrator.assess(surprise, log_likelihood, learn=False).anomalous
        reasons = self._explain(learner, x) if anomalous else []
        further = self._predict(learner, x)
        if self._ranges:
            forecasts = learner.expect(x, self._ranges) if surprise is not None else {}
            further["ranges"] = {n: [x[n], *f.span(self._rate)] for n, f in forecasts.items()}
        if learn:
            if y is not None:
                learner.learn_one(x, y)
            elif x and not self._classifies:  # only labels teach a classifier
                teach(learner, learner.from_event(x))
            learner.shrink(_TALLY_BYTES)
            model.events += 1
            if self._is_single and x:
                model.followed = list(x)
        evidence = calibrator.assess(surprise, log_likelihood, learn)
        return self._blamed(evidence, reasons, event.key) if reasons else evidence, further

    def dump(self, model: LibraryModel) -> bytes:
        parts = model.model.to_bytes(), model.calibrator.to_bytes()
        return pack([*parts, model.events, model.followed])

    def load(self, data: bytes) -> LibraryModel:
        match unpack(data):
            case [bytes(model), bytes(calibrator), int(events), list(followed)]:
                loaded = LibraryModel(load_model(model), load_model(calibrator), events, followed)
                if type(loaded.model) is self._class and type(loaded.calibrator) is Calibrator:
                    loaded.calibrator.false_alarm_rate = self._rate
                    return loaded
        raise SnapshotError(f"this is not the snapshot of a pipeline's {self._name}")

    def shape(self) -> dict[str, Any]:
        return {"type": self._name, **self._settings}

    def _blamed(self, evidence: Evidence, reasons: list[Reason], key: str | None) -> Evidence:
        """Name the field that is most to blame. The p-value stands, whatever a rule says of it."""
        lead, rules, is_excused = reasons[0], self._rules(key), False
        if rules and isinstance(lead.value, int | float) and isinstance(lead.expected, int | float):
            is_excused = not rules(lead.field).admits(lead.value - lead.expected, lead.expected)
        signs = tuple(sign._replace(field=lead.field) for sign in evidence.signs)
        records = tuple(reason.record() for reason in reasons)
        return evidence._replace(reasons=records, signs=signs, is_excused=is_excused)

    def _check_fields(self, model: LibraryModel, x: dict[Any, Any], y: str | None) -> None:
        if self._is_single and len(names := list(dict.fromkeys([*model.followed, *x]))) > 1:
            raise BadInput(
                f"{self._class.__name__} models one field, but there are {names[0]!r} and "
                f"{names[1]!r}; list the others in events.ignore"
            )
        if model.model.bytes_after(x, y) > MAX_SNAPSHOT_BYTES:
            raise BadInput(
                f"{len(x | model.field_kinds()):,} fields are too many for this model to be "
                "stored; list some in events.ignore"
            )

    def _predict(self, model: Any, x: dict[Any, Any]) -> dict[str, Any]:
        if self._regresses:
            return {"prediction": model.predict_one(x) if model.n_samples else None}
        if not self._classifies:
            return {}
        shares = model.predict_proba_one(x)
        return {"prediction": max(shares, key=shares.get, default=None), "probabilities": shares}

    def _explain(self, model: Model, x: dict[Any, Any]) -> list[Reason]:
        """Rank the fields by how much likelier the event would be if each were as expected."""
        forecasts, reasons = model.expect(x, _MOST_CANDIDATES), []
        for name, forecast in forecasts.items():
            nats = forecast.log_pdf(forecast.location) - forecast.log_pdf(x[name])
            low, high = forecast.span(self._rate)
            reasons.append(Reason(name, x[name], forecast.location, nats, low, high))
        for name in [name for name in x if name not in forecasts][:_MOST_CANDIDATES]:
            if blame := model.blame(x, name):
                reasons.append(_as_reason(blame))
        shares = apportion(dict(enumerate(reason.share for reason in reasons)), drop_slight=False)
        return [replace(reasons[at], share=share) for at, share in shares.items()]


def _as_reason(blame: Blame) -> Reason:
    name, value, expected, nats = blame
    if isinstance(value, str):
        return Reason(name, value, as_text(expected), nats, aspect="rare category")
    return Reason(name, value, float(expected), nats)


def _find(name: str) -> type[Model]:
    kind = find_model(name)
    if kind is None or not issubclass(kind, Model):
        from streamgen import bayes, mixture, mle, naive_bayes

        known = [
            f"{package.__name__.partition('.')[2]}.{member}"
            for package in (mle, bayes, naive_bayes, mixture)
            for member in package.__all__
            if issubclass(getattr(package, member), Model)
        ]
        raise ConfigError(
            f"model.type: {name!r} is not a model that a pipeline can name; "
            f"use detector, {', '.join(known)}"
        )
    return kind


def _as_meant(setting: Any) -> Any:
    """Mend YAML's reading: 1e-3 is a number, and a field or category called 404 is text."""
    if isinstance(setting, dict):
        return {as_text(key): _as_meant(value) for key, value in setting.items()}
    try:
        return float(setting) if isinstance(setting, str) else setting
    except ValueError:
        return setting
