"""The page leads with problems, and takes commands about them."""

import re
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from streamgen.dashboard.sources.source import Source
from streamgen.dashboard.state.board import Board
from tests.broker.waiting import wait_for
from tests.dashboard.firefox import firefox, texts_of
from tests.dashboard.memory_log import MemoryLog
from tests.dashboard.support import address, change, lines, result, series, showing

pytestmark = pytest.mark.browser

DB, API, WEB, MAIL = (letter * 16 for letter in "abcd")
BARS_LEFT = "[...document.querySelectorAll('.track i')].map((i) => i.getBoundingClientRect().x)"
SHOP = [
    change("api", 1001, id=API, group=API),
    change("<b>db", 1000, id=DB, group=API, peak=result(step=1004)["time"]),
    change("web", 1003, id=WEB, group=API, severity="warning"),
]


@pytest.fixture
def log():
    return MemoryLog(Board("shop", depends_on={"web": ["api"], "api": ["<b>db"]}, has_log=True))


@pytest.fixture
def shop(page, log):
    (source := Source(log.board)).log = log
    log.record(*SHOP)
    log.board.add_lines(lines(series("<b>db", range(990, 1010))))
    with showing(source) as url:
        page.goto(url)
        yield url


def test_a_problem_leads_and_shows_its_members_origin_first(page, log, shop):
    log.record(change("mail", 3000, severity="warning"), change("old", 2000, end=2001, score=0.99))
    rows, members = page.locator("#problems a"), page.locator("#members a")
    expect(rows.locator(".title")).to_have_text(["<b>db and 2 more", "mail", "old"])
    expect(rows.locator(".kind")).to_have_text(["critical", "warning", "critical"])
    expect(page.locator("#headline")).to_have_text("1 problem needs attention")
    expect(page.locator("#lead")).to_contain_text(
        re.compile("depends on <b>db.*Since 2025-01-06 16:40 UTC, strongest at 2025-01-06 16:44")
    )
    expect(members.locator(".name")).to_have_text(["<b>db", "api", "web"])
    # Text is there before the panel is shown, and until then nothing has a place.
    lefts = page.wait_for_function(f"() => {BARS_LEFT}[0] > 0 && {BARS_LEFT}").json_value()
    assert lefts[2] - lefts[0] == pytest.approx(3 * (lefts[1] - lefts[0]), abs=3)
    assert lefts[0] < lefts[1]
    page.get_by_label("Order").select_option("newest")
    expect(rows.locator(".name")).to_have_text(["mail", "old", "<b>db"])

    members.last.click()
    expect(page.locator("#entity-name")).to_have_text("web")
    assert address(page.url) == {"incident": WEB, "sort": "newest"}
    for name in (f"p-{API}", f"p-{WEB}", WEB):
        page.goto(f"{shop}#problem=p-unknown")
        expect(page.locator("#entity-empty")).to_have_text("shop has no problem p-unknown.")
        page.goto(f"{shop}#problem={name}")
        expect(page.locator("#entity-name")).to_have_text("<b>db")
        expect(page.locator("#problem-facts")).to_contain_text(f"problem p-{API}")

    log.record(*(change(f"host-{n}", 1005, group=API) for n in range(150)))
    expect(members).to_have_count(100)
    page.get_by_role("button", name="List more of the other 53").click()
    expect(members).to_have_count(153)
    page.get_by_label("Search").fill("host-149")
    expect(members.locator(".name")).to_have_text(["host-149"])
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth === 375")
    expect(members.first).to_be_in_viewport()


def test_a_confirmation_names_its_subject_and_follows_the_workers(page, log, shop):
    receipt, in_force = page.locator("#receipt-words"), page.locator("#orders .order")
    log.has_worker = False
    page.get_by_role("button", name="Mute", exact=True).click()
    log.record(change("mail", 3000))
    expect(page.locator("#headline")).to_have_text("2 problems need attention")
    page.locator("#command-verb").click()
    expect(receipt).to_contain_text("Mute <b>db: recorded, but not yet in effect")
    expect(in_force).to_contain_text([re.compile("Muted: <b>db.*waiting for a worker")])
    log.confirm(log.given)
    expect(receipt).to_have_text("Mute <b>db: in effect.")
    expect(page.locator("#in-force")).not_to_contain_text("waiting")
    expect(page.locator("#entity-name")).to_have_text("<b>db")
    assert log.given[0].keys == ("<b>db",)


def test_verdicts_and_commands_on_a_whole_problem_are_listed_and_undone(page, log, shop):
    receipt, in_force = page.locator("#receipt-words"), page.locator("#orders .order")

    def give(button, said):
        button.click()
        page.locator("#command-verb").click()
        expect(receipt).to_have_text(f"{said}: in effect.")

    for verdict in ("useful", "noise"):
        (button := page.locator(f"#{verdict}")).click()
        expect(receipt).to_have_text(f"Call <b>db's incident {verdict}: in effect.")
        expect(button).to_have_attribute("aria-pressed", "true")
    assert (log.given[-1].target, log.given[-1].verdict) == (DB, "noise")
    give(page.get_by_role("button", name="Mute all"), "Mute <b>db and 2 more")
    give(page.get_by_role("button", name="Accept all"), "Accept <b>db and 2 more")
    expect(in_force.locator("a")).to_have_text(
        ["Accepted: api, <b>db, web", "Muted: api, <b>db, web", "Called noise: <b>db"]
    )

    # The model's own "accepted" is another thing, and an incident may be accepted once it is over.
    end = result(step=1030)["time"]
    limit = {"field": "disk", "value": 99.0, "high": 95.0, "share": 1.0, "aspect": "limit"}
    log.record(
        SHOP[0] | {"status": "resolved", "end": end},
        SHOP[1] | {"status": "accepted", "end": end},
        change("mail", 3000, 3360, id=MAIL, status="accepted", explanation=[limit]),
    )
    members = page.locator("#members a")
    expect(members.filter(has_text="db")).to_contain_text("accepted by a person after 30 min")
    expect(members.filter(has_text="api")).to_contain_text("29 min, then accepted by a person")
    expect(page.locator("#problems a").last).to_contain_text("lasted 6 h, and was learned")

    give(in_force.last.get_by_role("button"), "Undo the verdict on <b>db")
    expect(in_force).to_have_count(2)
    give(in_force.last.get_by_role("button"), "Unmute api, <b>db, web")
    expect(in_force).to_have_count(1)
    give(in_force.get_by_role("button"), "Undo the accept of api, <b>db, web")
    expect(page.locator("#in-force")).to_be_hidden()
    expect(page.locator("#why")).to_contain_text("accepted by a person after 30 min, since undone")

    page.locator("#problems a").last.click()
    expect(page.locator("#entity-name")).to_have_text("mail")
    page.locator("#noise").click()
    expect(receipt).to_contain_text("It teaches nothing")


def test_firefox_follows_a_stream_gives_a_command_and_reconnects(log, tmp_path):
    (source := Source(log.board)).log = log
    log.record(*SHOP)
    log.board.add_lines(lines(series("<b>db", range(990, 1010))))
    with ExitStack() as first_server:
        url = first_server.enter_context(showing(source))
        with firefox(tmp_path / "profile", url) as evaluate:

            def shows(selector, *texts):
                wait_for(lambda: texts_of(evaluate, selector) == list(texts), texts)

            shows("#members .name", "<b>db", "api", "web")
            log.board.add_lines(lines([result("<b>db", 1010)]))
            wait_for(lambda: evaluate("chart.data?.some(t => t.x.length === 21)"), "the new point")

            evaluate("document.querySelector('#noise').click()")
            shows("#receipt-words", "Call <b>db's incident noise: in effect.")
            assert [(given.target, given.verdict) for given in log.given] == [(DB, "noise")]

            first_server.close()
            shows("#headline", "Disconnected")
            log.record(change("mail", 3000))
            with showing(source, port=urlsplit(url).port):
                shows("#headline", "2 problems need attention")
