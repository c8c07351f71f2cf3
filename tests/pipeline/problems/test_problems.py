"""Incidents with one cause are one problem, with its origin first, and chance joins few."""

import numpy as np
import pytest
from scipy import stats

from streamgen.core.times import format_time
from streamgen.pipeline.problems.comparison import only_in
from streamgen.pipeline.problems.onsets import is_rare
from streamgen.pipeline.problems.problems import Problems
from tests.pipeline.streams import START, Run, fleet
from tests.seeds import generator

CHAIN = {"web": ["api"], "api": ["db"]}


def opened(key, minute, **fields):
    own = {"id": f"{key}@{minute}", "key": key, "status": "opened", "severity": "critical"}
    return own | {"start": format_time(START + 60 * minute), "score": 0.7, "pace": 60} | fields


def ended(change, minute):
    return change | {"status": "resolved", "end": format_time(START + 60 * minute)}


def background(rate, minutes, **fields):
    """Unrelated incidents, at `rate` a minute."""
    starts = np.repeat(np.arange(minutes), generator().poisson(rate, minutes)).tolist()
    return [opened(f"s{n}", at, **fields) for n, at in enumerate(starts)]


def keys(changes, depends_on=None):
    return [problem.record()["keys"] for problem in Problems.of(changes, depends_on or {})]


@pytest.mark.parametrize(
    ("count", "shape", "share"), [(1, 0.2, 0.05), (3, 20, 0.01), (1_100, 9e4, 0.011)]
)
def test_the_chance_of_a_count_is_a_negative_binomials(count, shape, share):
    chance = stats.nbinom.sf(count - 1, shape, 1 / (1 + share))
    assert is_rare(count, shape, share, 1.01 * chance)
    assert not is_rare(count, shape, share, 0.99 * chance)


@pytest.mark.holds(0.9)
def test_a_fault_that_spreads_through_real_scores_is_one_problem():
    onsets = {"h3": 700, "h1": 702, "h2": 703, "h0": 400}
    events = fleet(800, lambda h, at: 3 if 0 <= at - onsets.get(f"h{h}", -99) < 20 else 1, hosts=6)
    problems = Problems.of(Run(events, events={"key": "host", "time": "t"}).changes, {})
    alone, spread = (own.record() for own in problems if own.is_critical)
    assert alone["keys"] == ["h0"]
    assert alone["message"].startswith("h0: ms ")
    assert (spread["keys"][0], sorted(spread["keys"])) == ("h3", ["h1", "h2", "h3"])
    assert spread["message"].startswith("h3 moved first")
    assert (spread["start"], spread["end"]) == tuple(
        format_time(START + 60 * m) for m in (700, 723)
    )


@pytest.mark.holds(0.9)
@pytest.mark.parametrize(
    ("rate", "minutes"), [(0.002, 100_000), (0.05, 5_000), (1, 1_000), (20, 150)]
)
def test_unrelated_incidents_stay_apart_however_many_there_are(rate, minutes):
    changes = background(rate, minutes)
    alone = {own[0] for own in keys(changes) if len(own) == 1}
    assert np.mean([own["key"] in alone for own in changes[len(changes) // 2 :]]) > 0.8


@pytest.mark.holds(0.9)
def test_a_storm_in_a_busy_fleet_is_beyond_chance():
    found = keys([*background(1, 1_000), *(opened(f"x{n}", 1_020) for n in range(100))])
    assert max(map(len, found)) > 90


def test_an_earlier_storm_is_no_evidence_of_chance():
    storm = [opened(f"x{n}", 0) for n in range(500)]
    assert keys([*storm, opened("db", 120), opened("api", 122)])[1:] == [["db", "api"]]


@pytest.mark.holds(0.9)
def test_keys_that_share_a_rare_part_are_joined_where_timing_says_nothing():
    def at(site, host):
        return {"entity": {"env": "prod", "site": site, "host": host}}

    busy = [own | at(own["key"], own["key"]) for own in background(0.5, 1_000)]
    pair = [opened("a", 990, **at("oslo", "a")), opened("b", 1_005, **at("oslo", "b"))]
    found = keys([*busy, *pair])
    assert ["a", "b"] in found
    assert np.mean([len(own) == 1 for own in found]) > 0.8


@pytest.mark.holds(0.9)
def test_depends_on_joins_what_timing_cannot_and_names_the_origin():
    changes = [*background(0.5, 1_000), opened("web", 1_020, score=0.9), opened("db", 1_040)]
    assert ["web"] in keys(changes)
    problem = Problems.of(changes, CHAIN).get("db@1040").record()
    assert problem["keys"] == ["db", "web"]
    assert problem["message"].startswith("web depends on db: ")


def test_what_depends_on_a_key_joins_its_incident_for_as_long_as_that_is_open():
    db = opened("db-1", 0)
    graph = {"web-*": ["api"], "api": ["db-*"], "db-1": ["web-2"]}  # a cycle is no harm
    assert len(keys([db, opened("web-7", 300)], graph)) == 1
    assert len(keys([db, ended(db, 100), opened("web-7", 300)], graph)) == 2
    assert len(keys([opened("web-7", 0), opened("web-8", 300)], {"web-*": ["db"]})) == 2


def test_a_group_of_peers_or_an_outage_is_a_problem_however_slow():
    changes = [opened(key, at, group="g") for key, at in [("a", 0), ("b", 200), ("c", 400)]]
    assert keys(changes) == [["a", "b", "c"]]
    assert keys([own | {"start": None} for own in [*changes, opened("d", 0)]]) == [[*"abc"], ["d"]]


@pytest.mark.holds(0.9)
def test_a_warning_that_becomes_critical_joins_the_problem_that_has_paged():
    late = opened("api", 1_028, severity="warning")
    problems = Problems.of([*background(0.2, 1_000, severity="warning"), opened("db", 1_020)], {})
    before = problems.add(late).id
    after = problems.add(late | {"status": "worsened", "severity": "critical"})
    assert (before, after.id) == ("p-api@1028", "p-db@1020")
    assert problems.get(before) is after
    assert before not in {problem.id for problem in problems}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (opened("b", 0), "2 keys moved, and none stands out. a: "),
        (opened("b", 3), "a moved first: "),
        (opened("b", 3, score=0.55), "a moved first and most: "),
        (opened("b", 0, score=0.85), "b moved most: "),
        (opened("b", 1, score=0.85), "b moved most: "),
        (opened("b", 0, score=0.9, severity="warning"), "2 keys moved, and none stands out. a: "),
        (opened("a", 2), "a: "),
    ],
)
def test_the_message_claims_only_what_is_known(second, message):
    (problem,) = Problems.of([opened("a", 0), second], {})
    assert problem.message == message


def test_old_problems_are_forgotten_and_open_ones_are_not():
    problems = Problems(most=100)
    problems.add(opened("open", 0))
    for n in range(1, 1_000):
        problems.add(change := opened(f"k{n}", 100 * n))
        problems.add(ended(change, 100 * n + 5))
    assert 80 < len(list(problems)) <= 110
    assert problems.get("open@0").is_open
    assert problems.get("k1@100") is None


def test_two_runs_differ_by_the_problems_that_only_one_raises_as_gravely():
    both, graver, later = opened("a", 0), opened("b", 500), opened("a", 900)
    first = Problems.of([both, ended(both, 20), graver, later], {})
    shifted = opened("a", 3)
    second = Problems.of([shifted, ended(shifted, 20), graver | {"severity": "warning"}], {})
    assert [problem.id for problem in only_in(first, second)] == ["p-b@500", "p-a@900"]
    assert only_in(second, first) == []


def test_incidents_that_name_their_problems_keep_them():
    """A backtest draws a few problems of two runs on one page."""
    changes = [opened(key, at, group=f"p-{at // 2}") for at, key in enumerate("abcd")]
    assert keys(changes) == [["a", "b"], ["c", "d"]]
