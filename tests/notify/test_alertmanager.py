"""The receiver against the real program, with no Kafka."""

import copy
import itertools
import json
import time
from contextlib import closing
from urllib.request import urlopen

import pytest

from streamgen.core.times import format_time, parse_time
from streamgen.notify.alertmanager import Alertmanager
from streamgen.notify.receiver import Pending
from streamgen.pipeline.config.settings import build_config
from tests.broker.waiting import wait_for
from tests.notify.support import RealAlertmanager, change

pytestmark = pytest.mark.alertmanager


class Driver:
    def __init__(self, url, entries=None, **settings):
        self.pending = Pending()
        self.pending.entries = copy.deepcopy(entries or {})
        config = build_config({"name": "pumps", "notify": {"alertmanager": url, **settings}})
        self.receiver = Alertmanager(config, self.pending)

    def tell(self, *changes):
        for one in changes:
            self.receiver.take(one)
        self.receiver.deliver()
        return self

    def until(self, condition):
        return wait_for(lambda: self.receiver.deliver() or condition(), "a delivery", 30)


def test_an_incident_is_one_alert_from_its_opening_to_its_end(alertmanager):
    settings = {"dashboard": "http://127.0.0.1/board/", "labels": {"team": "water"}}
    driver = Driver(alertmanager.url, resend=0.05, **settings)
    driver.tell(change("a", key="h1/cpu", entity={"host": "h1", "name": "cpu"}, peers="web"))
    first = alertmanager.firing()["a"]
    assert first["labels"] == {
        "alertname": "StreamgenIncident",
        "pipeline": "pumps",
        "incident": "a",
        "group": "a",
        "kind": "anomaly",
        "key": "h1/cpu",
        "host": "h1",
        "name": "cpu",
        "peers": "web",
        "team": "water",
        "severity": "critical",
    }
    assert first["annotations"]["summary"] == "h1/cpu: pressure 9.1, expected 1.7 to 2.3"
    link = "http://127.0.0.1/board/#incident=a"
    assert first["annotations"]["link"] == first["generatorURL"] == link

    later = driver.until(lambda: (a := alertmanager.firing()["a"]) != first and a)
    assert later["endsAt"] > first["endsAt"]
    assert later["startsAt"] == first["startsAt"]

    # Neither new settings nor a record's other labels may leave the first alert behind.
    driver = Driver(alertmanager.url, driver.pending.entries, labels={"team": "oil"})
    driver.tell(change("a", "worsened", message="worse"))
    assert alertmanager.firing()["a"]["annotations"]["message"] == "worse"
    driver.tell(change("a", "accepted")).until(lambda: len(alertmanager.pages()) == 2)
    assert alertmanager.pages() == [("a", "firing"), ("a", "resolved")]
    assert alertmanager.firing() == {}


@pytest.mark.parametrize("time", [None, "1969-01-01T00:00:00+00:00", "2999-01-01T00:00:00+00:00"])
def test_event_times_neither_delay_an_alert_nor_keep_it_firing(alertmanager, time):
    times = {"start": time, "time": time, "key": None}
    driver = Driver(alertmanager.url, min_firing=0.01).tell(change("a", **times))
    assert alertmanager.firing()["a"]["annotations"]["summary"].startswith("pumps: ")
    driver.tell(change("a", "resolved", end=time, **times))
    driver.until(lambda: not alertmanager.firing())


def test_an_incident_that_came_and_went_in_an_outage_still_pages(alertmanager):
    driver = Driver(alertmanager.url, resend="1h").tell(change("lasting"))
    alertmanager.kill()
    driver.tell(change("brief"), change("brief", "resolved"), change("unknown", "accepted"))
    alertmanager.start()
    driver.until(lambda: ("brief", "resolved") in alertmanager.pages())
    assert next(status for name, status in alertmanager.pages() if name == "brief") == "firing"
    assert set(alertmanager.firing()) == {"lasting"}
    assert "unknown" not in dict(alertmanager.pages())


def test_a_restart_that_no_request_met_still_loses_no_page(alertmanager):
    driver = Driver(alertmanager.url, resend="1h", min_firing=1e-6)
    driver.tell(change("a"), change("a", "resolved"))
    alertmanager.kill()
    alertmanager.start()
    driver.tell().tell()  # without the restart, these would confirm the alert and end it
    assert set(alertmanager.firing()) == {"a"}


def test_an_end_that_a_restart_loses_is_told_by_the_next_notifier(alertmanager):
    driver = Driver(alertmanager.url, min_firing=0.01).tell(change("a"))
    driver.until(alertmanager.pages)
    alertmanager.sink.answer = lambda _: 503  # so the end is taken, and nobody hears of it
    driver.tell(change("a", "resolved")).until(lambda: not alertmanager.firing())
    alertmanager.restart()
    alertmanager.sink.answer = lambda _: 200
    driver = Driver(alertmanager.url, driver.pending.entries, resend=0.05)
    driver.until(lambda: len(alertmanager.pages()) > 1)
    assert alertmanager.pages() == [("a", "firing"), ("a", "resolved")]


def test_an_end_is_sent_again_for_five_minutes(sink, clock):
    driver = Driver(sink.url, min_firing=1).tell(change("a"), change("a", "resolved"))
    for _ in range(20):
        clock.skipped += 31
        driver.tell().tell()
    sent = [alert for [alert] in sink.accepted("/api/v2/alerts")]
    assert sum(parse_time(alert["endsAt"]) < time.time() for alert in sent) == 11
    assert driver.pending.entries == {}


@pytest.mark.parametrize("error", [3, 3_600, -3_600])
def test_a_wrong_clock_loses_neither_a_page_nor_its_end(alertmanager, clock, error):
    clock.error = error
    driver = Driver(alertmanager.url, resend="1m").tell(change("a"), change("a", "resolved"))
    driver.until(lambda: len(alertmanager.pages()) == 2)
    assert alertmanager.pages() == [("a", "firing"), ("a", "resolved")]


def test_a_status_from_any_replica_is_no_restart(sink):
    starts = itertools.cycle(format_time(time.time() - 3_600 * age) for age in (3, 1, 2))
    sink.text = lambda: json.dumps({"uptime": next(starts), "config": {"original": ""}}).encode()
    driver = Driver(sink.url, min_firing=0.05, resend=0.01)
    driver.tell(change("a"), change("a", "resolved"))
    driver.until(lambda: parse_time(sink.accepted("/api/v2/alerts")[-1][0]["endsAt"]) < time.time())


def test_every_member_of_a_cluster_is_told_and_one_is_enough(alertmanager, tmp_path):
    with closing(RealAlertmanager(tmp_path / "second")) as second:
        driver = Driver([second.url, alertmanager.url], min_firing=0.01).tell(change("a"))
        assert set(second.firing()) == set(alertmanager.firing()) == {"a"}
        second.kill()
        driver.tell(change("a", "resolved"), change("b"))
        driver.until(lambda: set(alertmanager.firing()) == {"b"})


def test_more_alerts_than_one_request_holds(alertmanager):
    Driver(alertmanager.url).tell(*(change(str(n), group="all") for n in range(450)))
    assert len(alertmanager.firing()) == 450


def test_any_field_of_a_key_gets_a_label_of_its_own(alertmanager):
    fields = [
        "a.b",
        "a-b",
        "a_b",
        "group",
        "key_group",
        "team",
        "__name__",
        "9",
        "",
        "\u4e3b\u673a",
    ]
    entity = {field: f"value {number}" for number, field in enumerate(fields)}
    driver = Driver(alertmanager.url, labels={"team": "water"})
    driver.tell(change("a", entity=entity | {"empty": None}, key="k" * 100_000))
    labels = alertmanager.firing()["a"]["labels"]
    assert set(entity.values()) < set(labels.values())
    assert (labels["group"], labels["team"], labels["a_b"]) == ("a", "water", entity["a_b"])
    assert "empty" not in labels
    assert len(labels["key"]) < 2_000


def test_peers_share_one_slack_message_in_which_a_key_stays_text(alertmanager):
    key = "<!channel> & {{ .Status }}\n*x*"
    Driver(alertmanager.url).tell(change("a", key=key, message="<b|c>"), change("b", group="a"))
    assert alertmanager.firing()["a"]["labels"]["key"] == key
    [message] = wait_for(alertmanager.slack, "a message in Slack", 30)
    assert message["title"] == message["fallback"] == "pumps: 2 firing"
    assert sorted(message["text"].splitlines()) == [
        "<http://127.0.0.1:8050/#incident=a|opened> "
        "&lt;!channel&gt; &amp; {{ .Status }} *x*: &lt;b|c&gt;",
        "<http://127.0.0.1:8050/#incident=b|opened> pump-b: pressure 9.1, expected 1.7 to 2.3",
    ]
    assert "text" not in message["mrkdwn_in"]


def test_a_service_that_shows_no_status_gets_alerts_and_the_token(sink):
    sink.answer = lambda body: 200 if body else 404
    Driver(f"{sink.url}/hosted/", alertmanager_token="hunter2").tell(change("a"))
    [[alert]] = sink.accepted("/hosted/api/v2/alerts")
    assert alert["labels"]["incident"] == "a"
    assert sink.requests[-1].headers["Authorization"] == "Bearer hunter2"


def test_a_warning_is_sent_only_once_it_is_critical(alertmanager):
    driver = Driver(alertmanager.url).tell(change("a", severity="warning"))
    driver.tell(change("b", severity="warning"), change("b", "resolved", severity="warning"))
    assert (alertmanager.firing(), driver.pending.entries) == ({}, {})
    driver.tell(change("a", "worsened", severity="critical"))
    assert alertmanager.firing()["a"]["labels"]["severity"] == "critical"


@pytest.mark.parametrize(
    ("own", "first", "then"), [({}, "warning", "critical"), ({"severity": "page"}, "page", "page")]
)
def test_a_sent_warning_gives_way_to_its_critical_alert(alertmanager, own, first, then):
    def firing():
        with urlopen(f"{alertmanager.url}/api/v2/alerts") as answer:
            return [alert["labels"]["severity"] for alert in json.load(answer)]

    driver = Driver(alertmanager.url, min_severity="warning", labels=own, resend=0.2)
    driver.tell(change("a", severity="warning"))
    assert firing() == [first]
    driver.tell(change("a", "worsened", severity="critical"))
    driver.until(lambda: all(a["is_announced"] for a in driver.pending.entries.values()))
    driver.until(lambda: firing() == [then])
    driver.tell(change("a", "resolved", severity="critical")).until(lambda: not firing())


def test_a_warning_still_ends_after_warnings_are_switched_off(alertmanager):
    first = Driver(alertmanager.url, min_severity="warning").tell(change("a", severity="warning"))
    later = Driver(alertmanager.url, first.pending.entries)
    later.tell(change("a", "resolved", severity="warning")).until(lambda: not alertmanager.firing())
