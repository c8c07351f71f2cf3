"""One field's templates, found online as Drain does (He, Zhu, Zheng and Lyu, 2017).

Drain joins a line to the likest template with the same length and first word. Here a line that
differs in an ordinary word stays apart, as "refused" must not hide in "established".
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from streamgen.pipeline.keys.rhythm import Rhythm
from streamgen.pipeline.logs.forms import MASK, Form, spell

MOST_TEMPLATES, _MOST_FORMS = 1_000, 4_000
#: A sample, and a template that is quoted, are cut to so many characters.
LONGEST_QUOTE = 300
# A line is compared with the newest so many of its length and first word, and must match a share.
_MOST_COMPARED, _LEAST_ALIKE = 24, 0.6
#: So many templates that differ only in one word show that it varies.
_SIBLINGS = 4
# After these comes a name.
_CUE = re.compile("user|for|from|host|client|named?|account|by|on|node", re.I)
_PLAIN = re.compile(r"[A-Z]?[a-z-]+")
_STATE = re.compile(
    r"[A-Z_]+|[\w-]+(ed|ing)|[\w.$]*(Exception|Error)|error|failure|success|up|down|not"
)


@dataclass(slots=True)
class Template:
    """Its `id` is its first form's name, and stays as it becomes more general."""

    id: str
    slots: tuple[str, ...]
    gaps: tuple[str, ...]
    #: When it first came, and one of its latest lines.
    since: float
    sample: str = ""
    #: When it last came, and the number of the result that last spelled it out.
    last: float = 0.0
    told: float = -1e9
    #: With windows: how often it has lines, its most in one, and those of its burst so far.
    rhythm: Rhythm = field(default_factory=Rhythm)
    peak: float = 0.0
    burst: int = 0
    has_stopped: bool = False

    @property
    def text(self) -> str:
        return cut(spell(self.slots, self.gaps))

    def dump(self) -> list[Any]:
        own = self.id, self.slots, self.gaps, self.since, self.sample, self.last, self.told
        return [*own, self.rhythm.dump(), self.peak, self.burst, self.has_stopped]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        name, slots, gaps, since, sample, last, told, rhythm, peak, burst, has_stopped = stored
        texts = str(name), tuple(map(str, slots)), tuple(map(str, gaps))
        own = cls(*texts, float(since), str(sample), float(last), float(told))
        own.rhythm, own.peak, own.burst = Rhythm.restored(rhythm), float(peak), int(burst)
        own.has_stopped = bool(has_stopped)
        return own


def cut(text: str) -> str:
    return text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}\u2026"


class Templates:
    """Beyond its limits, the templates and the forms that came longest ago are forgotten."""

    __slots__ = ("_alike", "by_id", "forms")

    def __init__(self) -> None:
        self.by_id: dict[str, Template] = {}
        #: The template of each form that has joined another's. A form never changes its template.
        self.forms: dict[str, str] = {}
        self._alike: dict[tuple[int, str], list[Template]] = {}

    def __iter__(self) -> Iterator[Template]:
        return iter(self.by_id.values())

    def find(self, form: Form, time: float) -> tuple[Template, bool]:
        """Return a form's template, and whether that is new."""
        template = self.by_id.get(self.forms.get(form.name, form.name))
        if is_new := template is None and (template := self._join(form)) is None:
            template = Template(form.name, form.slots, form.gaps, time, last=time)
            self.forms.pop(form.name, None)
            self._make_room()
            self.add(template)
        assert template is not None
        template.last = time
        return template, is_new

    def add(self, template: Template) -> None:
        self.by_id[template.id] = template
        self._alike.setdefault(_kind(template.slots), []).append(template)

    def _join(self, form: Form) -> Template | None:
        slots, best, fewest = form.slots, None, (1.0 - _LEAST_ALIKE) * len(form.slots)
        siblings: dict[int, int] = {}
        for other in reversed(self._alike.get(_kind(slots), [])[-_MOST_COMPARED:]):
            pairs = enumerate(zip(slots, other.slots, strict=True))
            places = [at for at, (own, theirs) in pairs if own != theirs and theirs != MASK]
            if len(places) > fewest or (best and len(places) == fewest):
                continue
            if len(places) == 1:
                siblings[places[0]] = siblings.get(places[0], 0) + 1
            is_proven = len(places) == 1 and siblings[places[0]] >= _SIBLINGS
            if _hides_no_state(slots, other) and all(
                _may_vary(form, other, at, is_proven) for at in places
            ):
                best, fewest = other, len(places)
        if best:
            pairs_of = zip(slots, best.slots, strict=True)
            best.slots = tuple(own if own == theirs else MASK for own, theirs in pairs_of)
            best.told = -1e9
            self.forms[form.name] = best.id
            if len(self.forms) > _MOST_FORMS:
                del self.forms[next(iter(self.forms))]
        return best

    def _make_room(self) -> None:
        if len(self.by_id) >= MOST_TEMPLATES:
            gone = {own.id for own in sorted(self, key=lambda own: own.last)[: MOST_TEMPLATES // 4]}
            kept, self.by_id, self._alike = [own for own in self if own.id not in gone], {}, {}
            for template in kept:
                self.add(template)


def _kind(slots: tuple[str, ...]) -> tuple[int, str]:
    """No template's first slot ever changes."""
    return len(slots), slots[0] if slots else ""


def _hides_no_state(slots: tuple[str, ...], other: Template) -> bool:
    pairs = zip(slots, other.slots, strict=True)
    return not any(_STATE.fullmatch(own) for own, theirs in pairs if theirs == MASK)


def _may_vary(form: Form, other: Template, at: int, is_proven: bool) -> bool:
    words = form.slots[at], other.slots[at]
    if any(map(_STATE.fullmatch, words)) or form.gaps[at + 1].lstrip().startswith("="):
        return False
    is_named = bool(_CUE.fullmatch(form.slots[at - 1])) or form.gaps[at][-1:] in ("'", '"', "`")
    return is_proven or is_named or not all(map(_PLAIN.fullmatch, words))
