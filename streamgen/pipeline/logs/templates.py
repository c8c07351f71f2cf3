"""One field's templates, found online as Drain does (He, Zhu, Zheng and Lyu, 2017).

Drain joins a line to the likest template with the same length and first word. Here a line that
differs in an ordinary word stays apart, as "refused" must not hide in "established".
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from operator import ne
from typing import Any, Self

from streamgen.pipeline.events.forms import MASK, Form, spell
from streamgen.pipeline.keys.rhythm import Rhythm

MOST_TEMPLATES, _MOST_FORMS = 1_000, 4_000
#: A sample, and a template that is quoted, are cut to so many characters.
LONGEST_QUOTE = 300
# A line is compared with the newest so many of its length and first word, and must match a share.
_MOST_COMPARED, _LEAST_ALIKE = 24, 0.6
#: So many templates that differ only in one word show that it varies.
_SIBLINGS = 4
#: A template's slot where words have differed. It is spelled as a mask.
_ANY_WORD = ""
_MASKS = MASK, _ANY_WORD
# A name comes after the first of these, and often after the second.
_NOUNS = frozenset(
    ("user", "username", "account", "host", "client", "node", "name", "named", "topic", "queue")
)
_CUES = _NOUNS | {"for", "from", "by", "on"}
_PLAIN = re.compile(r"[A-Z]?[a-z-]+")
# The first tells an outcome wherever it stands. The second has only the shape of a state.
_OUTCOME = re.compile(
    r"[\w.$]*(Exception|Error)|(?i:error|fail(ed|ing|ure)|success|up|down|not|denied|refused"
    r"|rejected|expired|missing|(dis|en)abled|(un|b)?locked|deleted|removed|created|added)"
)
_STATE = re.compile(rf"{_OUTCOME.pattern}|(\w+\.)*[A-Z_]+|[\w-]*[aeiouy][\w-]*(ed|ing)")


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
        return cut(spell(tuple(slot or MASK for slot in self.slots), self.gaps))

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
            theirs = other.slots
            places = list(compress(range(len(slots)), map(ne, slots, theirs)))
            # A word where the template has a mask is no difference, if it can be a value.
            differing = [at for at in places if theirs[at] not in _MASKS]
            if len(differing) > fewest or (best and len(differing) == fewest):
                continue
            is_proven = False
            if len(only := differing or places) == 1:
                siblings[only[0]] = siblings.get(only[0], 0) + 1
                is_proven = siblings[only[0]] >= _SIBLINGS
            if all(_may_vary(form, theirs[at], at, is_proven) for at in places):
                best, fewest = other, len(differing)
                if not fewest:
                    break
        if best:
            pairs = zip(slots, best.slots, strict=True)
            widened = tuple(own if own == known else _ANY_WORD for own, known in pairs)
            if widened != best.slots:
                best.slots, best.told = widened, -1e9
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


def _may_vary(form: Form, theirs: str, at: int, is_proven: bool) -> bool:
    """Say whether a form's slot and a template's can be two values of one variable."""
    words = [own for own in (form.slots[at], theirs) if own not in _MASKS]
    before = form.slots[at - 1].lower()
    # A user may well be called "ADMIN" or "testing", but a line's last word is often a state.
    is_name = before in _NOUNS and at + 1 < len(form.slots) and form.gaps[at] == " "
    if any(map((_OUTCOME if is_name else _STATE).fullmatch, words)):
        return False
    if theirs == _ANY_WORD:
        return True
    if form.gaps[at + 1].lstrip().startswith("="):
        return False
    if is_proven or before in _CUES or form.gaps[at].endswith(("'", '"', "`")):
        return True
    # An ordinary word stands for a number or an id only if a mark, not a space, is next to it.
    marks = form.gaps[at][-1:] + form.gaps[at + 1][:1]
    is_set_apart = len(words) == 1 and ("-" in words[0] or bool(marks.strip(" ,.")))
    return is_set_apart or not all(map(_PLAIN.fullmatch, words))
