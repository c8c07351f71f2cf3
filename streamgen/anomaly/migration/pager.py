"""The pager of format versions 1 and 2, which held the open incident and past bursts' peaks."""

from typing import Any

import numpy as np

from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.findings import CRITICAL
from streamgen.anomaly.policy import SECONDS_A_RECORD, Policy, is_past_relapse
from streamgen.core.kernels import Floats
from streamgen.core.storage.snapshot import checked_array

# A peak's field goes by its place, and a category's by -1, -2 and so on.
_FIELD, _TIME, _HALF_LIFE, _COLUMNS = 0, 5, 6, 7


def stored_policy(state: dict[str, Any], pace: float) -> Policy | None:
    """Return a model's policy. Before format version 3, its pager held a part of that.

    `pace` is 0 for records.
    """
    if "policy" in state:
        return Policy(**state["policy"]) if state["policy"] else None
    pager = state["pager"]
    if not pager["paged"]:
        return None
    quiet, time = int(state["events"] - pager["event"]) - 1, float(pager["time"])
    if is_past_relapse(quiet, quiet * (pace or SECONDS_A_RECORD)):
        return None
    names = [*state.get("numbers", [None]), *reversed(state.get("categories", ()))]
    subjects = tuple(names[int(at)] for at in pager["subjects"] if at < len(names))
    policy = Policy(CRITICAL, length=1, quiet=quiet, bar=float(pager["paged"]), subjects=subjects)
    # When it began is not known, but only its end decides anything.
    policy.start = policy.end = time if pace else None
    return policy


def migrate_bursts(pager: dict[str, Any], model: Engine) -> None:
    """Count the bursts that each field of a restored engine has had, and the whole key."""
    bursts, peaks, numbers = model.array("bursts"), _peaks(pager), model.columns.layout.numbers
    places = np.where(peaks[:, _FIELD] < 0.0, numbers - 1.0 - peaks[:, _FIELD], peaks[:, _FIELD])
    for place in range(len(bursts) if len(peaks) else 0):
        bursts[["earlier", "last"]][place] = _bursts(
            peaks if place == len(bursts) - 1 else peaks[places == place], pager
        )


def calibrator_bursts(pager: dict[str, Any]) -> tuple[float, float]:
    return _bursts(_peaks(pager), pager)


def _peaks(pager: dict[str, Any]) -> Floats:
    peaks: Floats = checked_array(pager["peaks"], (len(pager["peaks"]), _COLUMNS))
    return peaks


def _bursts(peaks: Floats, pager: dict[str, Any]) -> tuple[float, float]:
    """The peaks of one burst share its time. One is taken to have ended with the key's latest."""
    times, firsts = np.unique(peaks[:, _TIME], return_index=True)
    ages = abs(pager["time"] - times) / np.maximum(peaks[firsts, _HALF_LIFE], 1.0)
    count = float(np.exp2(-ages).sum())
    return max(count - 1.0, 0.0), float(pager["event"]) + 1.0 if count >= 0.5 else 0.0
