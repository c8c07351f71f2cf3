"""A dead thing pages, and its incident is never taken for normal."""

import pytest

from streamgen.core.times import format_time
from streamgen.pipeline.incidents.commands import new_command
from tests.pipeline.streams import START, Run, by_minute, fleet, merged, minute, requests
from tests.seeds import generator, shifted

BY_SERVICE, BY_HOST = {"key": "service", "time": "t"}, {"key": "host", "time": "t"}
EITHER = pytest.mark.parametrize("window", [None, "1m"])


def beside_others(minutes, rate, others=4):
    """The service `a` has `rate(minute)` requests a minute, and two others go on."""
    rest = (requests(minutes, shifted(seed), f"s{seed}", others) for seed in (1, 2))
    events = merged(requests(minutes, shifted(), "a", rate), *rest)
    return [{"service": event["service"], "t": event["t"]} for event in events]


def changes(run, key="a"):
    own = [change for change in run.changes if change["key"] == key]
    return [(change["status"], minute(change)) for change in own if change["status"] != "worsened"]


@EITHER
@pytest.mark.holds(0.9)
@pytest.mark.parametrize(("rate", "within"), [(2, 30), (30, 6)])
def test_a_key_that_dies_pages_once_and_ends_as_gone(window, rate, within):
    run = Run(beside_others(2_100, lambda at: rate * (at < 400)), events=BY_SERVICE, window=window)
    assert [status for status, _ in changes(run)] == ["opened", "gone"]
    assert 400 <= (at := changes(run)[0][1]) < 400 + within
    assert not window or all(result["incident"] for result in run.of("a") if minute(result) >= at)


@pytest.mark.holds(0.8)
@pytest.mark.parametrize("window", [None, "5m"])
def test_every_outage_pages_unless_it_keeps_a_schedule(window):
    def rate(at):
        is_down = sum((start <= at) & (at < start + 120) for start in (4_500, 5_900, 6_200))
        return (at % 1_440 < 720) * (1 - is_down)

    events = beside_others(5 * 1_440, rate, others=0.5)
    run = Run(events, events=BY_SERVICE, window=window)
    pages = [at for status, at in changes(run) if status == "opened" and at > 3 * 1_440]
    assert [int(at // 100) for at in pages] == [45, 59, 62]


@pytest.mark.holds(0.9)
@pytest.mark.parametrize("limits", [{}, {"count": {"min": 1}}])
def test_a_host_that_does_not_return_from_planned_work_pages_when_it_is_over(limits):
    work = {"from": format_time(START + 60 * 400), "until": format_time(START + 60 * 820)}
    events = beside_others(900, lambda at: 20 * (at < 400))
    run = Run(events, events=BY_SERVICE, window="1m", calendar=[work], model={"limits": limits})
    assert changes(run) == [("opened", 820)]


@pytest.mark.holds(0.9)
@pytest.mark.parametrize("zero_from", [420, 700])
@pytest.mark.parametrize("window", [None, "1m"])
def test_accepting_a_dip_never_covers_an_outage(window, zero_from):
    def level(at):
        return 0 if at >= zero_from else 8 if 400 <= at < 430 else 30

    sections = {"events": {"time": "t"}, "window": window}
    if window:  # a later event shows that the windows were empty
        times = [START + 60 * (at + n / 30) for at in range(zero_from) for n in range(level(at))]
        events = [{"t": time} for time in [*times, *(START + 60 * 800 + n for n in range(1_200))]]
    else:
        events = by_minute(level(at) * generator(at).normal(1, 0.03) for at in range(800))
    cut = next(n for n, event in enumerate(events) if event["t"] >= START + 60 * 410)
    first = Run(events[:cut], finish=False, **sections)
    assert first.driver.obey(new_command("accept", target=first.changes[-1]["id"]))
    later = Run(events[cut:], state=first.driver.to_bytes(), **sections)
    assert changes(later, None)[0] == ("opened", zero_from)


def test_an_accepted_outage_does_not_page_again_while_it_lasts_and_the_next_one_does():
    events = beside_others(900, lambda at: 20 * ((at < 400) | ((at >= 500) & (at < 800))))
    cut = next(n for n, event in enumerate(events) if event["t"] >= START + 60 * 420)
    first = Run(events[:cut], finish=False, events=BY_SERVICE, window="1m")
    (*_, incident) = (change for change in first.changes if change["key"] == "a")
    assert first.driver.obey(new_command("accept", key="a", target=incident["id"]))
    later = Run(events[cut:], state=first.driver.to_bytes(), events=BY_SERVICE, window="1m")
    pages = [at for status, at in changes(later) if status == "opened"]
    assert min(pages) >= 500
    assert 800 <= max(pages) < 810


@pytest.mark.holds(0.9)
@pytest.mark.parametrize(("lasts", "status"), [(600, "resolved"), (2_000, "gone")])
def test_a_value_at_nothing_is_not_the_new_normal(lasts, status):
    values = generator().normal(500, 20, 3_200)
    values[1_000 : 1_000 + lasts] = 0
    opened, ended, *_ = changes(Run(by_minute(values), events={"time": "t"}), None)
    assert opened == ("opened", 1_000)
    assert ended[0] == status
    assert ended[1] > 1_000 + min(lasts, 1_440)


def growing(dies):
    """Six hosts, and three that join them. Another role goes on."""

    def factor(host, at):
        return 1 if (20 + 5 * host) * (host in (6, 7, 8)) <= at < dies(host) else None

    events = fleet(330, factor, hosts=11, seed=shifted())
    return [event | {"role": "db"} if event["host"] in ("h9", "h10") else event for event in events]


@EITHER
@pytest.mark.holds(0.9)
def test_a_role_that_dies_after_it_grew_pages_as_one_group(window):
    events = growing(lambda host: 300 if host < 9 else 999)
    run = Run(events, events=BY_HOST | {"peers": "role"}, window=window)
    opened = [c for c in run.changes if c["status"] == "opened" and minute(c) >= 300]
    assert len({change["key"] for change in opened}) == 9
    assert len({change["group"] for change in opened}) == 1


@EITHER
@pytest.mark.holds(0.9)
def test_peers_that_come_and_go_may_leave_while_the_rest_go_on(window):
    events = growing(lambda host: 300 if host in (6, 7, 8) else 999)
    run = Run(events, events=BY_HOST | {"peers": "role"}, window=window)
    assert not [change for change in run.changes if minute(change) >= 300]


def test_a_group_goes_with_its_last_member():
    events = [event | {"role": event["host"]} for event in fleet(20, hosts=3)]
    driver = Run(events, events=BY_HOST | {"peers": "role"}).driver
    for key in ("h0", "h1"):
        assert driver.obey(new_command("reset", key=key))
    assert all("h2" in name for _, name, _ in driver.state.side.dump())


def test_a_key_that_stops_between_two_runs_is_missed():
    events = fleet(200, lambda host, at: None if host == 1 and at >= 100 else 1, hosts=4)
    first = Run(events[:400], events=BY_HOST)
    second = Run(events[400:600], state=first.driver.to_bytes(), events=BY_HOST)
    third = Run(events[600:], state=second.driver.to_bytes(), events=BY_HOST)
    assert [
        (c["key"], c["status"]) for c in second.changes + third.changes if c["kind"] == "silence"
    ] == [("h1", "opened")]


@pytest.mark.holds(0.9)
@pytest.mark.parametrize("days", [400, -2])
@pytest.mark.parametrize("many", [1, 3])
@pytest.mark.parametrize("at", [1_005, 1_210])
def test_wrong_times_end_no_incident_and_hide_no_relapse(days, many, at):
    values = generator().normal(2, 0.1, 1_400)
    values[1_000:1_200] += 7
    values[1_300:] += 7
    events = by_minute(values)
    events[at:at] = [events[at] | {"t": START + days * 86_400 + n} for n in range(many)]
    results = Run(events, events={"time": "t"}).results
    assert len({result["incident"] for result in results[1_000:1_200]} | {None}) == 2
    assert all(result["incident"] for result in [*results[1_000:1_200], *results[-100:]])


def reports(minutes, dies_at):
    """Three hosts report each minute, until `a` dies."""
    hosts = ("abc" if at < dies_at else "bc" for at in range(minutes))
    return [{"host": host, "t": START + 60 * at} for at, own in enumerate(hosts) for host in own]


@pytest.mark.parametrize("size", [2, 50])
def test_short_runs_that_share_a_state_give_the_incidents_of_one_long_run(size):
    events, state, found = reports(1_600 if size > 2 else 100, dies_at=60), None, []
    for start in range(0, len(events), size):
        run = Run(events[start : start + size], state=state, events=BY_HOST)
        state, found = run.driver.to_bytes(), found + run.changes
    assert found == Run(events, events=BY_HOST).changes != []


def test_a_silence_that_is_given_up_says_when_and_for_how_long():
    opened, gone = Run(reports(1_700, dies_at=60), events=BY_HOST).changes
    assert (gone["status"], gone["message"].split()[3]) == ("gone", "d;")
    assert 24 * 60 <= minute(gone) - minute(opened) <= 26 * 60


def test_a_wrong_first_time_hides_no_death():
    events = reports(90, dies_at=60)
    events[0]["t"] = 0
    assert changes(Run(events, events=BY_HOST)) == [("opened", pytest.approx(65, abs=2))]


def test_a_key_that_reports_in_bursts_is_not_silent_between_them():
    starts = [(300 * at + 40 * n, host) for at in range(200) for n, host in enumerate("abc")]
    events = [{"host": host, "t": START + at + n / 100} for at, host in starts for n in range(40)]
    assert not Run(events, events=BY_HOST).changes


@pytest.mark.holds(0.9)
def test_an_outage_that_follows_its_own_blips_is_not_accepted():
    values = generator().normal(100, 3, 4_200)
    values[[600, 1_000, 1_370, 1_900]] = values[2_500:] = 0
    run = Run(by_minute(values), events={"time": "t"})
    assert [status for status, at in changes(run, None) if at >= 2_500] == ["opened", "gone"]


@pytest.mark.holds(0.9)
def test_an_outage_of_windows_ends_with_its_own_message():
    events = beside_others(700, lambda at: 30 * ((at < 400) | (at >= 520)))
    last = [own for own in Run(events, events=BY_SERVICE, window="1m").changes if own["key"] == "a"]
    assert (last[-1]["status"], last[-1]["explanation"][0]["aspect"]) == ("resolved", "silence")
