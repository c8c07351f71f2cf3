"""Operators' verdicts, and the importance model that they give the pipeline.

The log odds are the shipped ones, plus a change to each feature's weight, plus offsets. An offset
is for one field, one way of departing, and the sizes on one side of a departure that was judged.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgen.anomaly.engine.features import FEATURES, logistic
from streamgen.anomaly.findings import Evidence
from streamgen.anomaly.importance import Importance, log_odds, observe
from streamgen.core.kernels import Floats
from streamgen.pipeline.incidents.behaviour import TOLERANCE, Behaviour, behaviour_of
from streamgen.pipeline.incidents.commands import Command
from streamgen.pipeline.side_state import SideState

#: Beyond so many, the oldest fifth are forgotten.
MOST_VERDICTS = 500
#: The share of verdicts that are mistaken, or that the next person would not have given.
_SLIP = 0.12
# An offset's prior spread is this share of the log odds, or of so many if that is more. So it takes
# as many verdicts to overturn a sure page as a doubtful one.
_SPREAD, _LEAST_ODDS = 0.7, 4.0
#: An offset has faded to nothing at this many times its size.
_UNLIKE = 2.5


class _Offset(NamedTuple):
    """One for noise covers what is smaller too, and one for a useful page what is larger."""

    behaviour: Behaviour
    is_useful: bool
    place: int

    def covers(self, other: Behaviour) -> float:
        excess = _log_ratio(other, self.behaviour) * (-1.0 if self.is_useful else 1.0)
        return min(max((math.log(_UNLIKE) - excess) / math.log(_UNLIKE / TOLERANCE), 0.0), 1.0)


class Feedback:
    """Only the verdicts are stored, by their incidents. The model follows from them, in order."""

    def __init__(self, side: SideState) -> None:
        self.verdicts = side.section("verdict", _dumped, _loaded)
        self._learned: list[tuple[int, Command]] = []
        self._revision = -1
        self._start_again()

    def add(self, command: Command) -> None:
        items = self.verdicts.items
        number = 1 + max((number for number, _ in items.values()), default=0)
        self.verdicts.put(command.target, (number, command))
        if len(items) > MOST_VERDICTS:
            for name in sorted(items, key=lambda name: items[name][0])[: MOST_VERDICTS // 5]:
                self.verdicts.drop(name)

    def remove(self, command: str | None) -> bool:
        """Take back a verdict, by its command's id. Say whether there was one."""
        found = [name for name, (_, own) in self.verdicts.items.items() if own.id == command]
        for name in found:
            self.verdicts.drop(name)
        return bool(found)

    def reweigh(self, evidence: Evidence) -> Evidence:
        """Return the evidence with the importance that the verdicts give each of its signs."""
        self._catch_up()
        reasons = {reason["field"]: reason for reason in evidence.reasons}
        shift = float(self._mean[: len(evidence.features)] @ evidence.features)
        signs = []
        for sign in evidence.signs:
            if sign.importance and not sign.outage:
                odds, offset = log_odds(sign.importance), 0.0
                reason = reasons.get(sign.field) or next(iter(evidence.reasons), {})
                if behaviour := _behaviour(reason):
                    offset = sum(self._mean[at] * x for at, x in self._offsets_of(behaviour, odds))
                sign = sign._replace(importance=logistic(odds + shift + float(offset)))
            signs.append(sign)
        return evidence._replace(
            signs=tuple(signs),
            importance=max(sign.importance for sign in signs),
            shipped_importance=evidence.importance,
        )

    def _catch_up(self) -> None:
        if self._revision == self.verdicts.revision:
            return
        verdicts = sorted(self.verdicts.items.values(), key=lambda own: own[0])
        if verdicts[: len(self._learned)] != self._learned:
            self._start_again()
        for _, command in verdicts[len(self._learned) :]:
            self._learn(command)
        self._learned, self._revision = verdicts, self.verdicts.revision

    def _start_again(self) -> None:
        #: What the verdicts add to the shipped weights, and then the offsets.
        self._mean, self._covariance = np.zeros(len(FEATURES)), Importance().covariance
        self._offsets: dict[tuple[str, str], list[_Offset]] = {}
        self._learned = []

    def _learn(self, verdict: Command) -> None:
        """Noise says that no field mattered. A useful page speaks only for its first."""
        is_useful, features = verdict.verdict == "useful", verdict.features
        for behaviour in lessons(verdict.reasons)[: 1 if is_useful else None]:
            known = self._offsets.setdefault(behaviour[:2], [])
            alike = (own.behaviour for own in known if own.is_useful == is_useful)
            if all(abs(_log_ratio(behaviour, own)) > math.log(TOLERANCE) for own in alike):
                known.append(_Offset(behaviour, is_useful, len(self._mean)))
                self._mean, self._covariance = _widened(self._mean, self._covariance)
            x = np.zeros(len(self._mean))
            x[: len(FEATURES)], features = [features.get(name, 0.0) for name in FEATURES], {}
            for at, value in self._offsets_of(behaviour, verdict.odds):
                x[at] = value
            observe(self._mean, self._covariance, x, is_useful, verdict.odds, _SLIP)

    def _offsets_of(self, behaviour: Behaviour, odds: float) -> list[tuple[int, float]]:
        """Return the place of each offset, and the feature that it multiplies."""
        unit = _SPREAD * math.hypot(odds, _LEAST_ODDS)
        each = self._offsets.get(behaviour[:2], ())
        return [(own.place, unit * own.covers(behaviour)) for own in each]


def lessons(reasons: Sequence[Mapping[str, Any]]) -> list[Behaviour]:
    """Return what a verdict on these reasons can teach. A limit or an outage teaches nothing."""
    return (
        list(filter(None, map(_behaviour, reasons))) if reasons and _behaviour(reasons[0]) else []
    )


def _behaviour(reason: Mapping[str, Any]) -> Behaviour | None:
    """The next new category will be another, so any odd one is alike."""
    own = behaviour_of(reason)
    return own._replace(way=str(reason.get("aspect"))) if own and own.way[0] == "=" else own


def _log_ratio(one: Behaviour, other: Behaviour) -> float:
    """Keys differ in level and in noise, so a size is compared in the way that is nearer."""
    pairs = zip(one[2:], other[2:], strict=True)
    return min((math.log(a) - math.log(b) for a, b in pairs if a and b), key=abs, default=0.0)


def _widened(mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Add a weight with a standard normal prior."""
    covariance = np.pad(covariance, (0, 1))
    covariance[-1, -1] = 1.0
    return np.append(mean, 0.0), covariance


def _dumped(verdict: tuple[int, Command]) -> tuple[int, dict[str, Any]]:
    return verdict[0], verdict[1].model_dump(exclude_defaults=True, exclude={"note"})


def _loaded(data: Any) -> tuple[int, Command]:
    return int(data[0]), Command.model_validate(data[1])
