"""Reports, as `score` and `evaluate` write them."""

import os
import re
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import special
from typer.testing import CliRunner

from streamgen.cli import app
from streamgen.dashboard import report as report_module
from streamgen.dashboard.report import Report, open_report
from streamgen.files.read import event_file
from tests.broker.waiting import wait_for
from tests.dashboard.firefox import firefox, texts_of
from tests.dashboard.support import drawn, place, result, series, shaded, span
from tests.dashboard.test_page import HTML
from tests.seeds import generator

pytestmark = pytest.mark.browser


@pytest.fixture
def report_of(tmp_path):
    def write(table, *flags, command="score", status=0):
        path = tmp_path / f"report-{len(list(tmp_path.iterdir()))}.html"
        pd.DataFrame(table).to_csv(tmp_path / "data.csv", index=False)
        words = [command, tmp_path / "data.csv", "--report", path, *flags]
        assert (
            CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code
            == status
        )
        return path.as_uri()

    return write


def noise(rows, *spikes):
    """Gaussian values that are spread too evenly to raise an alert by chance."""
    values = special.ndtri(np.arange(1, rows + 1) * (5**0.5 - 1) / 2 % 1).round(3)
    values[list(spikes)] = 12
    return values


def test_a_report_says_what_was_skipped_ignored_or_cut(page, report_of, monkeypatch):
    headline, gaps = page.locator("#headline"), page.locator("#gaps")
    times = ["soon" if n % 5 > 1 else 1736121600 + 60 * n for n in range(1000)]
    page.goto(report_of({"t": times, "v": noise(1000)}, "--time", "t", status=1))
    expect(headline).to_have_text("No problems in what was judged")
    expect(gaps).to_have_text("600 of 1,000 rows could not be read, and were skipped.")

    page.goto(report_of({"code": [f"{n * 7919:x}-q" for n in range(400)]}))
    expect(headline).to_have_text("Nothing to judge")
    expect(page.locator("#note")).to_contain_text("Ignored, and so not judged: code.")

    def interrupt(report, result, add=Report.add):
        add(report, result)
        if result["source"]["line"] == 301:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(Report, "add", interrupt)
    monkeypatch.setattr(event_file, "batch_size", lambda _: 100)  # a stop waits for its batch
    page.goto(report_of({"v": noise(1000)}, status=130))
    expect(gaps).to_have_text("The run was cut short after 300 results.")
    expect(page.locator("#status")).to_have_attribute("data-tone", "warn")


def test_an_entity_shows_the_cycles_that_its_model_has_found(page, report_of):
    steps = np.arange(2_000)
    values = 20 * np.sin(2 * np.pi * steps / 288) + 80 * (steps % 60 < 2) + noise(2_000)
    page.goto(report_of({"<b>load": values, "t": 1736121600 + 300 * steps}, "--time", "t"))
    expect(page.locator("#cycles")).to_have_text(
        "<b>load has a job every 5 hours and a cycle every day."
    )


def test_a_report_needs_nothing_but_itself_and_charts_any_blamed_field(page, report_of):
    table = {f"f{k}": generator(k + 1).normal(size=600) for k in range(11)}
    table |= {"last": (last := noise(600, 500)), "t": 1736121600 + 60 * np.arange(600)}
    page.context.set_offline(True)
    page.goto(report_of(table, "--time", "t"))
    assert all(abs(value) < 1 for value in drawn(page, "forecast"))
    page.locator("#lead").click()
    expect(page.get_by_role("button", name="Show all")).to_be_enabled()
    expect(page.locator("#chart .annotation").first).to_have_text("last")
    assert drawn(page, "value") == list(last[350:])


def test_a_large_report_ranks_explains_and_finds_every_entity(page, tmp_path, monkeypatch):
    monkeypatch.setattr(report_module, "_MOST_CHARTED", 500)
    results = series(HTML, range(4000), alerts=[1000, 3900])
    results[1000]["score"] = 0.99
    with open_report(tmp_path / "report.html", HTML) as report:
        for each in [*results, *(result(f"pump-{n}", score=n / 2000) for n in range(1, 1000))]:
            report.add(each)
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#entities a").first.click()
    expect(page.locator("#entity-name")).to_have_text(HTML)
    expect(page.locator("#why")).to_contain_text("Since 2025-01-06 16:40 UTC")
    expect(page.locator("#omissions")).to_contain_text("lowest and highest values")
    page.locator('#problems [aria-current="true"]').click()
    expect(page.locator("#omissions")).to_be_hidden()
    assert drawn(page, "value", "x") == list(map(place, range(850, 1152)))

    page.get_by_label("Search").fill("pump-3")
    expect(page.locator("#entities .name").first).to_have_text("pump-3")
    page.locator("#entities a").first.click()
    expect(page.locator("#omissions")).to_have_text("This report has no room for its charts.")
    assert page.locator("img").count() == 0


def test_evaluate_lists_each_labelled_incident_and_marks_false_alerts(page, report_of):
    truth = np.zeros(2000, int)
    truth[5:8] = truth[500:505] = truth[1000:1003] = 1
    table = {"v": noise(2000, 502, 1800), "truth": truth}
    page.goto(report_of(table, "--label", "truth", command="evaluate"))
    expect(page.locator("#note")).not_to_contain_text("Ignored")
    rows = page.locator("#label-rows tr")
    expect(rows).to_have_text(
        [
            "not countedAll eventsline 7in warm-up",
            "foundAll eventsline 5022 events",
            "missedAll eventsline 1,002",
            "false alertAll eventsline 1,802",
        ]
    )
    expect(page.locator("#figures b")).to_contain_text(["1 of 2", "1 of 2"])
    page.get_by_label("Outcome").select_option("missed")
    expect(rows).to_have_text(["missedAll eventsline 1,002"])
    page.get_by_label("Outcome").select_option("")
    expect(page.locator("#problems a", has_text="false alert")).to_contain_text("line 1,802")
    expect(page.locator("#legend .false")).to_be_visible()
    rows.nth(1).get_by_role("link").click()
    expect(page.locator("#why")).to_contain_text(re.compile("From line 504.*v 12"))
    expect(page.locator("#why")).to_be_in_viewport()
    rows.nth(2).get_by_role("link").click()
    expect(page.locator("#why")).to_be_hidden()
    page.wait_for_function("() => chart.layout.xaxis.range[0] > 800")
    assert (span(page), shaded(page, "labelled")) == ([852, 1154], [[1002, 1004]])


def test_a_report_renders_in_firefox(report_of, tmp_path):
    table = pd.DataFrame(
        {"host": ["api", "db"] * 600, "t": 1736121600 + 60 * (np.arange(1200) // 2)}
    )
    table["v"] = np.column_stack([noise(600, 502, 503), noise(600, 500, 501)]).ravel()
    url = report_of(table, "--time", "t", "--key", "host")
    with firefox(tmp_path / "profile", url) as evaluate:
        texts = partial(texts_of, evaluate)
        assert wait_for(lambda: texts("#chart .annotation"), "the charts") == [
            "v",
            "Log-likelihood",
            "Score",
        ]
        assert texts("#headline") == ["1 problem in 2 entities"]
        assert texts("#members .name") == ["db", "api"]
        assert "Since 2025-01-06 08:20 UTC" in texts("#why")[0]
        assert evaluate("document.querySelector('#chart .js-line').getBBox().width") > 100
        evaluate("document.querySelector('#members a:last-child').click()")
        wait_for(lambda: texts("#entity-name") == ["api"], "the second member")


def test_a_silence_in_a_file_grouped_by_key_has_its_length_and_no_line(page, report_of):
    minutes = {"slow": range(0, 600, 10), "a": range(600), "b": [*range(300), *range(400, 600)]}
    rows = [(key, 1736121600 + 60 * minute) for key, own in minutes.items() for minute in own]
    table = pd.DataFrame(rows, columns=["pump", "t"])
    table["v"] = noise(600)[(table.t - table.t.min()) // 60]
    page.goto(report_of(table, "--key", "pump", "--time", "t"))
    expect(page.locator("#headline")).to_have_text("1 problem in 1 entity")
    expect(page.locator("#lead")).to_contain_text("silent for 1.68 h")
    expect(page.locator("#entities a").first).to_contain_text("was silent")
    assert drawn(page, "value").index(None) == 300


@pytest.mark.parametrize(("column", "words"), [("v", "no value to judge"), ("t", "no time")])
def test_rows_that_lack_their_value_or_time_are_no_all_clear(page, report_of, column, words):
    table = pd.DataFrame({"t": 1736121600 + 60 * np.arange(900), "v": noise(900)})
    table[column] = table[column].where(table.index < 300)
    page.goto(report_of(table, "--time", "t"))
    headline = "1 problem in 1 entity" if column == "v" else "No problems in what was judged"
    expect(page.locator("#headline")).to_have_text(headline)
    expect(page.locator("#gaps")).to_contain_text(f"600 results had {words}")
    expect(page.locator("#note")).to_contain_text("Gaps were not judged")
