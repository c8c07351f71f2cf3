"""The page of a followed file or a stream: that it is current, and says what it does not show."""

import re
import time
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from streamgen.dashboard.sources.file import FileSource
from streamgen.dashboard.sources.source import Source
from streamgen.dashboard.state.board import Board, Scope
from tests.dashboard.support import (
    append,
    change,
    drawn,
    lines,
    place,
    point_at,
    result,
    series,
    shaded,
    showing,
    span,
)
from tests.watch.support import Watching

pytestmark = [pytest.mark.browser]

HTML = '</script><img src=x onerror="document.body.remove()"><b>&amp;</b>'
HTML_FIELD = '<a href="x">$f$</a>%{y}'


def test_a_file_from_empty_to_overwritten_and_deleted(page, url, results):
    page.goto(url)
    headline, gaps = page.locator("#headline"), page.locator("#gaps")
    expect(headline).to_have_text("No results")
    append(results, [result(f"k{n}", warming_up=True) for n in range(20)])
    expect(headline).to_have_text("Warming up")
    append(results, [result("k0", 1)])
    expect(gaps).to_have_text("19 of 20 entities are still warming up.")
    expect(headline).to_have_text("No problems in what was judged")
    expect(page.locator("#status")).to_have_attribute("data-tone", "warn")

    page.get_by_role("button", name="Pause").click()
    append(results, series("south", range(9), alerts=[5]))
    expect(page.locator("#connection")).to_have_text("Paused")
    with page.expect_response(lambda reply: "search=sou" in reply.url):
        page.get_by_label("Search").fill("sou")
    expect(page.locator("#entities .name")).not_to_contain_text(["k0"])
    expect(headline).to_have_text("No problems in what was judged")
    page.get_by_label("Search").fill("")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#entity-name")).to_have_text("south")
    append(results, [result("weaker", 2, 3.0, alert=True, score=0.6)])
    expect(page.locator("#entity-name")).to_have_text("weaker")

    # Longer than before and in place, so neither its size nor its identity tells.
    with results.open("r+b") as stream:
        stream.writelines(lines(series("other", range(60))))
    expect(page.locator("#entities .name")).to_have_text(["other"])
    expect(headline).to_have_text("No problems")
    with results.open("ab") as stream:
        stream.write(b'{"key": "oth')
    expect(gaps).to_contain_text("cut short")
    results.unlink()
    expect(page.locator("#subline")).to_have_text(
        "The file results.jsonl has been deleted or moved."
    )


def test_an_alerts_only_file_of_the_last_release_with_no_time(page, url, results):
    alerts = series(None, [100, 700], alerts=[100, 700], time=None)
    append(
        results, [{k: v for k, v in a.items() if k not in ("incident", "muted")} for a in alerts]
    )
    page.goto(url)
    expect(page.locator("#problems small")).to_have_text(["From line 702", "From line 102"])
    expect(page.locator("#gaps")).to_contain_text("only alerts")
    expect(page.locator("#tiles")).to_contain_text("Flaggedunknown")
    expect(page.locator("#chart g.xtick").first).to_have_text(re.compile(r"^line \d+$"))


def test_thinning_is_said_and_draws_no_line_and_a_zoom_loads_every_event(page, results):
    values = [2 + n % 7 / 10 for n in range(2000)]
    append(results, [result(step=n, value=value) for n, value in enumerate(values)])
    source = FileSource(results)
    source.board = Board("thin", Scope(live=False, rows=90, horizon=1e9))
    with showing(source) as url:
        page.goto(url)
        expect(page.locator("#omissions")).to_contain_text("lowest and highest values")
        expect(page.locator("#entity-note")).to_contain_text("2,000 results")
        line = drawn(page, "value", "x")
        assert line == [place(n) for n in range(2000 - len(line), 2000)]

        box = page.locator("#chart").bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 100, steps=4)
        page.mouse.up()
        expect(page.locator("#omissions")).to_be_hidden()
        start, end = span(page)
        assert place(600) < start < end < place(1300)
        assert drawn(page, "value") == [v for n, v in enumerate(values) if start <= place(n) <= end]
        page.get_by_role("button", name="Show all").click()
        expect(page.locator("#omissions")).to_contain_text("lowest and highest values")


def test_neither_a_resting_mouse_nor_a_tap_freezes_the_charts(page, live_url, board):
    board.add_lines(lines(series("a", range(50), alerts=[20])))
    page.goto(live_url)
    point_at(page)
    expect(page.locator("#chart .hoverlayer")).to_contain_text("pressure 9.1")
    board.add_lines(lines([result(step=50)]))
    page.wait_for_function("() => chart.data.some((trace) => trace.x.length === 51)")
    page.dispatch_event("#chart", "pointerdown", {"pointerType": "touch"})
    board.add_lines(lines([result(step=51)]))
    page.wait_for_function("() => chart.data.some((trace) => trace.x.length === 52)")


def test_a_stalled_stream_is_not_live_and_a_reconnect_keeps_to_the_address(page, board):
    board.add_lines(lines([result("b"), result("a", alert=True)]), time.time() - 600)
    with showing(Source(board)) as url:
        page.goto(url)
        expect(page.locator("#connection")).to_have_text("Stalled")
        expect(page.locator("#status")).to_contain_text("As last known, 1 problem needs attention")
        expect(page.locator("#entity-name")).to_have_text("a")
    expect(page.locator("#headline")).to_have_text("Disconnected")
    page.locator("#entities a", has_text="b").click()
    expect(page.locator("#entity-empty")).to_have_text("This cannot be loaded just now.")
    with showing(Source(board), port=urlsplit(url).port):
        expect(page.locator("#entity-state")).to_have_text("normal")
        expect(page.locator("#entity-name")).to_have_text("b")


def test_search_long_names_and_the_keyboard(page, live_url, board):
    long = [f"{'cluster/' * 30}pod-{end}" for end in "xy"]
    board.add_lines(lines(result(f"pump-{n}", score=n / 1000) for n in range(1, 1000)))
    board.add_lines(lines(result(key) for key in long))
    stuck = [{"field": "flow", "value": 1.0, "share": 1.0, "aspect": "volatility"}]
    for record in (
        change("pump-3"),
        change("pump-30", 500),
        change("pump-8", 900, explanation=stuck),
    ):
        board.add_change(record | {"status": "resolved"})
    page.goto(live_url)
    names, search = page.locator("#entities .name"), page.get_by_label("Search")
    expect(page.locator("#problems a")).to_have_count(3)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#problems a").first).to_be_focused()
    assert page.locator('.list [tabindex="0"]').count() == 2

    names.first.locator("..").focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator(":focus .name")).to_have_text("pump-998")
    board.add_lines(lines([result("pump-998", 1, score=0.9999)]))
    expect(names.first).to_have_text("pump-998")
    expect(page.locator(":focus .name")).to_have_text("pump-998")

    search.fill("PUMP-3")
    expect(names.first).to_have_text("pump-3")
    expect(page.locator("#problems .name")).to_have_text(["pump-3", "pump-30"])
    search.fill("volatility")
    expect(page.locator("#problems .name")).to_have_text(["pump-8"])
    search.fill("cluster")
    expect(names).to_have_text([re.compile("pod-x$"), re.compile("pod-y$")])
    assert names.first.evaluate("name => name.scrollWidth <= name.clientWidth")


def test_axes_time_zones_muted_periods_the_theme_and_a_phone(page, url, results):
    ranges = [{f"f{k}": [14 + n % 5 / 2, 13.9, 16.1] for k in range(8)} for n in range(300)]
    ranges[0] = {name: [15.25, None, None] for name in ranges[0]}
    append(results, [result(step=n, ranges=r, muted=50 <= n < 80) for n, r in enumerate(ranges)])
    page.goto(f"{url}#key=a")
    ticks = page.locator("#chart g.xtick")
    expect(ticks.first).to_have_text("Jan 6")
    expect(ticks.first).to_be_in_viewport()
    expect(page.locator("#chart g.x2tick").first).not_to_be_in_viewport()
    assert page.locator("#chart .ytick").count() >= 2
    assert drawn(page, "value")[0] == 15.25
    assert shaded(page, "muted") == [[place(50), place(79)]]

    page.get_by_label("Time zone").select_option("America/St_Johns")
    expect(ticks.first).to_have_text("Jan 5 21:00")
    page.get_by_label("Switch between light and dark").click()
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator("#chart .annotation").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#tiles")).to_contain_text("2025-01-06 01:29 UTC\u22123:30")
    assert page.evaluate("document.documentElement.scrollWidth") == 375


# The left edge of each of some words in an element.
LEFTS = """(node, words) => words.map((word) => {
  const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  while (!texts.nextNode().data.includes(word));
  const range = new Range(), at = texts.currentNode.data.indexOf(word);
  range.setStart(texts.currentNode, at);
  range.setEnd(texts.currentNode, at + word.length);
  return range.getBoundingClientRect().left;
})"""


def test_html_and_right_to_left_names_stay_text_and_in_order(page, url, results):
    key, field = "\u05de\u05e9\u05d0\u05d1\u05d4", "\u05dc\u05d7\u05e5"
    odd = result(HTML, 50, 9.1, alert=True, field=HTML_FIELD)
    odd["explanation"].append({"field": "mode", "value": "<i>x</i>", "share": 0.4})
    append(results, [*series(HTML, range(50), field=HTML_FIELD), odd])
    append(results, [result(key, 0, 9.1, alert=True, field=field, score=0.95)])
    page.goto(f"{url}#{urlencode({'key': HTML})}")
    expect(page.locator("#entity-name")).to_have_text(HTML)
    expect(page.locator("#problems .name").last).to_have_text(HTML)
    expect(page.locator("#why")).to_contain_text("<i>x</i>")
    expect(page.locator("#chart .annotation").first).to_have_text(HTML_FIELD)
    point_at(page)
    expect(page.locator("#chart .hoverlayer")).to_contain_text(f"{HTML_FIELD} 9.1")
    assert page.locator("img, #chart a, .name *").count() == 0
    lefts = page.locator("#lead").evaluate(LEFTS, [key, field, "9.1", "expected"])
    assert lefts == sorted(lefts)


def test_the_demo_opens_on_an_explained_incident_with_a_forecast(page, tmp_path):
    with closing(Watching(tmp_path, command="demo")) as demo:
        page.goto(demo.url)
        expect(page.locator("#lead")).to_contain_text("depends on database")
        expect(page.locator("#connection")).to_have_text("Live")
        page.locator("#problems a", has_text="among its peers").click()
        assert page.evaluate("low => chart.layout.yaxis.range[0] < low", drawn(page, "peers")[0])
        page.locator("#problems a", has_text="pump-03 (simulated)").last.click()
        expect(page.locator("#why")).to_contain_text(re.compile(r"pressure [\d.]+, expected"))
        expect(page.locator("#chart .annotation").first).to_have_text("pressure")
        assert all(1.5 < pressure < 2.5 for pressure in drawn(page, "forecast"))

        page.locator("#problems a", has_text="flow 24.3").click()
        expect(page.locator("#why")).to_contain_text("flow 24.3")
        page.get_by_label("Zoom in").click()
        expect(page.locator("#forecast")).to_have_attribute("aria-pressed", "false")
        page.get_by_role("button", name="Forecast").click()
        expect(page.locator("#forecast")).to_have_attribute("aria-pressed", "true")
        assert span(page)[0] < drawn(page, "forecast", "x")[0] < span(page)[1]


def test_long_names_stay_apart_and_a_share_is_a_percentage(page, live_url, board):
    first, second = (f"{'disk.' * 30}{end}" for end in ("reads", "writes"))
    ranges = {"status=500": [0.02, 0.0, 0.08], first: [1, 0, 2], second: [1, 0, 2]}
    board.add_lines(lines(series("a", range(9), ranges=ranges, measures={})))
    alert = result("a", 9, 9.1, True, second, measures={})
    board.add_lines(lines([alert | {"ranges": ranges | alert["ranges"]}]))
    page.goto(live_url)
    titles = page.locator("#chart .annotation")
    expect(titles).to_contain_text(["disk.writes", "status=500", "disk.reads"])
    expect(page.locator("#why")).to_contain_text("disk.writes 9.1")
    expect(page.locator("#chart .y2tick").first).to_have_text(re.compile(r"^[\d.]+%$"))
