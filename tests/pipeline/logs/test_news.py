"""What is news in a service's log, by the line and by the minute."""

import numpy as np
import pytest

from streamgen.core.wording import explain
from streamgen.pipeline.incidents.commands import new_command
from streamgen.pipeline.logs.templates import LONGEST_QUOTE
from tests.pipeline.logs.services import kinds, lines, log, words
from tests.pipeline.streams import START, Run, merged, minute
from tests.seeds import generator

ERROR = "cannot reach database 10.0.0.7:5432 for ann@example.org, giving up"
MASKED = "cannot reach database <*> for <*>, giving up"
EITHER_WAY = pytest.mark.parametrize("window", [None, "1m"])


def run(*streams, window="1m", events=None, **more):
    sections = {"window": window} if window else {}
    return Run(merged(*streams), events={"time": "t", **(events or {})}, **sections, **more)


def opened(own, since=0):
    return [c for c in own.changes if c["status"] == "opened" and minute(c, "start") >= since]


def aspects(own, since=0):
    """The aspects of the findings in lines, by the minute of each."""
    reasons = ((minute(r), reason) for r in own.results for reason in r["explanation"] or ())
    return [(at, r["aspect"]) for at, r in reasons if at >= since and isinstance(r["value"], str)]


@EITHER_WAY
def test_one_new_line_in_a_settled_service_is_an_incident_that_quotes_it(window):
    own = run(log(310), lines(ERROR, [300.5]), window=window)
    (reason,) = (
        c["explanation"][0] for c in opened(own) if c["explanation"][0]["aspect"] == "new template"
    )
    assert (reason["field"], reason["template"], reason["sample"]) == ("message", MASKED, ERROR)
    (result,) = (result for result in own.results if ERROR in str(result["explanation"]))
    assert f"a new kind of line, \u201c{MASKED}\u201d" in explain(result)
    assert "example.org" not in explain(result)


@EITHER_WAY
def test_a_flood_of_a_new_line_pages_once(window):
    own = run(log(330), lines(ERROR, np.linspace(300, 302, 80)), window=window)
    (alert,) = (alert for alert in own.alerts if minute(alert) >= 300)
    assert alert["explanation"][0]["template"] == MASKED


@EITHER_WAY
def test_a_new_line_is_no_news_in_a_young_or_a_chatty_service(window):
    assert not aspects(run(log(25), lines(ERROR, [20]), window=window))
    chatter = (lines(f"{word} has spoken up", [7 * at]) for at, word in enumerate(words(85)))
    assert not aspects(run(log(600), *chatter, lines(ERROR, [590]), window=window))


def test_a_service_with_hundreds_of_templates_seldom_pages():
    runs = [run(log(480, 300, 100, seed)) for seed in range(3)]
    assert all(len(own.driver.table.entries) == 1 for own in runs)
    assert sum(len(own.alerts) for own in runs) <= 2


def test_a_rare_one_among_hundreds_bursts():
    rare = kinds(300)[-1].format(1, 2)
    own = run(log(330, 300, 300), lines(rare, np.linspace(300, 300.9, 40)))
    (result,) = (result for result in own.results if minute(result) == 300)
    reason = result["explanation"][0]
    assert result["severity"]
    assert (reason["aspect"], reason["sample"].split()[0]) == ("burst", rare.split()[0])
    assert 40 <= reason["lines"] <= 45


def test_more_traffic_is_no_template_s_burst():
    rush = [event | {"t": event["t"] + 300 * 60} for event in log(3, 40, 300, seed=1)]
    assert (300, "burst") not in aspects(run(log(310), rush))


@pytest.mark.parametrize(("every", "latest"), [(1, 12), (5, 30)])
def test_a_regular_one_among_hundreds_stops(every, latest):
    beat = lines("renewed the lease", np.arange(0.5, 400, every))
    own = run(log(450, 300, 100), beat)
    (at,) = (at for at, aspect in aspects(own) if aspect == "stopped")
    assert 400 < at <= 400 + latest
    (result,) = (result for result in own.results if minute(result) == at)
    assert "\u201crenewed the lease\u201d has not come for" in explain(result)
    assert result["severity"]


def test_accepting_a_new_template_excuses_neither_its_burst_nor_its_stopping():
    first = run(log(305), lines(ERROR, np.arange(300.5, 305)), finish=False)
    assert first.driver.obey(new_command("accept", target=opened(first, 300)[0]["id"]))
    rest = [event for event in log(900, seed=1) if event["t"] >= START + 305 * 60]
    steady, burst = np.arange(305.5, 800), np.linspace(700, 700.9, 60)
    later = run(rest, lines(ERROR, [*steady, *burst]), state=first.driver.to_bytes())
    assert {"burst", "stopped"} <= {own["explanation"][0]["aspect"] for own in later.changes}


def test_a_deploy_that_rewords_many_lines_is_one_incident():
    def deployed(event):
        is_after = event["t"] >= START + 300 * 60
        return event | {"message": event["message"].replace("handled", "has dealt with", is_after)}

    own = run(map(deployed, log(420, 20, 200)))
    (incident,) = opened(own, 300)
    assert incident["explanation"][0]["aspect"] == "new template"
    assert len([alert for alert in own.alerts if minute(alert) >= 300]) <= 1


def test_the_first_new_value_of_a_settled_category_is_an_incident():
    codes = generator(0).choice(words(43), 10_800).tolist()
    events = [{"t": START + 2 * at, "code": code} for at, code in enumerate([*codes, "unheard"])]
    last = run(events, window=None).results[-1]
    assert (last["explanation"][0]["value"], bool(last["severity"])) == ("unheard", True)


@EITHER_WAY
@pytest.mark.parametrize("cut", [1, 9_000, 18_020])
def test_a_restart_and_the_size_of_a_batch_change_nothing(window, cut):
    events = merged(log(310), lines(ERROR, np.linspace(300, 302, 80)))
    before = run(events[:cut], window=window, finish=False, batch=77)
    after = run(events[cut:], window=window, state=before.driver.to_bytes())
    whole = run(events, window=window)
    both = before.results + after.results
    assert [r | {"source": 0} for r in both] == [r | {"source": 0} for r in whole.results]


@EITHER_WAY
def test_huge_lines_and_lines_never_alike_leave_a_bounded_state(window):
    def size(count):
        events = [
            {
                "t": START + at / 20,
                "message": f"{word} said " + "more " * 200_000 * (at % 2_000 == 0),
            }
            for at, word in enumerate(words(count))
        ]
        return len(run(events, window=window, finish=False).driver.to_bytes())

    assert size(20_000) < 1.5 * size(5_000) < 500_000


@pytest.mark.parametrize("name", ["event", "line"])
def test_a_line_too_short_to_be_a_sentence_is_masked_too(name):
    events = merged(log(200, 10, 12), lines("token=hunter", np.linspace(190, 192, 240)))
    own = run([{"t": event["t"], name: event["message"]} for event in events])
    reasons = [r | {"sample": None} for change in own.changes for r in change["explanation"]]
    assert "token=<*>" in str(reasons)
    assert "hunter" not in str([reasons, [change["message"] for change in own.changes]])


def test_a_quoted_line_is_cut():
    own = run(log(310), lines("it broke: " + "oh no " * 500, [300]))
    (reason,) = (r["explanation"][0] for r in own.results if "broke" in str(r["explanation"]))
    assert len(reason["sample"]) == LONGEST_QUOTE + 1 >= len(reason["template"])


@pytest.mark.parametrize(
    ("name", "value", "kind", "is_message"),
    [
        ("msg", "started", None, True),
        ("note", "served order 7 in 80 ms", None, True),
        ("note", "started", "text", True),
        ("message", "served order 7 in 80 ms", "category", False),
        ("note", "denied, token=hunter", None, True),
        ("short_message", "started", None, True),
        ("line", "A", None, False),
        ("city", "Rio de Janeiro", None, False),
        ("request", "3f2a99c1-77aa", None, False),
    ],
)
def test_messages_are_told_from_categories_and_identifiers(name, value, kind, is_message):
    events = {"fields": {name: kind}} if kind else {}
    (result,) = run([{"t": START, name: value}], window=None, events=events).results
    assert list(result.get("templates", ())) == [name] * is_message
