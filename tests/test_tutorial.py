"""docs/tutorial.md, followed from its own text. Only the addresses are changed."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.broker.server import free_ports
from tests.broker.waiting import PATIENCE, wait_for
from tests.notify.support import PROGRAM

ROOT = Path(__file__).parents[1]
# The prose before a block, the block's language, and its text.
STEP = re.compile(r"(.*?)^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Reader:
    """Types the page's commands into terminals, which all print to one screen."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._running = folder, stack, []
        self._screen = folder / "screen.txt"
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "STREAMGEN_METRICS__PORT": "0",
            "TMPDIR": str(folder),
            "no_proxy": "127.0.0.1",
        }

    def run(self, code):
        assert self._start(code).wait(PATIENCE) == 0, self.screen()

    def leave_running(self, code):
        self._running.append(self._start(code))

    def screen(self):
        return self._screen.read_text()

    def sees(self, text):
        """An incident's id may differ."""
        assert all(process.poll() is None for process in self._running), self.screen()
        wanted, shown = (re.sub(r"\b[0-9a-f]{16}\b", "ID", t) for t in (text, self.screen()))
        return wanted.strip() in shown

    def _start(self, code):
        with self._screen.open("ab") as screen:
            process = subprocess.Popen(
                ["bash", "-eo", "pipefail", "-c", code],
                cwd=self._folder,
                env=self._environment,
                stdout=screen,
                stderr=screen,
                process_group=0,
            )
        self._stack.callback(end, process)
        return process


def end(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.broker
@pytest.mark.alertmanager
@pytest.mark.skipif(not PROGRAM, reason="needs prometheus-alertmanager on PATH")
def test_the_tutorial_ends_in_one_explained_page_and_its_resolution(broker, topics, tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    addresses = [broker.address, *(f"127.0.0.1:{port}" for port in free_ports(2))]
    ours = dict(zip(("9092", "9093", "5001"), addresses, strict=True))
    page = re.sub(r"127\.0\.0\.1:(\d+)", lambda found: ours[found[1]], page)
    page = page.replace("prometheus-alertmanager", PROGRAM).partition("\n## ")[2]
    shutil.copytree(ROOT / "pipelines", tmp_path / "pipelines")

    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        stack.callback(lambda: print(reader.screen()))  # shown if the test failed
        for prose, language, code in STEP.findall(page):
            if language == "yaml":
                (tmp_path / re.search(r"Save this as `(.*?)`", prose)[1]).write_text(code)
            elif language == "text":
                wait_for(lambda text=code: reader.sees(text), f"the output {code!r}", pause=0.1)
            elif code != "make broker\n":  # the fixture's is the same broker, on a free port
                if code.startswith("streamgen incidents"):  # "a few seconds after"
                    topics.read("shop-incidents", at_least=1)
                stays = re.search(r"leave\s+it\s+running", prose, re.IGNORECASE)
                (reader.leave_running if stays else reader.run)(code)
        pages = re.findall(r"^(FIRING|RESOLVED) (\w+)", reader.screen(), re.MULTILINE)
    assert pages == [("FIRING", "checkout"), ("RESOLVED", "checkout")]
