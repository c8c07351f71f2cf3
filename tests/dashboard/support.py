"""Results to feed a dashboard, and the dashboard and a browser as a user runs them."""

import http.client
import json
import re
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import sync_playwright

from streamgen.core.times import format_time
from streamgen.dashboard.server import Server

START = 1736121600


def result(key="a", step=0, value=2.0, alert=False, field="pressure", **changes):
    reason = {
        "field": field,
        "value": value,
        "expected": 2.0,
        "share": 1.0,
        "low": 1.8,
        "high": 2.3,
    }
    return {
        "key": key,
        "time": format_time(START + 60 * step),
        "log_likelihood": -30.0 if alert else 1.0,
        "p_value": 1e-8 if alert else 0.5,
        "score": 0.9 if alert else 0.3,
        "anomalous": alert,
        "alert": alert,
        "warming_up": False,
        "explanation": [reason] if alert else [],
        "source": {"line": step + 2},
        "threshold": 1e-4,
        "incident": f"{str(key)[:40]}-{step}" if alert else None,
        "muted": False,
        "ranges": {field: [value, 1.8, 2.3]},
    } | changes


def change(key="a", step=0, end=None, **changes):
    """The record of the incident that `result(key, step, 9.1, alert=True)` opens."""
    alert = result(key, step, 9.1, alert=True)
    return {
        "id": alert["incident"],
        "group": alert["incident"],
        "key": key,
        "status": "opened" if end is None else "resolved",
        "kind": "anomaly",
        "start": alert["time"],
        "end": None if end is None else format_time(START + 60 * end),
        "score": 0.9,
        "message": "pressure 9.1, expected 1.8 to 2.3",
        "explanation": alert["explanation"],
    } | changes


def series(key, steps, alerts=(), **changes):
    return [result(key, n, 9.1 if n in alerts else 2.0, n in alerts, **changes) for n in steps]


def place(step):
    return (START + 60 * step) * 1000


def append(path, records):
    with path.open("ab") as stream:
        stream.writelines(lines(records))


def lines(results):
    return [json.dumps(result).encode() + b"\n" for result in results]


def get(url, path="/api/overview", body=None, **headers):
    """With a `body` it is a POST."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


@contextmanager
def showing(source, token=None, port=0):
    """Serve a source from this process, which spares seconds of imports, and yield the address."""
    server, stopping = Server(source, "127.0.0.1", port, token), threading.Event()
    threads = [
        threading.Thread(target=server.run),
        threading.Thread(target=source.run, args=[stopping]),
    ]
    for thread in threads:
        thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        stopping.set()
        for thread in threads:
            thread.join()


@contextmanager
def serving(*arguments, **options):
    """Run a streamgen command that serves the page, and yield its process, with `.url`."""
    command = [sys.executable, "-m", "streamgen", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            said = ""
            while not (address := re.search(r"http://\S+", said)):
                said += (line := process.stderr.readline())
                assert line, said
            process.url = address[0]
            yield process
        finally:
            process.terminate()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


def address(url):
    return dict(parse_qsl(urlsplit(url).fragment))


def span(page):
    return page.evaluate("chart.layout.xaxis.range")


def drawn(page, name, axis="y"):
    """Wait for the first trace with this name, and return its figures."""
    find = "([name, axis]) => chart.data?.find((t) => t.name === name && t[axis].length)?.[axis]"
    return page.wait_for_function(find, arg=[name, axis]).json_value()


def shaded(page, name):
    find = "name => chart.layout.shapes.filter((s) => s.name === name).map((s) => [s.x0, s.x1])"
    return page.evaluate(find, name)


def point_at(page, index=0):
    """Move the mouse to an alert on the first chart, and return where that is."""
    alerts = page.locator("#chart .subplot.xy .trace").filter(has=page.locator(".point")).last
    alerts.scroll_into_view_if_needed()
    box = alerts.locator(".point").nth(index).bounding_box()
    centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*centre)
    return centre
