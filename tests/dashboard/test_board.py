import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgen.core.times import format_time
from streamgen.dashboard import board as board_module
from streamgen.dashboard.board import LIVE, WHOLE_FILE, Board, Scope
from streamgen.dashboard.entity import QUIET
from streamgen.dashboard.history import ALERT, History
from tests.dashboard.support import START, lines, result


def filled(results, scope=LIVE, at=0.0):
    board = Board("pumps", scope)
    board.add_lines(lines(results), at)
    return board


def alert_numbers(history):
    states = zip(history["number"], history["state"], strict=True)
    return [number for number, state in states if state == ALERT]


def test_the_overview_says_what_is_wrong_where_since_when_and_why():
    results = [result(key, step) for step in range(5) for key in "abc"]
    results += [result("b", 5, 9.1, alert=True), result("b", 6, anomalous=True)]
    view = filled([*results, result("new", warming_up=True, score=0)]).overview()
    assert [(row["key"], row["state"]) for row in view["entities"]] == [
        ("b", "alert"),
        ("a", "normal"),
        ("c", "normal"),
        ("new", "warming up"),
    ]
    headline = view["headline"]
    assert (headline["key"], headline["x"], headline["events"]) == ("b", (START + 300) * 1000, 2)
    assert headline["reason"] == "pressure 9.1, expected 1.8 to 2.3"
    assert (view["keys"], view["warming_up"], view["urgent"]) == (4, 1, 1)


def test_a_key_with_no_model_is_not_said_to_be_warming_up():
    view = filled([result("extra", warming_up=True, score=0) | {"unjudged": True}]).overview()
    assert view["entities"][0]["state"] == "unjudged"


def test_an_incident_closes_and_its_score_fades_only_in_a_live_view():
    results = [result(alert=True), *(result(step=step) for step in range(1, 150))]
    live, whole = filled(results).overview(), filled(results, WHOLE_FILE).overview()
    assert (live["headline"], live["incidents"][0]["open"]) == (None, False)
    assert (live["entities"][0]["score"], whole["entities"][0]["score"]) == (0.3, 0.9)


@pytest.mark.parametrize(("ordinary", "is_open"), [(QUIET - 1, True), (QUIET, False)])
def test_an_incident_ends_when_the_detectors_does(ordinary, is_open):
    view = filled([result(alert=True), *[result()] * ordinary]).overview()
    assert view["incidents"][0]["open"] is is_open


def test_an_incident_that_began_before_the_first_result_is_shown():
    view = filled([result(value=9.1, alert=True) | {"alert": False}] * 3).overview()
    assert (view["urgent"], view["headline"]["events"], len(view["incidents"])) == (1, 3, 1)


def test_a_fast_entitys_incident_stays_open_long_enough_to_be_seen():
    results = [result(alert=True), *(result(step=step) for step in range(1, 500))]
    assert filled(results, at=time.time()).overview()["urgent"] == 1


def test_a_silence_lasts_until_a_later_event_whatever_the_order_of_arrival():
    silence = {"kind": "silence", "key": "a", "last_seen": format_time(START + 60), "interval": 60}
    silent = filled([result(step=0), silence, result(step=1)]).overview()
    assert silent["entities"][0]["state"] == "silent"
    assert silent["headline"]["reason"] == "went silent, after reporting every 1 min"
    for order in ([silence, result(step=30)], [result(step=30), silence]):
        view = filled(order).overview()
        assert (view["urgent"], len(view["incidents"])) == (0, 1)


def test_search_reaches_past_the_top_of_the_ranking():
    board = filled([result(f"Pump-{n}", score=n / 1000, alert=n == 7) for n in range(200)])
    assert [row["key"] for row in board.overview("pump-0")["entities"]] == ["Pump-0"]
    assert [row["key"] for row in board.overview("PRESSURE")["incidents"]] == ["Pump-7"]


def test_the_realised_rate_leaves_out_warm_up():
    judged = [result(p_value=n / 1000, anomalous=n == 0) for n in range(1000)]
    view = filled([result(warming_up=True, p_value=1)] * 50 + judged).overview()["calibration"]
    assert (view["promised"], view["judged"], view["anomalous"]) == (1e-4, 1000, 1)
    assert view["levels"] == [(0.1, 100), (0.01, 10), (0.001, 1)]


def test_the_promised_rate_is_the_mean_threshold_of_the_judged_events():
    results = [result(threshold=1e-3), result(warming_up=True), *[result(threshold=2e-4)] * 3]
    assert filled(results).overview()["calibration"]["promised"] == pytest.approx(4e-4)


def test_rate_and_freshness_go_by_when_results_were_made(monkeypatch):
    board = Board("pumps")
    for second in range(10):
        board.add_lines(lines([result()] * 20), 1000.5 + second)
    monkeypatch.setattr(time, "time", lambda: 1010.0)
    assert (board.overview()["rate"], board.overview()["age"]) == (20, 0.5)
    monkeypatch.setattr(time, "time", lambda: 1100.0)
    assert (board.overview()["rate"], board.overview()["age"]) == (0, 90.5)


@given(st.sets(st.integers(1, 1500), max_size=30), st.integers(1, 1500))
def test_thinning_keeps_every_alert_and_the_extremes(alerts, peak):
    results = (result(step=n, alert=n in alerts, value=50.0 * (n == peak)) for n in range(1, 1501))
    scope = Scope(live=False, rows=120, horizon=float("inf"))
    entity = filled(results, scope).entity("a")
    assert len(entity["history"]["x"]) <= 120
    assert alert_numbers(entity["history"]) == sorted(alerts)
    assert len(entity["incidents"]) == len(alerts)
    assert max(entity["history"]["fields"][0]["value"]) == 50
    assert entity["history"]["number"][0] < 200


def test_too_many_alerts_shorten_the_history_rather_than_go_missing_from_it():
    results = (result(step=n, alert=n % 3 == 0) for n in range(1, 2001))
    history = filled(results, Scope(live=True, rows=90, horizon=10_000)).entity("a")["history"]
    assert len(history["x"]) <= 90
    assert alert_numbers(history) == [
        n for n in range(int(history["number"][0]), 2001) if n % 3 == 0
    ]


def test_all_entities_share_a_bounded_store(monkeypatch):
    monkeypatch.setattr(board_module, "MAX_ENTITIES", 50)
    monkeypatch.setattr(board_module, "_SHARED_CELLS", 20_000)
    board = filled(result(str(key), step) for key in range(60) for step in range(300))
    view = board.overview()
    assert (view["keys"], view["evicted"], board.entity("0")) == (50, 10, None)
    rows = sum(len(board.entity(row["key"])["history"]["x"]) for row in view["entities"])
    assert rows * 8 <= 20_000


def test_entities_that_report_in_step_are_not_thinned_all_at_once(monkeypatch):
    board, thinned, thin = Board("pumps", Scope(True, 64, 1000)), [], History.thin
    monkeypatch.setattr(History, "thin", lambda *given: thinned.append(step) or thin(*given))
    for step in range(100):
        board.add_lines(lines(result(str(key), step) for key in range(64)))
    assert 0 < max(map(thinned.count, thinned)) <= 16


def test_fields_may_come_and_go():
    ranges = [{"a": [1, 0, 2]}, {"b": [5, None, None]}, {str(n): [n, 0, 9] for n in range(20)}]
    fields = filled(result(ranges=r) for r in ranges).entity("a")["history"]["fields"]
    assert len(fields) == 8
    assert fields[1]["value"] == pytest.approx([float("nan"), 5, float("nan")], nan_ok=True)


def test_records_that_are_not_results_are_counted_and_change_nothing():
    wrong = [{"key": 7}, {"score": "x"}, {"time": 5}, {"ranges": {"pressure": ["x", 1, 2]}}]
    wrong += [{"ranges": [1]}, {"ranges": "abc"}, {"ranges": {"x" * 2000: [1, 0, 2]}}]
    board = filled([result(), *(result(**change) for change in wrong), [], {"key": "b"}])
    board.add_lines([b"\xff", b"{"])
    view = board.overview()
    assert (view["events"], view["keys"], view["unreadable"]) == (1, 1, 11)
    history = board.entity("a")["history"]
    assert (len(history["x"]), len(history["fields"])) == (1, 1)


def test_labelled_events_become_spans():
    board = Board("file", WHOLE_FILE)
    for step in range(10):
        board.add(result(step=step, time=None), labelled=step in (2, 3, 4, 8))
    assert board.entity("a")["labelled"] == [[4, 6], [10, 10]]
