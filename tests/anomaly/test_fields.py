"""Fields that go missing, that come and go, and whose names keep changing."""

import numpy as np
import pandas as pd
import pytest

import streamgen
from streamgen.anomaly import Detector, Reason
from streamgen.core.limits import MAX_FIELDS
from tests.anomaly.streams import clock
from tests.seeds import generator

EITHER = pytest.mark.parametrize("time", [None, "t"])


def steady(n, time="t", step=300):
    """Bounded values, which raise no alert of their own."""
    rng = generator()
    table = pd.DataFrame({"a": rng.random(n), "b": rng.random(n), "mode": "on"})
    return table.assign(t=clock(n, step)) if time else table


def missed(table, **settings):
    """Return the rows at which a field is missed, and the results."""
    results = Detector(time="t" if "t" in table else None, **settings).score_learn_many(table)
    return np.flatnonzero(results.explanation.str.contains("missing")), results


@EITHER
@pytest.mark.parametrize("fields", [["b"], ["mode"], ["a", "b", "mode"]])
def test_a_field_that_stops_coming_alerts_once_and_in_the_end_is_normal(time, fields):
    table = steady(1_400, time)
    table.loc[1_000:, fields] = None
    rows, results = missed(table, direction={"b": "up"}, min_size={"b": 5})
    assert 1_006 <= rows[0] < 1_040
    assert rows.tolist() == list(range(rows[0], rows[-1] + 1))
    assert 1_072 < rows[-1] < 1_400
    assert results.alert[rows].tolist() == [True] + [False] * (len(rows) - 1)
    assert set(results.explanation[rows[-1]].split(", ")) == {f"{f} (missing)" for f in fields}


@pytest.mark.parametrize(("step", "within"), [(0.1, 1_800), (60, 1_800), (3_600, 12 * 3_600)])
def test_it_is_missed_at_any_pace_but_never_for_a_moment(step, within):
    table = steady(6_000, step=step).drop(columns="mode")
    table.loc[1_000:, "b"] = np.inf
    assert 20 < (missed(table)[0][0] - 1_000) * step < within


def test_every_path_gives_the_reason_and_no_range():
    table = steady(1_030).drop(columns="mode")
    table.loc[1_000:, "b"] = None
    batched, single = Detector(time="t"), Detector(time="t")
    scores = batched.score_learn_many(table).score.tolist()
    results = []
    for at, event in enumerate(table.to_dict("records")):
        if at == 1_005:
            single = streamgen.from_bytes(single.to_bytes())
        results.append(single.score_learn_one({n: v for n, v in event.items() if v == v}))
    assert [result.score for result in results] == scores
    assert results[-1].explanation == [Reason("b", None, None, 1.0, aspect="missing")]
    assert list(single.ranges(2)) == ["a"]


def test_a_second_and_a_third_loss_alert_too():
    table, starts = steady(4_000), [1_000, 2_000, 3_000]
    for start in starts:
        table.loc[start : start + 200, "b"] = None
    rows, results = missed(table)
    assert [at // 100 * 100 for at in rows if results.alert[at]] == starts


@EITHER
@pytest.mark.parametrize(
    "is_absent",
    [
        pytest.param(lambda at, luck: at == 4_000, id="one gap"),
        pytest.param(lambda at, luck: (at >= 4_000) & (at < 4_006), id="a short gap"),
        pytest.param(lambda at, luck: luck < 0.05, id="seldom"),
        pytest.param(lambda at, luck: (luck < 0.3) | (at > 3_000), id="often, then for good"),
        pytest.param(lambda at, luck: luck < 0.97, id="mostly"),
        pytest.param(lambda at, luck: at % 100 >= 60, id="in turns"),
        pytest.param(lambda at, luck: at > 60, id="only at first"),
        pytest.param(lambda at, luck: (at < 3_000) | (at > 3_300), id="for a spell"),
    ],
)
def test_a_field_that_comes_and_goes_is_not_missed(time, is_absent):
    table = steady(5_000, time).drop(columns="mode")
    table.loc[is_absent(table.index, generator(1).random(5_000)), "b"] = None
    assert not missed(table)[0].size


def test_a_field_that_is_absent_each_night_is_known_after_three():
    table = steady(20 * 288).drop(columns="mode")
    table.loc[table.index % 288 >= 200, "b"] = None
    assert set(missed(table)[0] // 288) == {0, 1, 2}


@pytest.mark.parametrize("value", [1.5, "text"])
@pytest.mark.parametrize("lasts", [1, 6])
def test_names_that_keep_changing_take_bounded_room_and_blind_to_nothing(lasts, value):
    table, detector, sizes = steady(2_400), Detector(time="t"), []
    for at, event in enumerate(table.to_dict("records")):
        event["cart"] = {f"sku{at - k}": value for k in range(lasts)}
        event |= {"late": 100 + event["b"], "kind": "x"} if at > 2_100 and at % 2 else {}
        if at == 1_200:
            twin = streamgen.from_bytes(detector.to_bytes())
        result = detector.score_learn_one(event)
        assert not 1_200 <= at < 1_400 or twin.score_learn_one(event) == result
        assert all(reason.aspect != "missing" for reason in result.explanation)
        sizes.append(len(detector.field_kinds()))
    assert max(sizes) < sizes[500] + 10 < 200
    usual = event | {"a": 0.5, "b": 0.5, "late": 100.5}
    for name, wrong in (("a", 9.0), ("late", 109.0), ("kind", "y")):
        detector.false_alarm_rate = 0.01  # a young category's new value is no rarer
        assert detector.explain_one(usual | {name: wrong}).explanation[0].field == name


def test_a_lasting_field_gets_a_place_when_all_have_been_taken():
    detector = Detector(time="t")
    detector.learn_one({f"f{j}": 1.0 for j in range(MAX_FIELDS)})
    for event in steady(200).drop(columns="mode").to_dict("records"):
        detector.learn_one(event)
    assert len(detector.field_kinds()) == MAX_FIELDS
    assert detector.explain_one(event | {"b": 50.0}).explanation[0].field == "b"


def test_many_fields_that_take_turns_all_keep_their_places():
    detector = Detector()
    for at, value in enumerate(generator().random(200 * 8)):
        detector.learn_one({f"f{at % 200}": value})
    assert len(detector.field_kinds()) == 200
    assert all(detector.explain_one({f"f{j}": 0.5}).log_likelihood for j in range(200))
