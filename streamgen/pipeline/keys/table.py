"""Which keys have a model, when there is not room for all."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamgen.pipeline.keys.budget import Budget, is_due_for_measuring, measure

# A key moves up a tier at 10 events, and again at 150, when any warm-up is over.
_PROMOTIONS = (10, 150)
_MEASURED_EVERY = 64
_LEAST_WAITING_LIST = 10_000


@dataclass(slots=True)
class Entry:
    """A key's model, the number of events it has learned, and the position of the last."""

    model: Any
    seen: int = 0
    last: int = 0
    nbytes: int = 0


class Claim(NamedTuple):
    """A key with no model has sent `events` from the position `since` to `last`.

    `absence` is the longest that it has stayed away and then come back.
    """

    since: int
    events: int
    last: int
    absence: int = 0


def _ignore(key: str | None) -> None:
    pass


class KeyTable:
    """The keys that have a model, and those that wait for one.

    In a full table a key keeps its model for as long as it reports. Evicting the least recently
    seen would blind every key, when one more than fit report in turn. So a waiting key takes a
    model's place only if its owner stays silent while the newcomer sends more events than that
    model has learned, or 150.

    What is evicted depends only on the entries and the claims, so a restored table goes on as the
    old one would, but for the order of keys that were last seen at one position.
    `on_eviction` hears of each key that loses its model, and `on_claim` of each changed claim.
    """

    def __init__(
        self,
        budget: Budget,
        on_eviction: Callable[[str | None], None] = _ignore,
        on_claim: Callable[[str | None], None] = _ignore,
    ) -> None:
        self.budget = budget
        self.entries: dict[str | None, Entry] = {}
        self.nbytes = self.evictions = 0
        #: The keys that have lost their models, until the operator has let go of them too.
        self.departed: list[str | None] = []
        #: The position of each key's first change since its snapshot, oldest first.
        self.unsaved: OrderedDict[str | None, int] = OrderedDict()
        # Each of these has the least recently seen first.
        self.claims: OrderedDict[str | None, Claim] = OrderedDict()
        self._tiers: list[OrderedDict[str | None, None]] = [OrderedDict() for _ in range(3)]
        self._on_eviction, self._on_claim = on_eviction, on_claim
        self._is_measured = budget.nbytes < math.inf
        budget.tables.add(self)

    def __len__(self) -> int:
        return len(self.entries)

    def touch(self, key: str | None, entry: Entry, position: int, events: int = 1) -> int:
        """Count events of a key that is in the table. Return the bytes that it has grown by."""
        before, entry.last = entry.seen, position
        entry.seen = seen = before + events
        if key not in self.unsaved:
            self.unsaved[key] = position
        if before >= _PROMOTIONS[-1]:
            self._tiers[-1].move_to_end(key)
        else:
            del self._tiers[_tier(before)][key]
            self._tiers[_tier(seen)][key] = None
        if seen % _MEASURED_EVERY >= events and seen > _PROMOTIONS[-1]:  # young ones grow fastest
            return 0
        return self.remeasure(key) if is_due_for_measuring(entry.model, seen) else 0

    def remeasure(self, key: str | None) -> int:
        """Return the bytes that a key's model has grown by."""
        if not self._is_measured:
            return 0
        entry = self.entries[key]
        before, entry.nbytes = entry.nbytes, measure(entry.model)
        self.nbytes += entry.nbytes - before
        return entry.nbytes - before

    def may_enter(self, key: str | None, position: int) -> bool:
        """Say whether the event at `position` earns its key a model. Nothing is changed."""
        return not self._is_full() or bool(self._displaced_by(self._next_claim(key, position)))

    def enter(self, key: str | None, entry: Entry) -> None:
        """Add a key that `may_enter`, and evict what it displaces."""
        displaced = self._displaced_by(self._next_claim(key, entry.last)) if self._is_full() else []
        if self.claims.pop(key, None):
            self._on_claim(key)
        for loser in displaced:
            self._evict(loser, entry.last)
        self.add(key, entry)
        self.unsaved[key] = entry.last

    def turn_away(self, key: str | None, position: int) -> None:
        """Count an event of a key that may not enter."""
        self._file(key, self._next_claim(key, position))

    def shed(self, growth: int, position: int) -> None:
        """Make up for `growth` by evicting the least learned models, if memory has run out."""
        target = self.nbytes - growth
        while len(self.entries) > 1 and self.nbytes > target and self.budget.is_outgrown():
            self._evict(self._longest_silent()[0], position)

    def add(self, key: str | None, entry: Entry) -> None:
        """Add a key as the most recently seen."""
        self.entries[key] = entry
        self._tiers[_tier(entry.seen)][key] = None
        if self._is_measured:
            entry.nbytes = entry.nbytes or measure(entry.model)
            self.nbytes += entry.nbytes

    def replace(self, entries: dict[str | None, Entry], claims: dict[str | None, Claim]) -> None:
        """Hold exactly these, which may come in any order."""
        ordered = sorted(entries.items(), key=lambda item: item[1].last)
        self.claims = OrderedDict(sorted(claims.items(), key=lambda item: item[1].last))
        self.entries.clear()
        self.nbytes = 0
        for tier in self._tiers:
            tier.clear()
        for key, entry in ordered:
            self.add(key, entry)

    def remove(self, key: str | None) -> Entry:
        """Take a key out, with no claim to come back."""
        entry = self.entries.pop(key)
        self.unsaved.pop(key, None)
        del self._tiers[_tier(entry.seen)][key]
        self.nbytes -= entry.nbytes
        return entry

    def retire(self, key: str | None) -> None:
        """Take a key out as if it were evicted, but with no claim to come back."""
        self.remove(key)
        self.departed.append(key)
        self._on_eviction(key)

    def _is_full(self) -> bool:
        # Keys compete within a table, so an empty one would wait for ever on the others.
        return bool(self.entries) and self.budget.is_full()

    def _longest_silent(self) -> list[str | None]:
        return [next(iter(tier)) for tier in self._tiers if tier]

    def _next_claim(self, key: str | None, position: int) -> Claim:
        since, events, last, absence = self.claims.get(key) or Claim(position, 0, position)
        if all(self.entries[rival].last >= since for rival in self._longest_silent()):
            since, events = position, 0
        return Claim(since, events + 1, position, max(absence, position - last))

    def _displaced_by(self, claim: Claim) -> list[str | None]:
        """Return the key that has lost its place to `claim`, if one has."""
        for rival in self._longest_silent():
            entry = self.entries[rival]
            # Where keys report in long bursts, a silence like the newcomer's own means nothing.
            is_gone = entry.last < min(claim.since, claim.last - 2 * claim.absence)
            if is_gone and claim.events >= min(entry.seen + 1, _PROMOTIONS[-1]):
                return [rival]
        return []

    def _evict(self, key: str | None, position: int) -> None:
        silence = position - self.remove(key).last
        self.evictions += 1
        self.departed.append(key)
        self._on_eviction(key)
        self._file(key, Claim(position, 0, position, silence))

    def _file(self, key: str | None, claim: Claim) -> None:
        self.claims[key] = claim
        self.claims.move_to_end(key)
        self._on_claim(key)
        if len(self.claims) > max(2 * len(self.entries), _LEAST_WAITING_LIST):
            self._on_claim(self.claims.popitem(last=False)[0])


def _tier(seen: int) -> int:
    return (seen >= _PROMOTIONS[0]) + (seen >= _PROMOTIONS[1])
