"""`streamgen watch` on a real Prometheus: `python -m benchmarks.watch past|live [SERIES] [DAYS]`.

`past` learns a history, beside `score` on the same events as CSV. `live` follows the present for
some minutes, and is scraped. Both count the processor time of streamgen's process alone.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from tests.broker.deployment import STREAMGEN
from tests.broker.waiting import wait_for
from tests.watch.support import RealPrometheus, Watching, get

LIVE_MINUTES, SCRAPE_SECONDS = 4, 15


def events(series, minutes, end):
    times, rng = end - 60 * np.arange(minutes)[::-1], np.random.default_rng(0)
    cycle = 1 + 0.3 * np.sin(2 * np.pi * times / 86_400)
    values = rng.uniform(50, 500, series) * cycle[:, None] * rng.normal(1, 0.03, (minutes, series))
    jobs = pl.Series([f"job-{n}" for n in range(series)]).gather(
        np.tile(np.arange(series), minutes)
    )
    return pl.DataFrame({"job": jobs, "t": times.repeat(series), "ms": values.round(3).ravel()})


def serving(table, folder):
    line = pl.format('ms{{job="{}"}} {} {}', "job", "ms", "t")
    server = RealPrometheus(folder / "prometheus", [table.select(line.str.join("\n")).item()], [])
    wait_for(lambda: server.query("1"), "Prometheus")
    return closing(server)


def usage(process):
    """Return a running process's processor seconds, and its peak memory in megabytes."""
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) / 1_000


def learned(folder, server, history):
    own = Watching(folder, "--prometheus", server.url, "--query", "ms", "--history", history)
    while own.process.poll() is None and own.overview()["loading"]:
        time.sleep(2)
    return closing(own)


def past(folder, series=1_000, days=14):
    table = events(series, int(1_440 * days), int(time.time()) // 60 * 60)
    table.write_csv(folder / "events.csv")
    with serving(table, folder) as server, learned(folder, server, f"{days + 0.1}d") as own:
        seconds, megabytes = usage(own.process)
        size = sum(file.stat().st_size for file in own.folder.iterdir()) / 1e6
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    words = "score events.csv --key job --time t --incidents incidents.jsonl"
    subprocess.run([*STREAMGEN, *words.split()], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    score = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    print(
        f"{len(table):,} events: watch {seconds:.0f} s, score {score:.0f} s: {seconds / score:.2f}"
    )
    print(f"watch took {megabytes:,.0f} MB of memory, and {size:,.0f} MB of disk")


def live(folder, series=10_000, days=0.25):
    """Prometheus is given the coming minutes beforehand, and `watch` asks for each in its time."""
    table = events(series, int(1_440 * days) + 30, int(time.time()) // 60 * 60 + 1_800)
    with serving(table, folder) as server, learned(folder, server, f"{days}d") as own:
        before, began = usage(own.process)[0], time.monotonic()
        for _ in range(60 * LIVE_MINUTES // SCRAPE_SECONDS):
            get(f"{own.url}metrics")
            time.sleep(SCRAPE_SECONDS)
        (seconds, megabytes), took = usage(own.process), time.monotonic() - began
        began = time.monotonic()
        own.stop()
        saving = time.monotonic() - began
    print(f"{series:,} series: {(seconds - before) / took:.1%} of a core, {megabytes:,.0f} MB")
    print(f"stopping, which saves all models as it does every 50 steps, took {saving:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        numbers = (kind(word) for kind, word in zip((int, float), sys.argv[2:], strict=False))
        {"past": past, "live": live}[sys.argv[1]](Path(place), *numbers)
