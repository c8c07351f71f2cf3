"""Prometheus as a source, on a stand-in whose clock and faults the tests control."""

import json
import math

import pytest
import yaml

from streamgen.core.errors import ConfigError
from streamgen.core.http import Server
from streamgen.core.times import parse_time
from streamgen.pipeline.config.settings import build_config, parse_config
from streamgen.watch.metrics import Metrics
from streamgen.watch.sources import outage
from streamgen.watch.sources.prometheus import queries, source
from streamgen.watch.sources.prometheus.source import PrometheusSource
from tests.pipeline.streams import START, Run
from tests.watch.support import StandIn, Store, command, noise

# The stand-in's clock makes steps due, so a step of a second only sets how often it is asked.
NOW, JOBS = START + 1_000, ("api", "db", "web")
DELAY = 5


def level(t, job, field="ms", faults=()):
    is_faulty = any(job == own and 0 <= t - START - at < 8 for own, at in faults)
    return round(100 + 2 * noise(t, job, field) + 100 * is_faulty, 2)


def jobs(value):
    return lambda t: {
        (("job", j),): v for j in JOBS if t >= START and (v := value(t, j)) is not None
    }


def settings(server, **sections):
    own = {"url": server.url, "queries": {n: n for n in server.series if n.isalpha()}, "step": 1}
    return build_config(
        sections | {"prometheus": own | {"history": 1_200} | sections.get("prometheus", {})}
    )


def move(server, watcher, to):
    server.time = START + to + DELAY
    watcher.until(lambda: watcher._database.get("position")["next"] > START + to)


def critical(store):
    own = (c for c in store.incidents() if c["severity"] == "critical" and c["score"] > 0.7)
    return [(c["key"], c["kind"], c["status"]) for c in own]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(source, "_LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(Server, "now", lambda _: StandIn.newest.time)


@pytest.mark.parametrize("samples_a_range", [50, 250_000])
def test_queries_with_the_same_labels_are_one_event_however_the_time_is_cut(
    closed, watching, store, monkeypatch, samples_a_range
):
    def cpu(t, job):
        if job == "web" or (job == "db" and t < START + 300):
            return None
        return math.nan if t % 97 == 0 else level(t, job, "cpu")

    monkeypatch.setattr(queries, "_SAMPLES_A_RANGE", samples_a_range)
    server = closed(StandIn({"ms": jobs(level), "cpu": jobs(cpu)}, NOW + DELAY))
    with watching(config := settings(server), PrometheusSource(config)):
        pass
    events = [
        {"series": f"{{job={job}}}", "time": t, "cpu": cpu(t, job), "ms": level(t, job)}
        for t in map(float, range(START, NOW + 1))
        for job in JOBS
    ]
    expected = Run(events, events={"key": "series", "time": "time"}).results
    assert [own["entity"] for own in store.results()[:3]] == [{"job": job} for job in JOBS]
    assert [{**own, "entity": None} for own in store.results()] == [
        own | {"entity": None} for own in expected
    ]


def test_only_an_open_incident_of_the_first_history_pages_and_any_of_a_gap(
    closed, watching, store, sink
):
    faults = [("api", 500), ("db", 995), ("web", 1_200)]
    server = closed(StandIn({"ms": jobs(lambda t, j: level(t, j, faults=faults))}, NOW + DELAY))
    config = settings(server, notify={"webhook": sink.url})

    def pages():
        return [(own["key"], own["status"]) for own in sink.accepted() if own["score"] > 0.7]

    with watching(config, PrometheusSource(config)) as watcher:
        watcher.until(pages)
    assert [key for key, _ in pages()] == ["{job=db}"]
    server.time = START + 1_500
    with watching(config, PrometheusSource(config)) as watcher:
        watcher.until(lambda: ("{job=web}", "resolved") in pages())
    assert [key for key, status in pages() if status == "resolved"] == ["{job=db}", "{job=web}"]
    assert "{job=api}" not in dict(pages())
    assert len(store.results()) == 3 * (1_501 - DELAY)


def test_an_outage_is_told_pages_if_it_lasts_and_leaves_no_gap(
    closed, watching, store, monkeypatch
):
    monkeypatch.setattr(outage, "_SECONDS_TO_OPEN", 0.3)
    server = closed(StandIn({"ms": jobs(level)}, NOW + DELAY))
    with watching(config := settings(server), own := PrometheusSource(config)) as watcher:
        server.fault = lambda _: (503, {"error": "the storage is starting"})
        server.time += 200
        watcher.until(lambda: (None, "source", "opened") in critical(store))
        assert own.health.problem == "the query ms: the storage is starting"
        server.fault = lambda _: None
        watcher.until(lambda: critical(store) == [(None, "source", "resolved")])
    assert (own.health.problem, len(store.results())) == (None, 3 * 1_201)


def test_the_incident_of_an_outage_quotes_no_secret(closed, watching, store, monkeypatch):
    monkeypatch.setattr(outage, "_SECONDS_TO_OPEN", 0.0)
    server = closed(StandIn({"ms": jobs(level)}, NOW + DELAY))
    config = settings(server, prometheus={"token": "hunter2", "history": 10})
    with watching(config, PrometheusSource(config)) as watcher:
        server.fault = lambda _: (503, {"error": "cannot check hunter2"})
        server.time += 10
        (change,) = watcher.until(store.changes)
    assert change["message"] == "nothing is being judged: the query ms: cannot check ***"


def test_a_partial_answer_is_asked_for_again_and_only_in_the_end_believed(
    closed, watching, store, monkeypatch
):
    server = closed(StandIn({"ms": jobs(level)}, NOW + DELAY))
    server.warnings = ["PromQL info: metric might not be a counter"]
    with watching(config := settings(server), own := PrometheusSource(config)) as watcher:
        server.warnings = ["remote read failed"]
        server.series["ms"] = jobs(lambda t, job: None if job == "db" else level(t, job))
        server.time += 100
        watcher.until(lambda: "partial answer: remote read failed" in (own.health.problem or ""))
        server.series["ms"], server.warnings = jobs(level), []
        move(server, watcher, 1_100)
        assert (len(store.results()), critical(store)) == (3 * 1_101, [])
        monkeypatch.setattr(source, "_PATIENCE", 0.2)
        server.warnings = ["remote read failed"]
        move(server, watcher, 1_110)
        assert own.health.gaps == {"ms": "The query ms has a partial answer: remote read failed."}


def test_a_query_that_goes_empty_is_one_outage(closed, watching, store):
    server = closed(
        StandIn({"ms": jobs(lambda t, j: None if t > NOW else level(t, j))}, NOW + DELAY)
    )
    with watching(config := settings(server), own := PrometheusSource(config)) as watcher:
        metrics = Metrics(config, watcher, [])
        metrics.add(json.dumps(own, separators=(",", ":")).encode() for own in store.results()[-3:])
        assert b"streamgen_score{" in metrics.render()
        move(server, watcher, 1_010)
        move(server, watcher, 1_030)
        assert own.health.gaps == {"ms": "The query ms gives no series, or only NaN."}
        assert b"streamgen_score{" not in metrics.render()
    assert critical(store) == [(f"{{job={job}}}", "silence", "opened") for job in JOBS]
    assert len({own["group"] for own in store.incidents() if own["kind"] == "silence"}) == 1


def test_a_series_that_is_replaced_pages_nobody_and_one_that_is_lost_does(closed, watching, store):
    lives = {"a": (0, 800), "b": (0, 1_800), "c": (0, 9e9), "d": (780, 9e9)}

    def pods(t):
        alive = (pod for pod, (born, died) in lives.items() if born <= t - START < died)
        return {(("pod", pod),): level(t, pod) for pod in alive}

    server = closed(StandIn({"ms": pods}, START + 1_900))
    with watching(
        config := settings(server, prometheus={"history": 2_000}), PrometheusSource(config)
    ):
        pass
    assert critical(store) == [("{pod=b}", "silence", "opened")]


def test_late_samples_lengthen_the_delay(closed, watching):
    def late(t, job):
        return None if job == "db" and server.time - t < 6 else level(t, job)

    server = closed(StandIn({"ms": jobs(late)}, NOW + DELAY))
    with watching(config := settings(server), own := PrometheusSource(config)) as watcher:
        move(server, watcher, 1_001)
        move(server, watcher, 1_002)
    assert own.latest() == START + 1_002 - DELAY


def test_heavy_ranges_are_halved_and_a_step_that_always_fails_is_passed(closed, watching, store):
    def fault(form):
        start, end = float(form["start"]) - START, float(form["end"]) - START
        if end - start > 100:
            return 422, {"error": "query processing would load too many samples"}
        return (422, {"error": "found duplicate series"}) if start <= 500 <= end else None

    server = closed(StandIn({"ms": jobs(level)}, NOW + DELAY))
    server.fault = fault
    with watching(config := settings(server), PrometheusSource(config)):
        pass
    times = {parse_time(own["time"]) - START for own in store.results()}
    assert set(range(1_001)) - times == {500}


def test_native_histograms_and_many_metrics_become_fields(closed, watching, store):
    def named(t):
        names = ("up", "cpu", "streamgen_score")  # the last is its own, scraped back
        return {(("__name__", n), ("job", "api")): level(t, n) for n in names if t >= START}

    series = {"ms": jobs(lambda t, job: {"count": "1"}), '{job="api"}': named}
    series |= {f"histogram_quantile({q}, ms\n)": jobs(level) for q in (0.5, 0.99)}
    server = closed(StandIn(series | {"histogram_count(ms\n)": jobs(level)}, NOW))
    config = settings(server, prometheus={"queries": {"ms": "ms", "all": '{job="api"}'}})
    with watching(config, PrometheusSource(config)):
        pass
    assert list(store.results()[-3]["ranges"]) == [
        "all.cpu",
        "all.up",
        "ms.count",
        "ms.p50",
        "ms.p99",
    ]


def test_too_many_series_are_refused_and_an_account_is_sent_but_never_stored(
    closed, watching, store, monkeypatch
):
    server = closed(StandIn({"ms": jobs(level)}, NOW))
    with pytest.raises(
        ConfigError, match=r"give 3 sets of labels, and the limit is 2\. Aggregate ms"
    ):
        PrometheusSource(settings(server, keys={"limit": 2})).check()
    text = yaml.safe_dump({"prometheus": {"url": server.url, "queries": ["ms"], "tenant": "blue"}})
    with pytest.raises(ConfigError, match="set STREAMGEN_PROMETHEUS__TOKEN"):
        parse_config(text + "  token: hunter2")
    monkeypatch.setenv("STREAMGEN_PROMETHEUS__TOKEN", "hunter2\n")
    with watching(config := parse_config(text), PrometheusSource(config)):
        pass
    headers = server.asked[-1][1]
    assert (headers["Authorization"], headers["X-Scope-OrgID"]) == ("Bearer hunter2", "blue")
    assert not any(b"hunter2" in own.read_bytes() for own in store.folder.iterdir())


def test_a_backtest_reads_prometheus_and_makes_no_store(closed, tmp_path):
    faults = [("db", 800)]
    server = closed(StandIn({"ms": jobs(lambda t, j: level(t, j, faults=faults))}, NOW))
    first = {"prometheus": {"url": server.url, "queries": ["ms"], "step": "1s"}}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(first))
    (tmp_path / "b.yaml").write_text('rules: [{keys: ["*job=db*"], min_size: 500}]')
    words = "backtest", "a.yaml", "--since", "2025-01-06", "--against", "b.yaml", "--json"
    found = map(json.loads, command(tmp_path, *words).stdout.splitlines())
    pages = [(own["keys"], own["only_in"]) for own in found if own["start"][11:19] == "00:13:20"]
    assert pages == [(["{job=db}"], "a.yaml")]
    assert {own.name for own in tmp_path.iterdir()} == {"a.yaml", "b.yaml"}


def test_a_mistyped_query_that_is_put_right_still_learns_the_history(closed, watching, store):
    server = closed(StandIn({"ms": jobs(level)}, NOW + DELAY))
    for query, key in (("sm", {"peers": "job"}), ("ms", {})):
        config = settings(server, prometheus={"queries": {"ms": query}}, events=key)
        with watching(config, PrometheusSource(config)):
            pass
    assert len(store.results()) == 3 * 1_001


def test_a_query_that_keeps_failing_or_gives_only_nan_is_told_and_holds_up_no_other(
    closed, watching, store, monkeypatch
):
    monkeypatch.setattr(source, "_PATIENCE", 0.2)
    series = {"ms": jobs(level), "cpu": jobs(level), "share": jobs(lambda *_: "NaN")}
    server = closed(StandIn(series, NOW + DELAY))
    with watching(config := settings(server), PrometheusSource(config)):
        pass
    server.fault = lambda form: form["query"] == "cpu" and (422, {"error": "duplicate series"})
    with watching(config, own := PrometheusSource(config)) as watcher:
        for to in (1_001, 1_002):
            move(server, watcher, to)
        assert own.health.gaps == {
            "cpu": "The query cpu fails: duplicate series.",
            "share": "The query share gives no series, or only NaN.",
        }
    assert len(store.results()) == 3 * 1_003
