"""Fields that go missing from a pipeline's events, and fields whose names keep changing."""

import numpy as np
import pytest

from streamgen.core.limits import MAX_FIELDS, MAX_NAME_LENGTH
from streamgen.core.wording import explain
from streamgen.dashboard.state.reading import parts_of
from streamgen.pipeline.incidents.accepted import Accepted
from streamgen.pipeline.side_state import SideState
from streamgen.pipeline.windows.measures import Measurer
from tests.pipeline.streams import START, Run, minute
from tests.seeds import generator

TIMED = {"events": {"time": "t"}}
WINDOWED = TIMED | {"window": "5m"}
EITHER = pytest.mark.parametrize("sections", [TIMED, WINDOWED], ids=["events", "windows"])


def stream(minutes, further=lambda at: {}, start=0):
    """An event a minute, with bounded values, and `further(minute)` on top."""
    return [
        {"t": START + 60 * at, "v": 50 + luck, "w": 5 + other, "route": "ab"[at % 2]} | further(at)
        for at, (luck, other) in enumerate(generator(start).random((minutes, 2)).tolist(), start)
    ]


def missing(records):
    return [r for r in records if any(e["aspect"] == "missing" for e in r["explanation"])]


def measurer_of(run):
    return run.driver.table.entries[None].model.measurer


@EITHER
@pytest.mark.parametrize("field", ["w", "route"])
@pytest.mark.parametrize(("back", "end"), [(1_200, "resolved"), (9_999, "accepted")])
def test_a_missing_field_is_one_incident_with_one_reason(sections, field, back, end):
    run = Run(stream(1_700, lambda at: {field: None} if 1_000 <= at < back else {}), **sections)
    alert = missing(run.alerts)[0]
    (reason,) = alert["explanation"]
    assert 1_000 < minute(alert) < 1_180
    assert (reason["field"], reason["value"], reason["share"]) == (field, None, 1.0)
    assert explain(alert) == parts_of(alert)[0]["words"] == f"{field} is missing"
    assert [c["status"] for c in run.changes if c["id"] == alert["incident"]] == ["opened", end]
    accepted = Accepted(SideState(False))
    accepted.add(None, [reason], "1")
    assert accepted.covers(None, [reason])


def test_a_window_that_has_only_its_count_left_misses_the_rest():
    events = [
        {"t": e["t"], "v": e["v"] if at < 1_000 else None} for at, e in enumerate(stream(1_200))
    ]
    assert [explain(alert) for alert in missing(Run(events, **WINDOWED).alerts)] == ["v is missing"]


def test_empty_and_partial_windows_miss_nothing():
    ahead = stream(150, start=90_000)[::5]  # each of these is partial
    events = [*stream(1_000), *stream(200, start=1_200), *ahead, *stream(100, start=1_400)]
    run = Run(events, **WINDOWED)
    assert sum(not result["measures"]["count"] for result in run.results) == 40
    assert minute(run.results[-1]) > 90_000
    assert not missing(run.results)


def test_a_code_that_turns_out_to_be_an_amount_is_not_missed():
    run = Run(stream(1_400, lambda at: {"pods": 7 + max(at - 1_000, 0) % 3}), **WINDOWED)
    assert "pods=(other)" in run.results[190]["measures"]
    assert "pods.mean" in run.results[-1]["measures"]
    assert not missing(run.results)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (TIMED, {"events": {"time": "t", "ignore": "w"}}),
        (TIMED, {"events": {"time": "t", "use": "v"}}),
        (WINDOWED, TIMED | {"window": {"every": "5m", "measures": {"w": "max"}}}),
    ],
)
def test_a_field_that_new_settings_leave_out_is_not_missed_and_another_is(before, after):
    state = Run(stream(1_000), finish=False, **before).driver.to_bytes()
    later = stream(400, lambda at: {"v": None} if at > 1_200 else {}, start=1_000)
    results = missing(Run(later, state=state, **after).results)
    reasons = [reason for result in results for reason in result["explanation"]]
    assert {reason["field"] for reason in reasons if reason["aspect"] == "missing"} == {"v"}


@pytest.mark.parametrize("value", [1.5, 1, "text"])
def test_names_that_keep_changing_blind_to_nothing_and_are_forgotten(value):
    def further(at):
        late = {"z": 7 + at % 7 / 7 + 9 * (at >= 1_900), "zone": "ab"[at % 2]} if at > 1_500 else {}
        return {f"cart.{at}-{k}": value for k in range(2)} | late

    run = Run(stream(1_910, further), **WINDOWED)
    assert not any("refused" in result for result in run.results)
    assert run.results[-2]["explanation"][0]["field"] in ("z.mean", "z.p95")
    measurer = measurer_of(run)
    assert measurer.shares["zone"].usual.keys() == {"a", "b", "(other)"}
    kept = [own for own in measurer.dump().values() if isinstance(own, dict)]
    assert max(map(len, [*kept, *measurer.usual_parts.values()])) < 800
    assert len(run.driver.to_bytes()) < 2_000_000


def test_a_window_with_too_many_names_keeps_those_that_last():
    def further(at):
        flood = {f"cart.{at}-{k}": 1.5 for k in range(900)} if at >= 795 else {}
        return flood | {"x" * MAX_NAME_LENGTH: 1.5} | ({"v": 500.0} if at >= 800 else {})

    events = stream(805, further)
    run = Run(events, **WINDOWED)
    assert not any("refused" in result for result in run.results)
    last = run.results[-1]
    assert last["explanation"][0]["field"] in ("v.mean", "v.p95")
    assert last["measures"]["w.mean"] == pytest.approx(np.mean([e["w"] for e in events[-5:]]))
    assert len(last["measures"]) < 2 * MAX_FIELDS + 10
    assert len(measurer_of(run).typical) <= 2 * MAX_FIELDS


def test_a_measurer_that_was_stored_without_its_fields_ages_takes_them_for_recent():
    stored = measurer_of(Run(stream(100), **WINDOWED)).dump()
    last_seen = stored.pop("last_seen")
    assert (
        Measurer.restored(stored).last_seen == last_seen == dict.fromkeys(["route", "v", "w"], 20)
    )
