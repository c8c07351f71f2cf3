import shutil

import pytest
from playwright.sync_api import expect

from streamgen.dashboard.sources.file import FileSource
from streamgen.dashboard.sources.source import Source
from streamgen.dashboard.state.board import Board
from tests.broker.waiting import PATIENCE
from tests.dashboard.support import chromium, showing


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, a broken policy or an outside request."""
    faults = []
    with browser.new_context(
        viewport={"width": 1400, "height": 900}, timezone_id="Asia/Tokyo"
    ) as c:
        page = c.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda note: "Security Policy" in note.text and faults.append(note.text))
        local = ("http://127.0.0.1:", "file:", "data:")
        page.on("request", lambda ask: ask.url.startswith(local) or faults.append(ask.url))
        yield page
    assert faults == []


@pytest.fixture
def results(tmp_path):
    (path := tmp_path / "results.jsonl").touch()
    return path


@pytest.fixture
def changes(tmp_path):
    (path := tmp_path / "incidents.jsonl").touch()
    return path


@pytest.fixture
def url(results, changes):
    """A dashboard that follows those two files."""
    with showing(FileSource(results, changes)) as address:
        yield address


@pytest.fixture
def board():
    return Board("pumps")


@pytest.fixture
def live_url(board):
    """A dashboard of a stream, which the test fills through `board`."""
    with showing(Source(board)) as address:
        yield address
