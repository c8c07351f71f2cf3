"""The pipeline steps and a batch's details, through dicts, pandas and polars, in µs a row."""

import time

import numpy as np
import pandas as pd
import polars as pl
from river import preprocessing as peer
from river import stats

from streamgen import anomaly, preprocessing

FIELDS = [f"f{n}" for n in range(8)]


def table(count):
    rng = np.random.default_rng(count)
    values = rng.normal(size=(count, len(FIELDS))) + rng.normal(size=(count, 1))
    values[rng.random(values.shape) < 0.1] = np.nan
    return pd.DataFrame(values, columns=FIELDS)


def cost(make, work, data):
    def once():
        model, began = make(), time.process_time()
        work(model, data)
        return (time.process_time() - began) / len(data) * 1e6

    return min(once() for _ in range(3))


def each(step, rows):
    for x in rows:
        step.transform_one(x)
        step.learn_one(x)


def batch(step, frame):
    step.learn_many(frame)
    step.transform_many(frame)


def in_detail(detector, frame):
    detector.score_learn_many(frame, details=True)


def main():
    for count in (100, 20_000):
        frame = table(count)
        rows = pl.from_pandas(frame).to_dicts()
        theirs = cost(lambda: peer.StatImputer(*((n, stats.Mean()) for n in FIELDS)), each, rows)
        print(f"{count:,} rows. river's StatImputer: dicts {theirs:.1f}")
        for make in (preprocessing.Imputer, preprocessing.LikelihoodFeatures):
            costs = cost(make, each, rows), *(cost(make, batch, own) for own in both(frame))
            print("  {}: dicts {:.1f}, pandas {:.1f}, polars {:.1f}".format(make.__name__, *costs))
        keyed = frame.assign(host=np.arange(count) % 10)
        for title, make, work, data in (
            ("Detector", anomaly.Detector, anomaly.Detector.score_learn_many, frame),
            ("with details", anomaly.Detector, in_detail, frame),
            ("and 10 keys", lambda: anomaly.KeyedDetector("host"), in_detail, keyed),
        ):
            costs = (cost(make, work, own) for own in both(data))
            print("  {}: pandas {:.1f}, polars {:.1f}".format(title, *costs))


def both(frame):
    return frame, pl.from_pandas(frame)


if __name__ == "__main__":
    main()
