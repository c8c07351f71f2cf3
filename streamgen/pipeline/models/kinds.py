"""The kinds of model that a pipeline can give each key."""

import zlib
from typing import Any, Protocol

from streamgen.anomaly import Detector
from streamgen.core.errors import ConfigError, SnapshotError
from streamgen.core.storage.snapshot import load_model
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Event
from streamgen.pipeline.models.factory import FactoryKind
from streamgen.pipeline.results import Judged
from streamgen.pipeline.rulebook import Rulebook


class ModelStore(Protocol):
    """Makes and stores the models of one pipeline. It holds no state of any key."""

    def create(self) -> Any:
        """Return a model for a new key."""

    def dump(self, model: Any) -> bytes:
        """Return a snapshot of `model`."""

    def load(self, data: bytes) -> Any:
        """Restore a snapshot, under this pipeline's present thresholds."""

    def shape(self) -> dict[str, Any]:
        """Return the model's settings that stored state depends on: no thresholds."""


class ModelKind(ModelStore, Protocol):
    """Drives them too."""

    def step(self, model: Any, event: Event, learn: bool = True) -> Judged:
        """Judge `event`, then learn it if asked. On `BadInput` the model is unchanged."""


class DetectorKind:
    """`anomaly.Detector`, the default."""

    def __init__(self, config: PipelineConfig) -> None:
        extra = config.model.model_extra or {}
        self._thresholds: dict[str, Any] = {
            "false_alarm_rate": config.model.false_alarm_rate,
            "false_alarm_interval": config.model.false_alarm_interval,
            "direction": extra.get("direction"),
            "min_size": extra.get("min_size"),
            "holidays": config.model.holidays,
            "context": config.events.context or None,
        }
        if unknown := sorted(extra.keys() - {"direction", "min_size"}):
            raise ConfigError(f"model.{unknown[0]} is not a setting of the detector")
        self._time, self._timezone = config.events.time, config.events.timezone
        self._ranges, self._has_windows = config.results.ranges, config.window is not None
        events, window = config.events, config.window
        measures = window and (window.measures or config.model.limits)
        # A checksum of the settings that choose fields tells a restored model that they changed.
        chosen = [events.use, events.ignore, events.fields, events.where]
        chosen += [window.measures, sorted(config.model.limits)] if window and measures else []
        chosen += [sorted(config.prometheus.queries)] if config.prometheus.queries else []
        self._selection = zlib.crc32(ascii(chosen).encode()) if any(chosen) else 0
        self.create()  # a wrong setting fails now, not at the first event
        self._rules = Rulebook(config).of

    def create(self) -> Detector:
        detector = Detector(time=self._time, timezone=self._timezone, **self._thresholds)
        if self._has_windows:
            detector.expect_aggregates()
        detector.note_selection(self._selection)
        return detector

    def step(self, model: Detector, event: Event, learn: bool = True) -> Judged:
        rules = self._rules(event.key)
        evidence = model.assess(event.fields, event.time, event.offset, learn, rules)
        return evidence, self._shown(model)

    def dump(self, model: Detector) -> bytes:
        return model.to_bytes()

    def load(self, data: bytes) -> Detector:
        model = load_model(data)
        if not isinstance(model, Detector):
            raise SnapshotError(f"expected a detector's snapshot, not a {type(model).__name__}")
        if any(getattr(model, name) != wanted for name, wanted in self._thresholds.items()):
            model.mutate(self._thresholds)  # which is slow, for a restore of many keys
        model.note_selection(self._selection)
        return model

    def shape(self) -> dict[str, Any]:
        return {"type": "detector"}

    def _shown(self, model: Detector) -> dict[str, Any]:
        if not self._ranges:
            return {}
        ranges = model.ranges(self._ranges)
        values = not ranges and model.first_values(self._ranges)
        return {"ranges": ranges, "values": values} if values else {"ranges": ranges}


def innermost(model: Any) -> Any:
    """Return the model inside a key's windows or its first events. It may not be made yet."""
    while hasattr(model, "inner"):
        model = model.inner
    return model


def model_kind(config: PipelineConfig) -> ModelKind:
    """Return the kind that `model.type` names."""
    if config.model.type == "detector":
        return DetectorKind(config)
    if ":" in config.model.type:
        return FactoryKind(config)
    from streamgen.pipeline.models.library import LibraryKind  # late, as it imports SciPy

    return LibraryKind(config)
