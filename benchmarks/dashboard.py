"""The dashboard under load: a real broker, the real command, and a page open in Chromium.

Its peers are its budgets. It needs Linux, Java, Maven and Chromium.
"""

import json
import os
import random
import re
import statistics
import tempfile
import time
from pathlib import Path

from tests.broker.deployment import Deployment
from tests.broker.server import Broker
from tests.broker.waiting import wait_for
from tests.dashboard.support import change, chromium, get, result, serving

BUDGET, RATE = 10_000, 12_500  # results a second: promised, and offered
KEYS, FIELDS = 10_000, 8
COMMITS_A_SECOND, SECONDS_BETWEEN_ALERTS = 10, 2
INCIDENTS, OPENING_BUDGET, OPENINGS = 10_000, 3.0, 5

# Notes when the frame that first shows each incident is about to be painted.
WATCH_FEED = """() => {
  window.shownAt = {};
  new MutationObserver(() => requestAnimationFrame(() => {
    for (const name of document.querySelectorAll("#incidents .name")) {
      window.shownAt[name.textContent] ??= Date.now() / 1000;
    }
  })).observe(document.getElementById("incidents"), {childList: true});
}"""

IS_OPEN = """([listed, points]) =>
  document.getElementById("feed-note")?.textContent === listed &&
  document.getElementById("chart").data?.some((trace) => trace.x.length >= points)"""


def produce(deployment: Deployment, seconds: int) -> tuple[float, dict[str, float]]:
    """Commit results at RATE. Return when that began, and when each key's alert was committed."""
    rng = random.Random(0)

    def encoded(key: int, step: int, alert: bool = False) -> str:
        ranges = {f"field {n}": [rng.gauss(2, 0.1), rng.random(), 3.0] for n in range(FIELDS)}
        return json.dumps(result(f"key-{key}", step, 9.1, alert, ranges=ranges))

    # Made beforehand, to leave the processor to the dashboard; only their times change.
    ordinary = [encoded(key, 0) for key in range(KEYS)]
    producer = deployment.topics.producer(transactional_id="benchmark")
    producer.init_transactions()
    committed, start, size = {}, time.monotonic(), RATE // COMMITS_A_SECOND
    for commit in range(seconds * COMMITS_A_SECOND):
        step, first = divmod(commit * size, KEYS)
        times = result(step=0)["time"], result(step=step)["time"]
        records = [record.replace(*times) for record in ordinary[first : first + size]]
        alerts = commit % (SECONDS_BETWEEN_ALERTS * COMMITS_A_SECOND) == COMMITS_A_SECOND
        if alerts:
            records[-1] = encoded(commit % KEYS, step, alert=True)
        producer.begin_transaction()
        for record in records:
            producer.produce(deployment.output, record)
        producer.commit_transaction()
        if alerts:
            committed[f"key-{commit % KEYS}"] = time.time()
        time.sleep(max(start + (commit + 1) / COMMITS_A_SECOND - time.monotonic(), 0))
    return start, committed


def usage(pid: int) -> tuple[float, float]:
    """Return a process's processor seconds, and its peak memory in MB."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) * 1024 / 1e6


def measure(deployment: Deployment, seconds: int) -> None:
    deployment.topics.create(deployment.output)
    with serving("dashboard", deployment.path, "--port", 0) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(server.url)
        page.get_by_text("No results yet").wait_for()
        page.evaluate(WATCH_FEED)
        before = usage(server.pid)[0]
        started, committed = produce(deployment, seconds)
        total = RATE * seconds
        wait_for(lambda: json.loads(get(server.url).body)["events"] == total, "the last result")
        elapsed, (processor, memory) = time.monotonic() - started, usage(server.pid)
        page.wait_for_function("key => key in window.shownAt", arg=list(committed)[-1])
        shown = page.evaluate("window.shownAt")
    delays = [shown[key] - at for key, at in committed.items()]
    print(f"{total / elapsed:,.0f} results a second over {KEYS:,} keys; offered: {RATE:,}")
    cost = (processor - before) / total
    print(f"processor: {cost * 1e6:.0f} µs a result; budget: {1e6 / BUDGET:.0f}")
    print(f"peak memory: {memory:.0f} MB; budget: 500")
    print(
        f"commit to screen, {len(delays)} alerts: median {statistics.median(delays):.2f} s, "
        f"worst {max(delays):.2f} s, {sum(delay > 1 for delay in delays)} over the budget of 1 s"
    )


def measure_history(deployment: Deployment) -> None:
    """A day of one result a minute from each of 100 keys, with their incidents."""
    topics, keys, minutes = deployment.topics, 100, 1_440
    starts = [(f"key-{n % keys}", n * minutes // INCIDENTS) for n in range(INCIDENTS)]
    alerts, incidents = set(starts), f"{deployment.name}-incidents"
    for topic in (deployment.output, incidents):
        topics.create(topic)
    every = ((f"key-{key}", step) for step in range(minutes) for key in range(keys))
    results = (result(*at, 9.1 if at in alerts else 2.0, at in alerts) for at in every)
    topics.send(deployment.output, results, "key")
    records = (change(key, step, end) for key, step in starts for end in (None, step + 1))
    topics.send(incidents, records, "key")

    with chromium() as browser, serving("dashboard", deployment.path, "--port", 0) as server:
        devtools = browser.new_browser_cdp_session()

        def processor() -> float:
            processes = devtools.send("SystemInfo.getProcessInfo")["processInfo"]
            return usage(server.pid)[0] + sum(process["cpuTime"] for process in processes)

        def seconds_to_open(fragment: str, points: int) -> tuple[float, float]:
            """By the clock, and of the processor in the server and the browser together."""
            with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
                page, before, started = context.new_page(), processor(), time.monotonic()
                page.goto(server.url + fragment, wait_until="commit")
                page.wait_for_function(IS_OPEN, arg=[f"{INCIDENTS:,}, newest first", points])
                return time.monotonic() - started, processor() - before

        cold, _ = seconds_to_open("", 1)
        wait_for(lambda: not json.loads(get(server.url).body)["loading"], "the history", pause=0.5)
        # The oldest incidents lie before the results that the dashboard reads at its start.
        old = "#incident={}-{}".format(*starts[INCIDENTS // 10])
        cases = {
            "the page": ("", 1),
            "an old incident's link": (old, 250),
        }
        print(f"{INCIDENTS:,} incidents, until all are listed and the charts are drawn:")
        print(f"  the page, as soon as the dashboard has started: {cold:.2f} s")
        for name, case in cases.items():
            times, costs = zip(*(seconds_to_open(*case) for _ in range(OPENINGS)), strict=True)
            print(
                f"  {name}: median {statistics.median(times):.2f} s, "
                f"worst {max(times):.2f} s of {OPENINGS}, "
                f"processor {statistics.median(costs):.2f} s; budget: {OPENING_BUDGET:.0f} s"
            )


def main(seconds: int = 90) -> None:
    """The default is long enough for every key's history to fill, and memory to level off."""
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        measure_history(Deployment(broker.address, Path(folder)))
        measure(Deployment(broker.address, Path(folder)), seconds)


if __name__ == "__main__":
    main()
