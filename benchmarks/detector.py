"""The detector's speed against river's HalfSpaceTrees, and how its cost grows."""

import argparse
import csv
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from river import anomaly, datasets, preprocessing

from benchmarks.timing import compare, processor_time
from streamgen.anomaly import Detector

PEER = "river's HalfSpaceTrees"


def one_by_one(model, events):
    for x in events:
        model.score_one(x)
        model.learn_one(x)


def against_trees(work, ours, events):
    def peer():
        one_by_one(preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), events)

    return compare(ours, peer, len(events), pairs=7).line(work, PEER)


def read_series(path):
    """Return a NAB file's events, or else a simulated daily cycle of the same length."""
    if path:
        with open(path, newline="") as file:
            return [(row["timestamp"], float(row["value"])) for row in csv.DictReader(file)]
    times = 1800.0 * np.arange(10_320)
    values = 10 * np.sin(times * 2 * np.pi / 86_400) + np.random.default_rng(0).normal(size=10_320)
    stamps = [datetime.fromtimestamp(t, UTC).isoformat() for t in times]
    return list(zip(stamps, values.tolist(), strict=True))


def seconds_an_event(events, fields, missing=0):
    rows = np.random.default_rng(0).normal(size=(events, fields))
    for start in range(missing):
        rows[np.arange(events), (np.arange(events) + start) % fields] = np.nan
    return min(processor_time(lambda: Detector().score_learn_many(rows)) for _ in range(3)) / events


def memory_after(events):
    rng = np.random.default_rng(0)
    tracemalloc.start()
    detector = Detector()
    for _ in range(events // 10_000):
        detector.score_learn_many(rng.normal(size=(10_000, 9)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main(series_path=None):
    shuttle = [x for x, _ in datasets.Shuttle().take(20_000)]
    table = pd.DataFrame(shuttle)
    print(
        against_trees("Detector, score + learn", lambda: one_by_one(Detector(), shuttle), shuttle)
    )
    print(against_trees("score_learn_many", lambda: Detector().score_learn_many(table), shuttle))
    series = [{"timestamp": t, "value": v} for t, v in read_series(series_path)]
    values = [{"value": x["value"]} for x in series]
    print(against_trees("Time series", lambda: one_by_one(Detector("timestamp"), series), values))

    short, long = seconds_an_event(100_000, 9), seconds_an_event(1_000_000, 9)
    growth = memory_after(1_000_000) / memory_after(100_000)
    print(f"Ten times the events: {10 * long / short:.1f}x the time, {growth:.2f}x the peak memory")
    for fields, missing in ((32, 0), (64, 0), (128, 0), (256, 0), (128, 8), (128, 32)):
        cost = 1e6 * seconds_an_event(10_000, fields, missing)
        print(f"{fields} fields, {missing} missing: {cost:.1f} µs an event")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", help="a CSV file of timestamp and value, as in NAB")
    main(parser.parse_args().series)
