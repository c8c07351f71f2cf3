"""What a group has learned from its members: each field's prior, and its categories' values."""

import math
from collections import Counter, OrderedDict
from itertools import chain
from typing import Any, Self

import numpy as np

from streamgen.core.durations import DAY
from streamgen.core.kernels import Floats
from streamgen.core.storage.snapshot import load_model
from streamgen.pipeline.peers import member as m
from streamgen.pipeline.peers.ages import Ages
from streamgen.pipeline.peers.effects import Effects
from streamgen.pipeline.peers.member import Member
from streamgen.pipeline.peers.observations import Observation
from streamgen.pipeline.peers.prior import Prior, fit_prior, median
from streamgen.robust import Tail

#: The prior is fitted to at most so many members: those that were heard last.
_MOST_RECENT = 256
#: A member is no longer recent when the others have each had about this many events without it.
_ABSENCE = 50
# The prior is fitted again whenever the events have grown by an eighth, within these bounds.
_SOONEST, _LATEST = 16, 1_024
_MOST_VALUES = 64
_ERROR_MEMORY = 300.0
_PERSISTENT = 0.2
_MOST_NATS = 30.0  # for either view, so that one which has long done worse can still come back
_STORED = "events due epoch priors evidence totals pace errors counts newcomers".split()  # noqa: SIM905


class Values:
    """A category's values, each counted once for every member that has had it."""

    def __init__(
        self, counts: dict[str, int], events: int, firsts: int, unseen: int, openings: int
    ) -> None:
        self.counts = counts
        #: All events; those whose value was new to their member; and those new to the group too.
        self.events, self.firsts, self.unseen = events, firsts, unseen
        #: Of `firsts`, those that were their member's first value.
        self.openings = openings

    def chances(self, value: str, is_first_event: bool) -> tuple[float, float]:
        """Return the chance of a value that is new to its member, and of one at least as rare."""
        total, own = sum(self.counts.values()), self.counts.get(value, 0)
        novelty = (
            1.0
            if is_first_event
            else (self.firsts - self.openings + 1.0) / (self.events - self.openings + 1.0)
        )
        # Good and Turing: new values come as often as there are ones that have come once.
        singles = sum(count == 1 for count in self.counts.values())
        new = max(singles + 0.5, self.unseen - len(self.counts)) / (self.firsts + 1.0)
        if not own or not total:
            return novelty * min(new, 1.0), novelty * min(new, 1.0)
        rarer = sum(count for count in self.counts.values() if count <= own) / total
        return novelty * max(1.0 - new, 1e-3) * own / total, novelty * min(new + rarer, 1.0)

    def learn(self, value: str, is_first: bool, is_opening: bool) -> None:
        self.events, self.openings = self.events + 1, self.openings + is_opening
        if is_first:
            self.firsts, self.unseen = self.firsts + 1, self.unseen + (value not in self.counts)
            self.counts[value] = self.counts.get(value, 0) + 1
            if len(self.counts) > _MOST_VALUES:
                del self.counts[min(self.counts, key=self.counts.__getitem__)]


class Group:
    """`recent` and `size` are not stored: `index` rebuilds them from the members."""

    def __init__(self) -> None:
        #: Its events so far, their number at the next fit, and its members.
        self.events = self.due = self.size = 0
        #: Raised when a new cycle makes the members' statistics obsolete.
        self.epoch = 0
        #: For each field, the prior of each view of it that can be used.
        self.priors: dict[str, dict[int, Prior]] = {}
        #: The nats by which each field's logs have predicted better than its plain values.
        self.evidence: dict[str, float] = {}
        #: The fields that only rise, whose level says nothing.
        self.totals: list[str] = []
        #: The usual seconds between one member's events, or 0.
        self.pace = 0.0
        #: For each field, the mean square of young members' errors in scales, and their number.
        self.errors: dict[str, tuple[float, float]] = {}
        #: The fields that are whole numbers from 0 up.
        self.counts: list[str] = []
        #: The members that have joined lately, since it had a prior, and when the last did.
        self.newcomers = 0.0, 0.0
        self.categories: dict[str, Values] = {}
        self.tail, self.ages = Tail(), Ages()
        self.recent: OrderedDict[str | None, Member] = OrderedDict()
        #: After a restore, the turn of the earliest recent member.
        self._first_turn = math.inf
        self._variance_priors: dict[tuple[str, ...], Floats] = {}

    def index(self, members: dict[str | None, Member]) -> None:
        """Take note of all its members, after a restore."""
        recent = [item for item in members.items() if item[1].turn >= self._first_turn]
        self.recent.update(sorted(recent, key=lambda item: item[1].turn))
        self.size, self._first_turn = len(members), math.inf

    def view_of(self, name: str, value: float) -> int:
        has_logs = m.LOGS in self.priors[name] and value > 0.0
        return m.LOGS if has_logs and self.evidence.get(name, 0.0) >= 0.0 else m.PLAIN

    def age_effects(
        self, event: Observation, adjusted: Floats, member: Member, learn: bool
    ) -> Effects:
        """Return what a young member's age explains of its numbers, which are without cycles."""
        if member.events and not member.start:
            return Effects()
        values = {}
        for name, value in zip(event.names, adjusted.tolist(), strict=True):
            if views := self.priors.get(name):  # in logs if it can be, as a hot start is noisier
                view = m.LOGS if m.LOGS in views and value > 0.0 else m.PLAIN
                values[name] = value, view, views[view]
        return self.ages.review(member, values, learn)

    def weigh(self, name: str, nats: float) -> None:
        total = self.evidence.get(name, 0.0) + min(max(nats, -3.0), 3.0)
        self.evidence[name] = min(max(total, -_MOST_NATS), _MOST_NATS)

    def widening(self, name: str) -> float:
        """Return how much too narrow the model has lately been for a field."""
        square, count = self.errors.get(name, (1.0, 0.0))
        return math.sqrt(max(square - 2.0 / math.sqrt(count + 1.0), 1.0))

    def learn_error(self, name: str, z: float) -> None:
        """`z` is the normal score of an error, as it would be with no widening."""
        square, count = self.errors.get(name, (1.0, 0.0))
        count = min(count + 1.0, _ERROR_MEMORY)
        self.errors[name] = square + (min(z * z, 9.0 * square) - square) / (count + 4.0), count

    def recent_newcomers(self, time: float) -> float:
        count, then = self.newcomers
        return count * math.exp2(-abs(time - then) / DAY)

    def variance_priors(self, names: tuple[str, ...]) -> Floats:
        """Return each field's prior freedom and variance in each view, or zeros for none."""
        if (table := self._variance_priors.get(names)) is None:
            table = self._variance_priors[names] = np.zeros((len(names), len(m.VIEWS), 2))
            for j, name in enumerate(names):
                for view, prior in self.priors.get(name, {}).items():
                    table[j, m.VIEWS.index(view)] = prior.freedom, prior.within
        return table

    def learn(self, event: Observation, adjusted: Floats, member: Member) -> None:
        """Learn a member's event, whose numbers without the cycles are `adjusted`."""
        key, _, time, names, _, categories = event
        member.learn_numbers(names, adjusted, self.variance_priors(names))
        for name, value in categories.items():
            if name not in self.categories and len(self.categories) < m.MOST_FIELDS:
                self.categories[name] = Values({}, 0, 0, 0, 0)
            if values := self.categories.get(name):
                is_first = not member.has_had(name, value)
                values.learn(value, is_first, name not in (member.values or ()))
                if is_first:
                    member.learn_value(name, value)
        if time is not None:
            if self.priors and not member.events:
                self.newcomers = self.recent_newcomers(time) + 1.0, time
            member.gap, member.time = time - member.time, time
        self.events += 1
        recent, member.turn = self.recent, self.events
        recent[key] = member
        recent.move_to_end(key)
        while len(recent) > _MOST_RECENT or (
            self.events - next(iter(recent.values())).turn > _ABSENCE * max(len(recent), 20)
        ):
            recent.popitem(last=False)
        if self.events >= self.due:
            self.due = self.events + min(max(self.events // 8, _SOONEST), _LATEST)
            self._fit()

    def restart(self) -> None:
        """Forget the priors, and have each member forget its levels at its next event."""
        self.epoch, self.priors, self.due = self.epoch + 1, {}, self.events
        self._variance_priors = {}

    def dump(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED} | {
            "categories": {name: list(vars(own).values()) for name, own in self.categories.items()},
            "tail": self.tail.to_bytes(),
            "ages": self.ages.dump(),
            "first_turn": next(iter(self.recent.values())).turn if self.recent else self.events + 1,
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        group = cls()
        group.events, group.due, group.epoch = (int(stored[n]) for n in ("events", "due", "epoch"))
        group.priors = {
            name: {int(view): Prior(*prior) for view, prior in views.items()}
            for name, views in stored["priors"].items()
        }
        group.evidence, group.totals = dict(stored["evidence"]), list(stored["totals"])
        group.categories = {name: Values(*own) for name, own in stored["categories"].items()}
        group.errors, group.counts = dict(stored["errors"]), list(stored["counts"])
        group.newcomers = stored["newcomers"]
        group.pace = float(stored["pace"])
        group.ages = Ages.restored(stored["ages"]) if "ages" in stored else group.ages
        group.tail, group._first_turn = load_model(stored["tail"]), int(stored["first_turn"])
        return group

    def _fit(self) -> None:
        members = [member for member in self.recent.values() if member.epoch == self.epoch]
        gaps = np.array([member.gap for member in members if member.gap > 0.0])
        priors, self.totals, self.pace = {}, [], median(gaps) if len(gaps) else 0.0
        self.counts, self._variance_priors = [], {}
        # One row for each member and field, with the field's number beside it.
        names = list(chain.from_iterable(member.names for member in members))
        rows = np.concatenate([member.numbers for member in members])
        number_of = {name: at for at, (name, _) in enumerate(Counter(names).most_common())}
        fields = np.where(rows[:, m.COUNT], [*map(number_of.__getitem__, names)], -1)
        for name in list(number_of)[: m.MOST_FIELDS]:
            if not (table := rows[fields == number_of[name]].T).size:
                continue
            if table[m.RISES].sum() > 30.0 * (1.0 + table[m.FALLS].sum()):
                self.totals.append(name)
            elif views := self._fit_field(table, self.priors.get(name, {})):
                priors[name] = views
                if not (table[m.FRACTIONS].any() or table[m.PLAIN].min() < 0):
                    self.counts.append(name)
        self.priors = priors
        if not priors:
            self.due = min(self.due, self.events + max(len(self.recent), _SOONEST))

    def _fit_field(self, table: Any, earlier: dict[int, Prior]) -> dict[int, Prior]:
        size = median(abs(table[m.PLAIN]))
        # The least variance is that of half a step for whole numbers, and of rounding for floats.
        least = max((1e-6 * size) ** 2, 1e-100) if table[m.FRACTIONS].any() else 0.25
        floors = {m.PLAIN: least}
        if table[m.NOT_POSITIVE].mean() < 0.1 and size:
            floors[m.LOGS] = math.log1p(math.sqrt(least) / size) ** 2 + 1e-24
        fits = {
            view: fit_prior(table[m.COUNT], table[view], table[view + 1], floor, earlier.get(view))
            for view, floor in floors.items()
        }
        persistence = self._persistence(table)
        return {
            v: fit._replace(persistence=persistence) for v, fit in fits.items() if fit is not None
        }

    def _persistence(self, table: Any) -> float:
        """Estimate it by von Neumann's ratio. Short runs understate that, so it is doubled."""
        moving = (table[m.COUNT] >= 3.0) & (table[m.PLAIN + 1] > 0.0)
        if not self.pace or not moving.any():
            return 0.0
        ratios = table[m.STEPS, moving] / table[m.PLAIN + 1, moving]
        correlation = 1.0 - median(ratios) / 2.0
        return min(2.0 * correlation, 1.0) if correlation > _PERSISTENT else 0.0
