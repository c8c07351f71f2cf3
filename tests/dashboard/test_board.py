import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgen.dashboard.state import board as board_module
from streamgen.dashboard.state import catalogue
from streamgen.dashboard.state.board import LIVE, WHOLE_FILE, Board, Scope
from streamgen.dashboard.state.history import ALERT, HIGHEST, LOWEST, History
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.problems.problems import Problems
from tests.dashboard.support import START, change, lines, place, result, series
from tests.pipeline.driver import Driver
from tests.seeds import generator


def filled(results, scope=LIVE, at=0.0):
    board = Board("pumps", scope)
    board.add_lines(lines(results), at)
    return board


def alert_numbers(history):
    states = zip(history["number"], history["state"], strict=True)
    return [number for number, state in states if state == ALERT]


def stretches(board):
    return [(i["id"], i["status"], i["start"], i["end"]) for i in board.news()["incidents"]]


def test_entities_with_open_incidents_come_first():
    results = [result("a", score=0.99), result("b", 5, 9.1, alert=True), result("c")]
    view = filled([*results, result("new", warming_up=True, score=0)]).overview()
    assert [(row["key"], row["state"], row["incident"]) for row in view["entities"]] == [
        ("b", "alert", "b-5"),
        ("a", "normal", None),
        ("c", "normal", None),
        ("new", "warming up", None),
    ]
    assert (view["standings"], view["urgent"]) == ({"normal": 3, "warming up": 1}, 1)


def test_a_key_with_no_model_is_not_said_to_be_warming_up():
    view = filled([result("extra", warming_up=True, score=0) | {"unjudged": True}]).overview()
    assert view["entities"][0]["state"] == "unjudged"


def test_a_score_fades_only_in_a_live_view():
    results = series("a", range(150), alerts=[0])
    live, whole = filled(results).overview(), filled(results, WHOLE_FILE).overview()
    assert (live["entities"][0]["score"], whole["entities"][0]["score"]) == (0.3, 0.9)


def test_an_incident_lasts_exactly_as_long_as_results_name_it():
    board = filled([result(alert=True), *series("a", range(1, 500), incident="a-0")])
    assert board.overview()["urgent"] == 1
    board.add(result(step=500))
    assert stretches(board) == [("a-0", "ended", place(0), place(1))]
    assert board.overview()["urgent"] == 0


@pytest.mark.parametrize("is_record_first", [True, False])
def test_the_pipelines_record_has_the_last_word_whichever_is_read_first(is_record_first):
    board = Board("pumps")
    steps = [
        lambda: board.add_change(change(step=3, end=9, id="x", status="accepted")),
        lambda: board.add(result(step=5, alert=True, incident="x")),
    ]
    for step in steps if is_record_first else reversed(steps):
        step()
    board.add(result(step=6))
    assert stretches(board) == [("x", "accepted", place(3), place(9))]


def test_results_of_the_last_release_give_an_incident_for_each_alert():
    results = [*series("a", range(3), alerts=[1, 2]), result(step=3, anomalous=True)]
    board = filled({k: v for k, v in r.items() if k not in ("incident", "muted")} for r in results)
    assert [row[1:3] for row in stretches(board)] == [("ended", place(1)), ("open", place(2))]


def test_news_comes_in_pages_and_starts_again_in_a_new_epoch(monkeypatch):
    monkeypatch.setattr(board_module, "_INCIDENTS_A_VIEW", 2)
    board = filled(result(key, alert=True) for key in "abc")
    first = board.news()
    board.add_change(change("a", end=4))
    second = board.news(first["epoch"], first["revision"])
    assert [[i["id"] for i in news["incidents"]] for news in (first, second)] == [
        ["a-0", "b-0"],
        ["c-0", "a-0"],
    ]
    assert (first["more"], second["more"]) == (True, False)
    assert len(board.news("another", second["revision"])["incidents"]) == 2


def test_only_ended_incidents_give_way(monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_INCIDENTS", 2)
    board = Board("pumps")
    for record in (change("a"), change("b", end=1), change("c", end=1)):
        board.add_change(record)
    assert ([row[0] for row in stretches(board)], board.overview()["dropped"]) == (
        ["a-0", "c-0"],
        1,
    )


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


@pytest.mark.parametrize(
    ("written", "patience"),
    [
        ([300 * n for n in range(10)], 600),
        ([2700] * 10, 600),  # a backlog, which has caught up
        ([10**6 + n for n in range(10)], 60),  # a replay
        ([10**6 + n + 3600 * (n > 4) for n in range(10)], 60),  # and one outage
    ],
)
def test_a_stream_stalls_by_its_own_pace(written, patience):
    board = Board("hosts")
    for turn, at in enumerate(written):
        board.add_lines(lines(result(key, 5 * turn) for key in "ab"), START + at)
    assert board.overview()["stale_after"] == patience


def test_a_file_ends_at_its_latest_time_that_is_no_wrong_clock():
    results = [*series("a", range(100)), result("b", 10**8), *series("b", range(10))]
    assert filled(results, WHOLE_FILE).overview()["latest_time"] == place(99)


def test_results_alone_make_problems_but_never_change_those_of_a_log():
    results = [result("db", 0, alert=True), result("web", 2, alert=True)]
    (problem,) = filled(results).news()["problems"]
    assert (problem["id"], problem["incidents"]) == ("p-db-0", ["db-0", "web-2"])

    board, log = Board("shop", has_log=True), [change("web", 2), change("db", 0)]
    board.add_lines(lines(results))
    for record in log:
        board.add_change(record)
    ((shown,), (sent,)) = board.news()["problems"], Problems.of(log, {})
    assert shown == {name: sent.record()[name] for name in ("id", "message", "incidents")}


@given(st.sets(st.integers(1, 1500), max_size=30), st.integers(1, 1500))
def test_thinning_keeps_every_alert_and_the_extremes(alerts, peak):
    results = (result(step=n, alert=n in alerts, value=50.0 * (n == peak)) for n in range(1, 1501))
    scope = Scope(live=False, rows=120, horizon=float("inf"))
    entity = filled(results, scope).entity("a")
    assert len(entity["history"]["x"]) <= 120
    assert alert_numbers(entity["history"]) == sorted(alerts)
    assert len(entity["alerts"]) == len(alerts)
    assert max(entity["history"]["fields"][0]["value"]) == 50
    assert entity["history"]["number"][0] < 200


def test_a_thinned_stretch_has_the_true_bounds_of_its_events():
    values = [float(n * n % 101) for n in range(3000)]
    results = (result(step=n, value=value) for n, value in enumerate(values))
    history = filled(results, Scope(False, 90, float("inf"))).entity("a")["history"]
    rows = list(zip(history["state"], history["x"], history["fields"][0]["value"], strict=True))
    covered = [x for state, x, _ in rows if state < LOWEST]
    lows, highs = ([row for row in rows if row[0] == state] for state in (LOWEST, HIGHEST))
    for (_, start, low), (_, end, high) in zip(lows, highs, strict=True):
        inside = [n for n in range(3000) if start <= place(n) <= end]
        assert (low, high) == (min(values[n] for n in inside), max(values[n] for n in inside))
        covered += map(place, inside)
    assert sorted(covered) == list(map(place, range(3000)))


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
    assert (view["matches"], view["evicted"], board.entity("0")) == (50, 10, None)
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
    board = filled([result(), *(result(**fault) for fault in wrong), [], {"key": "b"}])
    board.add_lines([b"\xff", b"{"])
    wrong = [change(start="soon"), change(key="a") | {"key": 5}, change(explanation=[1]), {}]
    board.add_change_lines((line, None) for line in lines(wrong))
    view = board.overview()
    assert (view["events"], view["matches"], view["unreadable"], stretches(board)) == (1, 1, 15, [])
    history = board.entity("a")["history"]
    assert (len(history["x"]), len(history["fields"])) == (1, 1)


def test_the_first_values_are_drawn_but_a_row_number_is_not():
    driver = Driver(PipelineConfig())
    board, values = Board("rows", WHOLE_FILE), generator().normal(5, 1, 200).tolist()
    for row, value in enumerate(values):
        board.add(driver.score({"row": row, "v": value}, {"line": row}))
    (field,) = board.entity(None)["history"]["fields"]
    assert (field["name"], field["value"]) == ("v", pytest.approx(values, abs=0.001))
