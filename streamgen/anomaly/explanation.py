"""Which fields made an event surprising, in what way, and what was expected of them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.engine import evidence as e
from streamgen.anomaly.engine.describe import ORDINARY_Z, Finding
from streamgen.anomaly.engine.features import MOST_SURPRISE
from streamgen.anomaly.findings import Sign
from streamgen.anomaly.result import Reason
from streamgen.core.durations import DAY
from streamgen.robust.kernels.joint import UNIT
from streamgen.robust.kernels.neighbours import FARTHEST_PART

_MOST_REASONS = 5
_LEAST_SHARE = 0.05
_BYSTANDER = 0.5  # of the threshold's surprise, or of the weight of the field most to blame
#: A figure that the ordinary range holds is set against the range of 99 values in 100.
_USUAL_Z = 2.576
# When several tests fire, the one that is plainest to a reader explains the field.
_PLAINEST_FIRST = (
    e.REPEATS, e.STAY, e.LEVEL, e.EXTREME, e.CONTEXT, e.RELATION, e.RARITY, e.PAIRING, e.CHANGE,
    e.SHORT, e.FREQUENCY, e.LONG, e.LASTING_RELATION, e.SPREAD, e.MISSING, e.NO_REST,
)  # fmt: skip
_RELATIONS = {e.RELATION, e.LASTING_RELATION}
_WITHOUT_SIZE = (e.REPEATS, e.STAY, e.FREQUENCY, e.MISSING, e.NO_REST)
_WITHOUT_RANGE = (*_WITHOUT_SIZE, e.SPREAD)


def apportion(weights: Mapping[int, float], drop_slight: bool) -> dict[int, float]:
    """Return the shares of the few largest weights, largest first; at least one has a share.

    Shares are of all the weights or, once slight ones are dropped, of those that are left.
    """
    ranked = sorted(weights.items(), key=itemgetter(1), reverse=True)
    worst = ranked[:_MOST_REASONS]
    least = _LEAST_SHARE * sum(weight for _, weight in worst) if drop_slight else 0.0
    kept = [item for item in worst if item[1] > max(least, 0.0)]
    total = sum(max(weight, 0.0) for _, weight in (kept if drop_slight else ranked))
    return {at: weight / total for at, weight in kept} or {at: 1.0 for at, _ in worst[:1]}


def _is_shown(found: Finding) -> bool:
    """Say whether a reader can see what is wrong from the figure and its range."""
    return found.test in _WITHOUT_RANGE or not found.range.low <= found.figure <= found.range.high


def _ends(found: Finding) -> dict[str, float]:
    return {"expected": found.range.expected, "low": found.range.low, "high": found.range.high}


class Review:
    """What the tests found in an event that a model has just judged, and that is not ordinary.

    Fields go by their place: the numbers, and then the categories. `threshold` is in nats.
    """

    def __init__(self, model: Engine, surprise: float, threshold: float) -> None:
        self._model, self._threshold = model, threshold
        self._numbers = model.columns.layout.numbers
        self._found: dict[int, list[Finding]] = defaultdict(list)
        for found in model.findings(threshold, ORDINARY_Z):
            self._found[found.place].append(found)
        whole = self._found.pop(model.columns.layout.subjects - 1, [])
        self._whole = [found for found in whole if found.surprise >= threshold]
        self._surprise = surprise
        #: Each blamed field's share, largest first.
        self.shares = self._blame()

    def signs(self, importance: float) -> tuple[Sign, ...]:
        """Return the fields that depart by themselves, and the one that is most to blame."""
        shares = (share for at, share in self.shares.items() if not self._found[at][0].is_outage)
        signs, most = list[Sign](), max(shares, default=0.0)
        for place, share in self.shares.items():
            found, name = self._telling(place), self._model.columns.name_at(place)
            if found.is_outage:
                signs.append(Sign(name, found.nats, 1.0, outage=found.range.expected))
            elif found.nats >= self._threshold or found.jump or not signs:
                # The whole event's tests speak in the name of the field with most part in them.
                is_spokesman = self._whole and not signs and found.nats < self._threshold
                nats = self._surprise * found.gravity if is_spokesman else found.nats
                own = importance * (nats >= self._threshold or share >= _BYSTANDER * most)
                is_blip = found.is_blip and found.test not in _WITHOUT_SIZE
                signs.append(Sign(name, nats, own, is_blip=is_blip))
        return tuple(signs)

    def distance(self, place: int) -> tuple[float, float] | None:
        """Return how far above what was expected a field is, and that; or None for a pattern."""
        found = self._telling(place)
        if place >= self._numbers or found.test in _WITHOUT_SIZE:
            return None
        *_, unit, shift = self._model.array("number_notes")[place]["signal"].item()
        return unit * (found.figure - found.range.expected), unit * (found.range.expected + shift)

    def reason(self, place: int) -> Reason:
        found, share, model = self._telling(place), self.shares[place], self._model
        if found.test == e.MISSING:
            return Reason(model.columns.name_at(place), None, None, share, aspect="missing")
        if place >= self._numbers:
            return self._category_reason(place - self._numbers, found, share)
        pace, aspect = model.pace, e.TABLE[found.test].aspect
        if found.test == e.NO_REST and model.array("number_notes")[place]["averages"]["repeats"]:
            aspect = "stuck"
        if found.test == e.NO_REST:
            seconds = pace * (float(model.array("numbers")[place]["rests"]["gap"]) + 1.0)
            name, value = model.columns.numbers[place], model.value_at(place)
            _, base, unit, shift = model.array("number_notes")[place]["signal"].item()
            return Reason(
                name,
                value,
                base - unit * shift,
                share,
                aspect=aspect,
                seconds=None if aspect == "stuck" else seconds,
            )
        if found.is_untimely:
            aspect = "time of day" if pace < DAY / 2.0 else "date"
        ends = _ends(found)
        is_isolated = any(whole.test == e.ISOLATION for whole in self._whole)
        if is_isolated and found.surprise < self._threshold and not _is_shown(found):
            ends, aspect = {"expected": self._nearest_example(place)}, "relation"
        elif not _is_shown(found):
            ends = self._narrower(found)
        if found.span:
            ends["average"] = found.figure
        size, base, unit, shift = model.array("number_notes")[place]["signal"].item()
        own: dict[str, Any] = {name: base + unit * end for name, end in ends.items()}
        if model.array("numbers")[place]["field"]["is_total"]:
            rates = {name: end + shift for name, end in {"value": size, **ends}.items()}
            own["rate"] = rates | {"per": "second" if pace else "event"}
        if found.span and pace:
            own["seconds"] = found.span * pace
        name, value = model.columns.numbers[place], model.value_at(place)
        return Reason(name, value, share=share, aspect=aspect, **own)

    def _narrower(self, found: Finding) -> dict[str, Any]:
        """Return a range that the figure lies outside of, or else only what was expected."""
        rows = self._model.findings(self._threshold, _USUAL_Z)
        own = next(own for own in rows if (own.place, own.test) == (found.place, found.test))
        return _ends(own) if _is_shown(own) else {"expected": own.range.expected}

    def _blame(self) -> dict[int, float]:
        """Weigh each field by its surprise, its part in the whole event's and its jump, in nats."""
        weights = {place: self._weight(rows) for place, rows in self._found.items()}
        fired = {
            place: {found.test for found in rows if found.surprise >= self._threshold}
            for place, rows in self._found.items()
        }
        # Of many fields some always lie a little way out. Beside one that departs by itself, those
        # are bystanders.
        if any(fired.values()) or not self._whole:
            least = _BYSTANDER * min(self._threshold, max(weights.values(), default=0.0))
            weights = {place: weight for place, weight in weights.items() if weight > least}
        # A wild field breaks its relations from both sides, and its partners are not at fault.
        if any({e.LEVEL, e.RELATION} <= tests for tests in fired.values()):
            weights = {
                at: own for at, own in weights.items() if not self._is_partner(at, fired[at])
            }
        outages = [place for place, rows in self._found.items() if rows[0].is_outage]
        weights |= dict.fromkeys(outages, 2.0 * max(self._threshold, 0.0, *weights.values()))
        return apportion(weights, drop_slight=True)

    def _weight(self, rows: list[Finding]) -> float:
        first, surprise = rows[0], max(found.surprise for found in rows)
        if (excess := surprise - MOST_SURPRISE * self._threshold) > 0.0:  # or it would hide others
            surprise += math.log1p(excess) - excess
        if first.gravity < 1.0:
            return max(first.nats, 1e-9) + self._threshold * first.jump**2
        return surprise + first.part / 4.0 + self._threshold * first.jump**2

    def _is_partner(self, place: int, fired: set[int]) -> bool:
        return self._telling(place).test in _RELATIONS and fired <= _RELATIONS

    def _telling(self, place: int) -> Finding:
        """Return the plainest test that fired, or else that shows a jump, or else the strongest."""
        rows = self._found[place]
        fired = [found for found in rows if found.surprise >= self._threshold]
        if rows[0].is_outage or (rows[0].jump and not fired):
            fired = [found for found in rows if found.test in (e.LEVEL, e.CHANGE)]
        if fired:
            return min(fired, key=lambda own: (not _is_shown(own), _PLAINEST_FIRST.index(own.test)))
        return max(rows, key=lambda found: found.surprise)

    def _nearest_example(self, j: int) -> float:
        """Return field j of the sampled record that is nearest in the other fields."""
        model = self._model
        examples = model.array("examples")["values"]
        if j >= len(examples) or not (unit := model.array("joint")[UNIT, j]):
            return self._telling(j).range.expected
        signal = model.array("number_notes")[j]["signal"]
        own = np.minimum(abs(examples[j] - signal["size"]) / unit, FARTHEST_PART**0.5) ** 2
        nearest = examples[j, np.argmin(model.array("neighbours")[0]["distances"] - own)]
        return float(nearest)

    def _category_reason(self, c: int, found: Finding, share: float) -> Reason:
        model, name = self._model, self._model.columns.categories[c]
        category, choices = model.array("categories")[c], model.array("choices")
        weights: Any = category["weights"]
        aspect = "new category" if choices[c]["slot"] < 0 else e.TABLE[found.test].aspect
        if found.test == e.PAIRING and choices[c]["beside"]:
            other = choices[c]["other"]
            weights = model.array("pairs")[other, c, choices[other]["slot"]]
        code = category["codes"][np.argmax(weights)]
        expected = model.labels[c].get(int(code)) if math.isfinite(code) else None
        return Reason(name, str(model.work.values[name]), expected, share, aspect=aspect)
