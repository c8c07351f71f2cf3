from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.broker.deployment import Deployment
from tests.broker.traffic import BY_PUMP, readings
from tests.dashboard.support import serving

pytestmark = [pytest.mark.browser, pytest.mark.broker]

KEY = "<img src=x onerror=alert(1)>"


def test_an_event_reaches_the_open_page_which_survives_a_restart(page, broker, tmp_path, request):
    deployment = Deployment(
        broker.address, tmp_path, events=BY_PUMP, kafka={"input_is_keyed": True}
    )
    request.addfinalizer(deployment.close)
    *history, odd, later = (event | {"pump": KEY} for event in readings(302, pumps=1))
    newest = page.locator("#incidents a").first

    with serving("dashboard", deployment.path, "--port", 0) as server:
        page.goto(server.url)
        expect(page.locator("#subline")).to_contain_text("start `streamgen run`")
        deployment.start()
        deployment.send(history)
        expect(page.locator("#tiles")).to_contain_text("300 seen")
        deployment.send([odd | {"flow": 9100}])
        expect(newest).to_contain_text("flow 9,100, expected")
        expect(newest.locator(".name")).to_have_text(KEY)
        expect(page.locator("#why")).to_contain_text("flow 9,100, expected")
        expect(page.locator("#chart .annotation").first).to_have_text("flow")
        assert page.locator("img").count() == 0

    expect(page.locator("#headline")).to_have_text("Disconnected")
    deployment.send([later])
    with serving("dashboard", deployment.path, "--port", urlsplit(server.url).port):
        expect(page.locator("#tiles")).to_contain_text("302 seen")
        expect(page.locator("#connection")).to_have_text("Live")
        expect(page.locator("#incidents")).to_contain_text("flow 9,100, expected")
