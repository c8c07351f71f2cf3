"""An incident is one thing, with one address, among all that there have been."""

import pytest
from playwright.sync_api import expect

from streamgen.dashboard.sources.source import Source
from tests.dashboard.support import (
    address,
    append,
    change,
    drawn,
    lines,
    place,
    point_at,
    result,
    series,
    showing,
    span,
)

pytestmark = pytest.mark.browser

TOKEN = "a-secret-of-some-length"


def test_a_link_holds_the_incident_and_the_zoom_and_survives_the_sign_in(page, board):
    board.add_lines(lines(series("a", range(300), alerts=[100, 299])))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    with showing(Source(board), TOKEN) as url:
        page.goto(f"{url}#incident=a-100")
        page.get_by_label("token").fill("not-the-token")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        assert page.url == f"{url}#incident=a-100"
        page.get_by_label("token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#why")).to_contain_text("incident a-100")
        assert page.url == f"{url}#incident=a-100"

        drawn(page, "value")
        page.get_by_label("Zoom in").click()
        page.get_by_role("button", name="Copy link").click()
        expect(page.locator("#outcome")).to_have_text("Link copied.")
        copied, zoom = page.evaluate("navigator.clipboard.readText()"), span(page)
        assert place(40) < zoom[0] < place(100) < zoom[1] < place(160)
        assert address(copied) == {"incident": "a-100", "from": str(zoom[0]), "to": str(zoom[1])}

        page.get_by_label("Time range").select_option("12")
        page.get_by_role("button", name="Show all").click()
        page.get_by_role("button", name="Copy link").click()
        everything = page.get_by_label("The link").input_value()
        assert address(everything) == {"incident": "a-100", "show": "all", "last": "12"}

        page.get_by_label("Time range").select_option("")
        page.get_by_role("link", name="Overview").click()
        expect(page.locator("#why")).to_contain_text("incident a-299")
        page.get_by_role("button", name="Copy link").click()
        expect(page.get_by_label("The link")).to_have_value(f"{url}#incident=a-299")
        assert address(page.url) == {}
        page.goto(copied)
        page.wait_for_function("start => chart.layout.xaxis.range[0] === start", arg=zoom[0])
        expect(page.locator("#why")).to_contain_text("incident a-100")
        page.goto(everything)
        page.wait_for_function("end => chart.layout.xaxis.range[1] > end", arg=place(299))


def test_a_recent_incident_opens_close_up_and_a_click_survives_a_redraw(page, live_url, board):
    board.add_lines(lines(series("a", range(1400), alerts=[1399])))
    page.goto(live_url)
    drawn(page, "value")
    assert span(page)[0] == place(1399 - 150)
    page.locator(".lane a").hover()
    page.mouse.down()
    board.add_change(change("b", 900, end=950))
    with page.expect_response(lambda reply: '"b-900"' in reply.text()):
        pass
    page.evaluate("new Promise((done) => setTimeout(done, 100))")
    page.mouse.up()
    expect(page.locator("#lanes .name")).to_have_count(2)
    assert address(page.url) == {"incident": "a-1399"}


def test_each_incident_opens_as_itself(page, url, results, changes):
    twins = [result(step=30, value=v, alert=True, incident=f"twin-{v}") for v in (7, 12)]
    blaming = result("wide", 9, 77.0, alert=True, field="f11")
    wide = {f"f{k}": [1.0, 0.0, 2.0] for k in range(8)}
    limit = {"field": "pressure", "value": 2.0, "expected": 5.0, "low": None, "high": 5.0}
    limit |= {"share": 1.0, "aspect": "limit", "in_seconds": 7200}
    append(results, [*series("a", range(30)), *twins, *series("a", range(31, 60))])
    append(results, [*series("wide", range(9), ranges=wide), blaming | {"ranges": wide}])
    append(results, [*series("disk", range(5)), result("disk", 5, alert=True, explanation=[limit])])
    append(changes, [change("b", 50), change("late", 2, end=3)])
    page.goto(f"{url}#incident=twin-7")
    why, marked = page.locator("#why"), page.locator('#problems [aria-current="true"]')
    expect(why).to_contain_text("pressure 7,")
    expect(marked).to_contain_text("pressure 7,")
    page.mouse.click(*point_at(page, 1))
    expect(why).to_contain_text("pressure 12,")
    expect(marked).to_contain_text("pressure 12,")
    assert address(page.url) == {"incident": "twin-12"}
    names = page.locator("#problems .name")
    expect(names).to_have_text(["b", "a", "a", "wide", "disk", "late"])

    page.goto(f"{url}#incident=b-50")
    expect(page.locator("#omissions")).to_have_text("No results of it are held.")
    append(changes, [change("b", 50, status="worsened", explanation=[], message="far worse")])
    append(results, [result("b", 58, alert=True, incident="b-50")])
    expect(why).to_contain_text("far worse")
    expect(why).to_contain_text("Since 2025-01-06 00:50 UTC")

    page.goto(f"{url}#incident=wide-9")
    expect(page.locator("#chart .annotation").first).to_have_text("f11 (only when anomalous)")
    assert drawn(page, "value") == [77]
    page.goto(f"{url}#incident=disk-5")
    assert (drawn(page, "foreseen"), drawn(page, "limit")) == ([2, 5], [5, 5])
    assert span(page)[1] == drawn(page, "foreseen", "x")[1] == place(125)
    page.goto(f"{url}#incident=unknown")
    expect(page.locator("#entity-empty")).to_have_text("results.jsonl has no incident unknown.")
    expect(why).to_be_hidden()


def test_paging_a_time_range_groups_and_the_timeline(page, url, results, changes):
    append(results, [result("k0", 2400)])
    append(changes, [change(f"k{n % 3}", 20 * n, end=20 * n + 1) for n in range(120)])
    append(changes, [change(f"host-{n}", 2395, end=2399, group="deploy") for n in range(4)])
    page.goto(f"{url}#incident=k0-0&sort=newest")
    rows, number = page.locator("#problems a"), page.locator("#page-number")
    expect(number).to_have_text("Page 3 of 3")
    expect(rows.last).to_have_attribute("aria-current", "true")
    page.get_by_role("button", name="Previous").click()
    expect(number).to_have_text("Page 2 of 3")
    expect(rows).to_have_count(50)

    page.get_by_label("Time range").select_option("1")
    expect(page.locator("#feed-note")).to_have_text("4 of 121")
    expect(rows).to_have_count(4)
    rows.filter(has_text="and 3 more").click()
    expect(page.locator("#members .name")).to_have_text([f"host-{n}" for n in range(4)])

    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    page.get_by_label("Time range").select_option("custom")
    page.get_by_label("From").fill("2025-01-06T10:00")
    page.get_by_label("Until").fill("2025-01-06T10:25")
    expect(rows.locator(".name")).to_have_text(["k1", "k0"])
    expect(page.locator("#lanes .name")).to_have_text(["k1", "k0"])
    later, earlier = (mark.bounding_box()["x"] for mark in page.locator(".lane a").all())
    assert earlier < later
    page.locator(".lane a").first.click()
    expect(page.locator("#why")).to_contain_text("Since 2025-01-06 10:20 UTC+9")
