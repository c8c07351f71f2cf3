"""An entity's log templates on the page."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.support import lines as as_lines
from tests.pipeline.logs.services import lines, log
from tests.pipeline.streams import Run, merged

pytestmark = pytest.mark.browser

NEW = "<img src=x> cannot reach database 7"


@pytest.mark.parametrize("sections", [{}, {"window": "1m"}])
def test_the_new_template_comes_first_with_its_lines_and_a_sample(
    page, url, results, changes, sections
):
    events = merged(log(310, 5, 20), lines(NEW, np.linspace(300, 301, 30)))
    run = Run(events, events={"time": "t"}, **sections)
    results.write_bytes(b"\n".join([*as_lines(run.results), b""]))
    changes.write_bytes(b"\n".join([*as_lines(run.changes), b""]))
    page.goto(f"{url}#incident={run.changes[-1]['id']}")
    rows = page.locator("#template-rows li")
    expect(rows).to_have_count(6)
    expect(rows.first.locator("code")).to_contain_text("<img src=<*>> cannot reach database <*>")
    expect(rows.first.locator("small")).to_have_text("30")
    expect(page.locator("#template-rows li.new")).to_have_count(1)
    expect(page.locator("code.sample").first).to_contain_text(NEW)
    totals = rows.locator("small").all_inner_texts()
    assert sum(int(total.replace(",", "")) for total in totals) == len(events)
    assert page.locator("#detail img").count() == 0
    expect(page.locator("#chart")).to_contain_text("Score")
    expect(page.locator("#chart")).not_to_contain_text("message=")
