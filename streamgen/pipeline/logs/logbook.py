"""A key's model, with the templates of its text fields beside it."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from streamgen.anomaly import Detector
from streamgen.core.errors import SnapshotError
from streamgen.core.storage.packing import pack, unpack
from streamgen.pipeline.events.batches import Event
from streamgen.pipeline.events.forms import LONGEST_LINE, form_of
from streamgen.pipeline.logs.mix import Mix, News
from streamgen.pipeline.logs.templates import Template
from streamgen.pipeline.models.kinds import ModelKind, innermost
from streamgen.pipeline.results import Judged

#: For each text field of a window, and each form: its count, and its first line.
Lines: TypeAlias = dict[str, dict[str, list[Any]]]
#: Where a model's further fields carry findings, until they are added to its evidence.
FINDINGS = "findings"
MOST_TEXT_FIELDS, _MOST_FORMS_A_WINDOW = 4, 1_000
#: A result spells out a template that none of the key's last so many results has.
_RETOLD = 50
_TAG = b"LOGS"


class Logbook:
    """`inner` is the model, and `results` counts the results that have had messages."""

    __slots__ = ("inner", "mixes", "results")

    def __init__(self, inner: Any) -> None:
        self.inner, self.results = inner, 0
        #: Most keys never have any.
        self.mixes: Mapping[str, Mix] = _NONE

    @property
    def nbytes(self) -> int:
        return int(self.inner.nbytes) + sum(mix.nbytes for mix in self.mixes.values())

    def read_event(self, event: Event, is_muted: bool) -> dict[str, Any]:
        """Return the further fields of the result of an event that has messages."""
        self.results += 1
        further: dict[str, Any] = {"templates": {}}
        for name, line in (event.texts or {}).items():
            if mix := self._mix(name):
                template, found = mix.read_line(line[:LONGEST_LINE], event.time, is_muted)
                further["templates"][name] = template.id
                self._tell(further, name, mix, [template], found)
        return further

    def read_window(
        self, lines: Lines, start: float, span: float, is_muted: bool
    ) -> dict[str, Any]:
        self.results += 1
        further: dict[str, Any] = {"template_counts": {}}
        for name in sorted(lines):
            if mix := self._mix(name):
                forms = ((count, line) for count, line in lines[name].values())
                counts, found = mix.read_window(forms, start, span, is_muted)
                further["template_counts"][name] = counts
                self._tell(
                    further, name, mix, [*map(mix.templates.by_id.__getitem__, counts)], found
                )
        return further

    def _mix(self, name: str) -> Mix | None:
        if name not in self.mixes and len(self.mixes) < MOST_TEXT_FIELDS:
            self.mixes = {**self.mixes, name: Mix()}
            if isinstance(model := innermost(self), Detector):  # it may have had the raw lines
                kinds = model.field_kinds()
                model.stop_expecting([n for n in kinds if str(n).partition("=")[0] == name])
        return self.mixes.get(name)

    def _tell(
        self,
        further: dict[str, Any],
        name: str,
        mix: Mix,
        met: list[Template],
        found: list[News],
    ) -> None:
        for template in met:
            if self.results >= template.told + _RETOLD:
                template.told = self.results
                told = {"text": template.text, "age": mix.age - template.since}
                further.setdefault("template_texts", {}).setdefault(name, {})[template.id] = told
        if found:
            further.setdefault(FINDINGS, []).extend((name, finding) for finding in found)


_NONE: Mapping[str, Mix] = {}


def logbook_of(model: Any) -> Logbook | None:
    """Return the logbook of a key, which may lie inside its windows."""
    while not isinstance(model, Logbook | None):
        model = getattr(model, "inner", None)
    return model


def gather(lines: Lines, texts: Mapping[str, str]) -> None:
    """Count an event's messages in a window. Beyond the limits, a new form is left out."""
    for name, line in texts.items():
        if name in lines or len(lines) < MOST_TEXT_FIELDS:
            forms, form = lines.setdefault(name, {}), form_of(line).name
            if (own := forms.get(form)) is not None:
                own[0] += 1
            elif len(forms) < _MOST_FORMS_A_WINDOW:
                forms[form] = [1, line[:LONGEST_LINE]]


class LogbookKind:
    """Models of the kind `inner`. One that has had no message is stored as that alone."""

    def __init__(self, inner: ModelKind) -> None:
        self._inner = inner

    def create(self) -> Logbook:
        return Logbook(self._inner.create())

    def step(self, model: Logbook, event: Event, learn: bool = True) -> Judged:
        if not event.texts:
            return self._inner.step(model.inner, event, learn)
        evidence, further = self._inner.step(model.inner, event, learn)
        return evidence, further | model.read_event(event, is_muted=not learn)

    def dump(self, model: Logbook) -> bytes:
        snapshot = self._inner.dump(model.inner)
        if not model.mixes:
            return snapshot
        mixes = {name: mix.dump() for name, mix in model.mixes.items()}
        return _TAG + pack([snapshot, model.results, mixes])

    def load(self, data: bytes) -> Logbook:
        if not data.startswith(_TAG):
            return Logbook(self._inner.load(data))
        stored = unpack(data.removeprefix(_TAG))
        try:
            model = Logbook(self._inner.load(stored[0]))
            model.mixes = {str(name): Mix.restored(own) for name, own in stored[2].items()}
            model.results = int(stored[1])
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise SnapshotError(f"the key's templates are malformed: {error}") from None
        return model

    def shape(self) -> dict[str, Any]:
        return self._inner.shape()
