import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from streamgen.cli import app
from streamgen.dashboard.report import open_report
from tests.dashboard.support import lines, result, serving

pytestmark = [pytest.mark.browser]

HTML = '</script><img src=x onerror="document.body.remove()"><b>&amp;</b>'
HTML_FIELD = '<a href="x">$f$</a>%{y}'


def fleet():
    calm = [result(key, step) for step in range(300) for key in ("north", "south")]
    return [*calm, result("south", 300, 9.1, alert=True), result("south", 301)]


def append(path, results):
    with path.open("ab") as stream:
        stream.writelines(lines(results))


def span(page):
    return page.evaluate("document.getElementById('chart').layout.xaxis.range")


@pytest.fixture
def results(tmp_path):
    (path := tmp_path / "results.jsonl").touch()
    return path


@pytest.fixture
def url(results):
    with serving("dashboard", results, "--port", 0) as server:
        yield server.url


def test_from_empty_through_warm_up_to_an_incident_with_pause_and_search(page, url, results):
    page.goto(url)
    headline = page.locator("#headline")
    expect(headline).to_have_text("No results yet")
    append(results, [result("north", warming_up=True)])
    expect(headline).to_have_text("Warming up")

    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#connection")).to_have_text("Paused")
    append(results, fleet())
    witness = page.context.new_page()
    witness.goto(url)
    expect(witness.locator("#headline")).to_have_text("1 incident in 1 entity")
    assert headline.text_content() == "Warming up"
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#incidents")).to_contain_text("pressure 9.1, expected 1.8 to 2.3")
    expect(page.locator("#entity-name")).to_have_text("south")

    page.get_by_label("Search").fill("NOR")
    expect(page.locator("#entities .name")).to_have_text(["north"])
    page.locator("#entities a").click()
    expect(page.locator("#entity-name")).to_have_text("north")
    assert page.url == f"{url}#key=north"


def test_zoom_theme_and_a_phones_layout(page, url, results):
    append(results, fleet())
    page.goto(f"{url}#key=south")
    expect(page.locator("#chart .annotation")).to_have_text(["pressure", "Log-likelihood", "Score"])
    start, end = span(page)
    assert "2025-01-05" < start < "2025-01-06T00:00" < "2025-01-06T05:01" < end < "2025-01-06T06"

    box, reset = page.locator("#chart").bounding_box(), page.get_by_role("button", name="Show all")
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 100, steps=4)
    page.mouse.up()
    expect(reset).to_be_enabled()
    early, late = (edge.replace(" ", "T") for edge in span(page))
    assert "2025-01-06T01" < early < late < "2025-01-06T04"
    reset.click()
    expect(reset).to_be_disabled()
    assert span(page) == [start, end]

    page.get_by_label("Switch between light and dark").click()
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator("#chart .annotation").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#incidents a")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.parametrize("kind", ["dashboard", "report"])
def test_keys_fields_and_values_made_of_html_stay_text(page, request, results, tmp_path, kind):
    odd = result(HTML, 50, 9.1, alert=True, field=HTML_FIELD)
    odd["explanation"].append({"field": "mode", "value": "<i>x</i>", "share": 0.4})
    hostile = [*(result(HTML, step, field=HTML_FIELD) for step in range(50)), odd]
    if kind == "dashboard":
        append(results, hostile)
        address = request.getfixturevalue("url")
    else:
        with open_report(tmp_path / "report.html", HTML) as report:
            for each in hostile:
                report.add(each)
        address = (tmp_path / "report.html").as_uri()
    page.goto(f"{address}#{urlencode({'key': HTML})}")
    for name in ["#entity-name", "#entities .name", "#incidents .name"]:
        expect(page.locator(name)).to_have_text(HTML)
    expect(page.locator("#why")).to_contain_text("<i>x</i>")
    expect(page.locator("#chart .annotation").first).to_have_text(HTML_FIELD)
    page.locator("#chart .point").first.hover(force=True)
    expect(page.locator("#chart .hoverlayer")).to_contain_text(f"{HTML_FIELD} 9.1")
    assert page.locator("img, #chart a, .name *").count() == 0


def test_a_report_needs_nothing_but_itself(page, tmp_path):
    values = [90 if n == 500 else 2 + n * 37 % 11 / 100 for n in range(600)]
    (data := tmp_path / "data.csv").write_text("\n".join(map(str, ["v", *values])))
    report = tmp_path / "report.html"
    assert CliRunner().invoke(app, ["score", str(data), "--report", str(report)]).exit_code == 0
    page.context.set_offline(True)
    page.goto(report.as_uri())
    expect(page.locator("#subline")).to_have_text(re.compile(r"v 90, expected .* no\. 502"))
    expect(page.locator("#chart .annotation")).to_have_text(["v", "Log-likelihood", "Score"])


def test_a_report_shades_labelled_events(page, tmp_path):
    with open_report(tmp_path / "report.html", "labelled") as report:
        for step in range(100):
            report.add(result(step=step), labelled=step // 10 in (2, 7))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#chart .shapelayer path")).to_have_count(2)
    expect(page.locator("#legend-labelled")).to_be_visible()


def test_choosing_an_incident_in_a_long_history_zooms_to_it(page, tmp_path):
    with open_report(tmp_path / "report.html", "long") as report:
        for step in range(3000):
            report.add(result(step=step, alert=step == 1000, time=None))
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#incidents a").click()
    expect(page.get_by_role("button", name="Show all")).to_be_enabled()
    assert span(page) == [802, 1202]


def test_the_demo_opens_on_an_explained_incident(page):
    with serving("demo", "--no-browser", "--port", 0) as demo:
        page.goto(demo.url)
        expect(page.locator("#incidents a", has_text="pump-03 (simulated)").last).to_contain_text(
            re.compile(r"pressure [\d.]+, expected")
        )
        expect(page.locator("#entities")).to_contain_text("water flow (real)")
        expect(page.locator("#connection")).to_have_text("Live")
