"""A whole detector of release 0.1.0: its clock, relations, categories, samples and incident."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly.driver.columns import Columns
from streamgen.anomaly.driver.layout import LEARNED
from streamgen.anomaly.engine import evidence
from streamgen.anomaly.engine.state import WARM_UP
from streamgen.anomaly.migration import layout_v1 as v1
from streamgen.anomaly.migration.numbers import copy, migrate_number, past_from_peaks, set_past
from streamgen.anomaly.policy import SECONDS_A_RECORD
from streamgen.core import structs

_JOINT_DENSITY = 3  # among the densities that were mixed; for records the next was the same
_ONE_SIGMA = 0.16  # the share of a Gaussian beyond it


def migrate_detector(old: dict[str, Any], time: Hashable | None, timezone: str) -> dict[str, Any]:
    """Return a detector's state as today's release stores it."""
    columns, is_series = Columns.of(time, old["numbers"], old["categories"]), time is not None
    layout, count = columns.layout, len(columns.numbers)
    block = layout.new_block()
    new = {name: layout.array(block, name) for name in LEARNED}
    was = v1.read_arrays(old["arrays"], count, len(columns.categories), is_series)
    key, old_key = new["key"][0], was["key"][0]
    copy(old_key, key, "events", "offered")
    copy(old_key["clock"], key["clock"], "time", "doubted", "pace")
    key["clock"]["events"], key["is_warm"] = old_key["clock"]["gaps"], old["events"] >= WARM_UP
    # Its cycles were learned in UTC, whatever offset the times carried.
    key["home_offset"] = math.nan if is_series and timezone == "UTC" and key["events"] else 0.0
    copy(was["joints"][0], key["joint"], "count", "members", "log_det", "stale")
    key["joint_share"] = old_key["density_weights"][
        _JOINT_DENSITY : _JOINT_DENSITY + 2 - is_series
    ].sum()
    new["joint"][:], new["pairs"][:] = was["joint_models"][0], was["pairs"]
    copy(was["contexts"], new["contexts"], "count", "centre", "spread")
    _migrate_categories(was["categories"], new["categories"])
    if not is_series:
        new["examples"]["values"] = was["fields"]["examples"][: len(new["examples"])]
        _migrate_distances(was, key, new["subjects"][-1])
    with np.errstate(all="ignore"):
        habits = old["habits"][2].reshape(-1, 4)
        cycles = [migrate_number(was, new, j, habits) for j in range(count)]
    pace = key["clock"]["pace"]
    now = key["clock"]["time"] if pace else old["events"] * SECONDS_A_RECORD
    pager = _open_incident(old, count, now, pace or SECONDS_A_RECORD)
    return old | layout.dump(block) | {"cycles": cycles * is_series, "pager": pager}


def migrate_calibrator(old: dict[str, Any], kind: np.dtype[Any]) -> dict[str, Any]:
    """Return a calibrator's state as today's release stores it, with a history of this `kind`."""
    was, history = np.frombuffer(old["history"], v1.HISTORY).reshape(1), np.zeros(1, kind)
    copy(was["ranks"], history["ranks"], "count", "size", "value", "at_least", "tied")
    history["episode"]["outliers"] = history["episode"]["strain"] = was["episode"]["outliers"]
    pager = _open_incident(old, 0, old["events"] * SECONDS_A_RECORD, SECONDS_A_RECORD, (0.0,))
    return old | {"history": structs.store(history, version=1), "pager": pager}


def _migrate_categories(was: NDArray[Any], new: NDArray[Any]) -> None:
    copy(was, new, "count", "total", "novelty", "codes", "weights")
    streaks, sequences = was["streak"], new["sequence"]
    sequences["value"], sequences["share"] = streaks["previous"], streaks["share"]
    sequences["stay"], sequences["rarity"] = streaks["run"] + 1.0, streaks["rarity"]


def _migrate_distances(was: dict[str, NDArray[Any]], key: Any, subject: Any) -> None:
    """A record's distances are measured as they were, so what was usual for them still is."""
    old_key = was["key"][0]
    key["view_centres"], key["view_spreads"] = old_key["view_centre"], old_key["view_spread"]
    key["views_seen"], ranks = old_key["settled"], old_key["ranks"]
    if 1 < ranks["size"] <= len(ranks["value"]) and ranks["at_least"][0] > 0.0:
        below = 1.0 - ranks["at_least"][: ranks["size"]] / ranks["at_least"][0]
        shares = _ONE_SIGMA, 0.5, 1.0 - _ONE_SIGMA
        low, centre, high = np.interp(shares, below, ranks["value"][: ranks["size"]])
        set_past(subject, evidence.DISTANCE, centre, (high - centre, centre - low), ranks["count"])
    if len(was["event_peaks"]):
        past_from_peaks(subject, evidence.ISOLATION, was["event_peaks"][v1.ISOLATION])


def _open_incident(
    old: dict[str, Any], numbers: int, now: float, pace: float, subjects: tuple[float, ...] = ()
) -> dict[str, Any]:
    """Keep an open incident open. It has paged, and its surprises are on another scale."""
    last, peak, places = old["incident"]
    pager: dict[str, Any] = {"event": 0.0, "time": now, "peaks": np.zeros((0, 7)), "paged": 0.0}
    since = old["events"] - last
    if peak and since < v1.QUIET:
        subjects += tuple(place if place < numbers else numbers - 1 - place for place in places)
        pager |= {
            "event": last,
            "time": now - since * pace,
            "paged": math.inf,
            "subjects": subjects,
        }
    return pager
