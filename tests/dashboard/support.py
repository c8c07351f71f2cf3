"""Results to feed a dashboard, and the dashboard and a browser as a user runs them."""

import http.client
import json
import re
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from streamgen.core.times import format_time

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
        "ranges": {field: [value, 1.8, 2.3]},
    } | changes


def lines(results):
    return [json.dumps(result).encode() + b"\n" for result in results]


def get(url, path="/api/overview", **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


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
