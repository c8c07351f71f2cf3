"""The page on a real broker, with a real worker."""

import re
import time
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from streamgen.cli.pipeline_file import read_pipeline
from streamgen.dashboard.sources import topic
from streamgen.dashboard.sources.topic import TopicSource
from streamgen.kafka.admin.commanding import KafkaLog
from tests.broker.deployment import Deployment
from tests.broker.server import Broker, missing_tools
from tests.broker.traffic import BY_PUMP
from tests.dashboard.support import drawn, place, result, shaded, showing, span
from tests.kafka.inline import running

pytestmark = [pytest.mark.browser, pytest.mark.broker]

ODD = "<img src=x onerror=alert(1)>*"


@pytest.fixture
def pipeline(broker, tmp_path):
    made = Deployment(broker.address, tmp_path, events=BY_PUMP, kafka={"input_is_keyed": True})
    with closing(made):
        yield made


def source_of(pipeline, **options):
    return TopicSource(read_pipeline(pipeline.path), **options)


def readings(start, minutes, pumps, **changes):
    return [
        {"pump": pump, "t": start + 60 * minute, "flow": 10 + minute * 37 % 11 / 10} | changes
        for minute in minutes
        for pump in pumps
    ]


def test_a_night_with_a_silence_stopped_workers_and_a_restart(page, pipeline, monkeypatch):
    def send(minutes, pumps=("north", "south"), **changes):
        pipeline.send(readings(1_736_121_600, minutes, pumps, **changes))

    rows, why = page.locator("#problems a"), page.locator("#why")
    with showing(source_of(pipeline)) as url:
        page.goto(url)
        expect(page.locator("#subline")).to_contain_text("start `streamgen run`")
        with running(pipeline):
            send(range(200))
            send([200], flow=50, pumps=["south"])
            send(range(201, 260))
            send(range(260, 300), pumps=["north"])
            expect(page.locator("#entities a", has_text="south")).to_contain_text("silent")
            send(range(300, 500))
            send([500], flow=9100, pumps=["north"])
            expect(why).to_contain_text("flow 9,100, expected")
            expect(page.locator("#connection")).to_have_text("Live")
            expect(page.get_by_role("button", name="Mute")).to_be_hidden()
        expect(page.locator("#headline")).to_have_text("No worker is running")
        expect(page.locator("#connection")).to_have_text("No workers")
        expect(page.locator("#lead")).to_contain_text("north: flow 9,100")
        rows.filter(has_text="silent for").click()
        expect(why).to_contain_text(re.compile("04:20 UTC · resolved after 40 min.*silent for"))

    expect(page.locator("#headline")).to_have_text("Disconnected")
    monkeypatch.setattr(topic, "follow", partial(topic.follow, history=20))
    with showing(source_of(pipeline), port=urlsplit(url).port):
        expect(page.locator("#tiles small").first).to_have_text(re.compile(r"^1?\d seen"))
        expect(rows.locator(".name")).to_have_text(["north", "south", "south"])
        page.get_by_label("Order").select_option("newest")
        expect(why).to_contain_text("silent for")
        rows.last.click()
        expect(why).to_contain_text("flow 50, expected")
        page.wait_for_function("start => chart.layout.xaxis.range[0] === start", arg=place(50))
        assert 50 in drawn(page, "value")
        values = drawn(page, "value")
        assert values.index(None) == 150 + 60  # before it, and up to the silence
        assert len(values) == 150 + 60 + 1 + 52
        page.get_by_role("button", name="Show all").click()
        expect(page.locator("#omissions")).to_contain_text("There may be earlier results.")
        places = drawn(page, "value", "x")
        assert (span(page)[0], places[0], places[-1]) == (place(50), place(50), place(499))


def test_accept_mute_and_the_stored_models_forecast(page, pipeline):
    start = time.time() // 60 * 60 - 201 * 60
    pipeline.send(readings(start, range(200), [ODD]) + readings(start, [200], [ODD], flow=9100))

    def give(verb, subject=ODD):
        page.locator("#detail").get_by_role("button", name=verb, exact=True).click()
        page.locator("dialog").get_by_role("button", name=verb).click()
        expect(page.locator("#receipt-words")).to_have_text(f"{verb} {subject}: in effect.")

    with running(pipeline), showing(source_of(pipeline, allows_commands=True)) as url:
        page.goto(url)
        expect(page.locator("#problems .name")).to_have_text(ODD)
        page.get_by_role("button", name="Forecast").click()
        assert 9 < drawn(page, "forecast")[-1] < 12
        give("Accept")
        expect(page.locator("#problems")).to_contain_text("accepted by a person")
        give("Mute")
        expect(page.locator("#gaps")).to_have_text("1 mute is in force.")
        expect(page.locator("#legend .planned")).to_be_visible()
        assert shaded(page, "muted")[0][0] > 1000 * (start + 200 * 60)
        give("Unmute")
        expect(page.locator("#headline")).to_have_text("All quiet")
        give("Undo", f"the accept of {ODD}")
        page.get_by_role("button", name="Noise").click()
        expect(page.locator("#receipt-words")).to_contain_text("noise: in effect.")
        expect(page.locator("#orders .order a")).to_have_text([f"Called noise: {ODD}"])
        assert page.locator("img").count() == 0
    mute = [*KafkaLog(read_pipeline(pipeline.path)).orders().by_id.values()][1].command
    assert (mute.keys, round(mute.until - mute.start)) == ((ODD.replace("*", "[*]"),), 7200)


def test_an_unreachable_broker_is_no_all_clear(page, tmp_path):
    if reason := missing_tools():
        pytest.skip(reason)
    with Broker(tmp_path) as own:  # other tests are using the shared one
        pipeline = Deployment(own.address, tmp_path, partitions=0)
        pipeline.topics.create(pipeline.output)
        pipeline.topics.send(pipeline.output, [result()])
        with showing(source_of(pipeline)) as url:
            page.goto(url)
            expect(page.locator("#entities .name")).to_have_text(["a"])
            own.stop()
            expect(page.locator("#headline")).to_have_text("Results cannot be read")
            expect(page.locator("#connection")).to_have_text("No source")
