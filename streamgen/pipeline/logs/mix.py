"""One field's mix of templates, and what is news in it: a new one, a burst, or one that stops."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import astuple
from typing import Any, NamedTuple, Self

from streamgen.anomaly.policy import SECONDS_A_RECORD
from streamgen.core.durations import WEEK
from streamgen.pipeline.events.forms import form_of
from streamgen.pipeline.logs.episodes import LENGTH, Episodes
from streamgen.pipeline.logs.templates import Template, Templates, cut

# A burst is so many times a template's most lines in a window, and so many more.
_BURST_TIMES, _BURST_LINES = 3.0, 5.0
_PEAK_HALF_LIFE = 2.0 * WEEK
#: So many new templates at once are a deploy, which may have reworded those that stop.
_DEPLOY = 3
#: After so many windows with no line, each template has its usual time to come again.
_PAUSE = 3.0
#: No step of a key's clock counts for more than this, as it may be a wrong one.
_LONGEST_STEP = 6.0 * LENGTH
_BYTES_A_TEMPLATE, _BYTES_A_FORM = 1_500, 150


class News(NamedTuple):
    """`chance` is of anything so odd in this event or window. `facts` go in its reason."""

    aspect: str
    template: Template
    chance: float
    is_settled: bool
    facts: dict[str, Any]


class Mix:
    __slots__ = (
        "_bursts", "_deployed", "_new", "_resumed", "_time", "_usual", "age", "lines", "templates",
    )  # fmt: skip

    def __init__(self) -> None:
        self.templates, self._new, self._bursts = Templates(), Episodes(), Episodes()
        #: The seconds and the lines that it has seen, and the usual lines in a window.
        self.age, self.lines, self._usual = 0.0, 0, 0.0
        # The time of its last line, of its first after a pause, and of the last deploy.
        self._time = self._resumed = self._deployed = -math.inf

    @property
    def nbytes(self) -> int:
        templates = self.templates
        return _BYTES_A_TEMPLATE * len(templates.by_id) + _BYTES_A_FORM * len(templates.forms)

    def read_line(
        self, line: str, time: float | None, is_muted: bool
    ) -> tuple[Template, list[News]]:
        self._move_to(time, SECONDS_A_RECORD if time is None else 0.0)
        template, is_new = self.templates.find(form_of(line), self.age)
        template.sample, self.lines = line, self.lines + 1
        is_news = is_new or (template.since >= self._new.start and self._new.is_on(self.age))
        if not is_news or is_muted:
            return template, []
        return template, [self._judge_new({template.id: 1}, 0.0)]

    def read_window(
        self, forms: Iterable[tuple[int, str]], start: float, span: float, is_muted: bool
    ) -> tuple[dict[str, int], list[News]]:
        """Take a count and a line of each form. Return each template's count, and any news."""
        if not 0.0 < start - self._time <= _PAUSE * span or is_muted:
            self._resumed = start
        self._move_to(start, 0.0, most=span)
        counts, born = dict[str, int](), 0
        for count, line in forms:
            template, is_new = self.templates.find(form_of(line), self.age)
            template.sample, born = line, born + is_new
            counts[template.id] = counts.get(template.id, 0) + count
        by_id, total = self.templates.by_id, sum(counts.values())
        counts = {name: count for name, count in counts.items() if name in by_id}
        self.lines += total
        if born >= _DEPLOY:
            self._deployed = start
        since = self._new.start if self._new.is_on(self.age) else self.age
        new = {name: count for name, count in counts.items() if by_id[name].since >= since}
        found = [self._judge_new(new, span)] if new and not is_muted else []
        bursts = self._learn_counts(counts, new, start, span)
        if bursts and not is_muted:
            found.append(self._judge_burst(bursts, span))
        self._usual += (total - self._usual) * max(span / (self.age + span), 0.01)
        return counts, [*found, *self._stopped(start, span)]

    def dump(self) -> list[Any]:
        times = self._time, self._resumed, self._deployed
        own = self.age, self.lines, self._usual, times, astuple(self._new), astuple(self._bursts)
        return [*own, [template.dump() for template in self.templates], self.templates.forms]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        age, lines, usual, times, new, bursts, templates, forms = stored
        mix = cls()
        mix.age, mix.lines, mix._usual = float(age), int(lines), float(usual)
        mix._time, mix._resumed, mix._deployed = map(float, times)
        mix._new, mix._bursts = (Episodes(*map(float, own)) for own in (new, bursts))
        for template in templates:
            mix.templates.add(Template.restored(template))
        mix.templates.forms = {str(form): str(name) for form, name in forms.items()}
        return mix

    def _move_to(self, time: float | None, otherwise: float, most: float = 0.0) -> None:
        if time is None:
            self.age += otherwise * bool(self.lines)
        else:
            step = time - self._time if self.lines else 0.0
            self.age += min(max(step, 0.0), max(_LONGEST_STEP, most))
            # A late line does not set the clock back, and one that is far off does not hold it.
            self._time = self._time if -_LONGEST_STEP < step < 0.0 else time

    def _judge_new(self, counts: dict[str, int], span: float) -> News:
        size = sum(counts.values()) + self._new.size * self._new.is_on(self.age)
        chance, is_settled = self._new.judge(size, self.age, self.lines, span)
        lead = self.templates.by_id[max(counts, key=counts.__getitem__)]
        facts = {"lines": int(size), "others": len(counts) - 1}
        return News("new template", lead, chance, is_settled, facts)

    def _learn_counts(
        self, counts: dict[str, int], new: dict[str, int], start: float, span: float
    ) -> list[tuple[float, int, Template]]:
        """Return the templates that burst: how many times their peak so far, and their counts."""
        bursts, total = [], sum(counts.values())
        fading = 0.5 ** (span / _PEAK_HALF_LIFE)
        for template in self.templates:
            if not (count := counts.get(template.id, 0)) and not template.burst:
                template.peak *= fading
                continue
            # When all the others grow too, that is the traffic's doing.
            usual = max(template.peak, 1.0) * max((total - count) / (self._usual or math.inf), 1.0)
            is_high = count >= max(_BURST_TIMES * usual, usual + _BURST_LINES)
            if is_high and template.id not in new and template.burst < count * LENGTH / span:
                template.burst += count
                bursts.append((template.burst / usual, count, template))
            elif template.burst and not is_high:  # the same again will be less surprising
                template.peak = math.sqrt(usual * min(template.burst, 30 * usual))
                template.burst = 0
            else:
                template.peak, template.burst = max(template.peak * fading, count), 0
            if count:
                template.rhythm.hear(start)
                template.has_stopped = False
        return bursts

    def _judge_burst(self, bursts: list[tuple[float, int, Template]], span: float) -> News:
        times, count, template = max(bursts, key=lambda own: own[0])
        chance, is_settled = self._bursts.judge(times / _BURST_TIMES, self.age, self.lines, span)
        facts = {"lines": count, "most": max(round(template.peak), 1), "others": len(bursts) - 1}
        return News("burst", template, chance, is_settled, facts)

    def _stopped(self, start: float, span: float) -> Iterator[News]:
        for template in self.templates:
            rhythm = template.rhythm
            silent = start - max(rhythm.time, self._resumed)
            if silent < 5.0 * span or template.has_stopped or silent <= rhythm.limit:
                continue
            # Unless it keeps a schedule, it may only have been unlucky for so many windows.
            is_scheduled = rhythm.interval >= 3.0 * span and rhythm.jitter <= 0.1 * rhythm.interval
            share = min(span / rhythm.interval, 1.0 - 1.0 / min(rhythm.gaps, 32))
            turns = silent / (rhythm.interval if is_scheduled else span)
            miss = 1.0 / rhythm.gaps if is_scheduled else 1.0 - share
            chance = len(self.templates.by_id) * miss**turns
            if chance < 1e-6 and not rhythm.is_habit(start - rhythm.time):
                template.has_stopped = True
                if not rhythm.time <= self._deployed <= rhythm.time + rhythm.limit:
                    facts = {"seconds": start + span - rhythm.time, "every": rhythm.interval}
                    yield News("stopped", template, chance, True, facts)


def quote(template: Template) -> dict[str, str]:
    return {"template": template.text, "sample": cut(template.sample)}
