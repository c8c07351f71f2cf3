"""How well the default detector finds labelled anomalies, and how well it keeps its promise.

python -m benchmarks.detection [--nab FOLDER] [--adbench FOLDER] [--ablation]
"""

import argparse
import json
import math
import multiprocessing
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.metrics import average_precision_score, roc_auc_score

CAPTURES = ("http", "smtp")  # network captures, whose order matters
# Each part, as the watches or views that are switched off to remove it.
PARTS = {
    "nothing": (),
    "all watches": tuple(range(11)),
    "level and gap": (0, 1),
    "relations": (2, 3, 9),
    "change": (4,),
    "deviation": (5,),
    "its two averages": (7, 8),
    "stuck and volatility": (6, 10),
    "separate view": ("view", 0),
    "joint view": ("view", 1),
    "neighbour view": ("view", 2),
}


def detect(table, **settings):
    from streamgen.anomaly import Detector  # late, as an ablation first chooses its own cache

    return Detector(**settings).score_learn_many(table)


def nab_points(alerts, windows, length):
    """NAB's standard profile (Lavin and Ahmad, 2015): points, windows found and false alerts."""

    def sigmoid(position):
        return 2 / (1 + math.exp(5 * min(position, 50))) - 1

    points, found, false = -len(windows), set(), 0
    for at in alerts[alerts >= min(int(0.15 * length), 750)]:
        first, last = max((w for w in windows if w[0] <= at), default=(None, -1))
        if at > last:
            false += 1
            points += 0.11 * (-1 if first is None else sigmoid((at - last) / (last - first)))
        elif first not in found:
            found.add(first)
            points += 1 + sigmoid((at - last - 1) / (last - first + 1)) / sigmoid(-1)
    return points, len(windows), len(found), false


def nab(folder, skips=(0, 21, 59)):
    """Score each series whole, and again without its first rows, to show how much is luck."""
    labels = json.loads((folder / "labels" / "combined_windows.json").read_text())
    totals = np.zeros((len(skips), len(labels), 4))
    for n, (name, spans) in enumerate(labels.items()):
        table = pd.read_csv(folder / "data" / name)
        times = pd.to_datetime(table.timestamp)
        windows = [tuple(int(np.argmax(times == pd.Timestamp(t))) for t in span) for span in spans]
        for k, skip in enumerate(skips):
            alerts = np.flatnonzero(detect(table[skip:], time="timestamp").alert) + skip
            totals[k, n] = nab_points(alerts, windows, len(table))

    def score(rows):
        return f"{50 * (rows[:, 0].sum() / rows[:, 1].sum() + 1):.1f}"

    _, windows, found, false = totals[0].sum(axis=0)
    return (
        f"NAB {score(totals[0])} ({found:.0f} of {windows:.0f} windows, {false:.0f} false alerts); "
        f"from later starts {', '.join(map(score, totals[1:]))}; "
        f"alternate files {score(totals[0, ::2])} and {score(totals[0, 1::2])}"
    )


def adbench(folder, each=False):
    """Shuffle each set, cut it to 20,000 rows, and leave out the first 256 results."""
    shuffled, lines = [], []
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as arrays:
            X, y = arrays["X"].astype(float), arrays["y"].astype(int)
        is_capture = path.stem.endswith(CAPTURES)
        rows = slice(None) if is_capture else np.random.RandomState(0).permutation(len(y))[:20_000]
        truth, scores = y[rows][256:], detect(X[rows])["score"][256:]
        figures = roc_auc_score(truth, scores), average_precision_score(truth, scores)
        shuffled += [] if is_capture else [figures]
        if each or is_capture:
            lines.append(
                f"{path.stem}: ROC AUC {figures[0]:.3f}, average precision {figures[1]:.3f}"
            )
    auc, precision = np.mean(shuffled, axis=0)
    lines.append(f"mean of the shuffled sets: ROC AUC {auc:.3f}, average precision {precision:.3f}")
    return ("\n" if each else "; ").join(lines)


def calibration(n=100_000):
    """Yield realised over promised rates on simulated streams that hold no anomaly."""
    rng, times = np.random.default_rng(0), 300.0 * np.arange(n)
    related = rng.normal(size=(n, 8)) @ rng.normal(size=(8, 8))
    streams = {
        "Gaussian": (None, rng.normal(size=n)),
        "two modes": (None, rng.normal(size=n) + 10 * (rng.random(n) < 0.3)),
        "8 related fields with gaps": (None, np.where(rng.random((n, 8)) < 0.1, np.nan, related)),
        "lognormal series": ("t", rng.lognormal(size=n)),
        "autoregressive series": ("t", lfilter([1], [1, -0.9], rng.normal(size=n))),
        "Student-t series, 3 degrees": ("t", rng.standard_t(3, n)),
        "Cauchy": (None, rng.standard_cauchy(n)),
        "random walk": ("t", rng.normal(size=n).cumsum()),
        "daily counts": ("t", rng.poisson(60 + 50 * np.sin(times * 2 * np.pi / 86_400))),
    }
    for name, (time, values) in streams.items():
        table = pd.DataFrame(values).assign(**({time: times} if time else {}))
        results = detect(table, time=time)[2000:]
        ratios = (f"{(results.p_value <= p).mean() / p:.2f} at {p}" for p in (0.01, 0.001))
        yield f"{name}: {', '.join(ratios)}; {results.alert.sum()} alerts in {len(results):,}"


def without(part, arguments):
    """Run in a new process: constants are fixed when kernels compile."""
    with tempfile.TemporaryDirectory() as os.environ["STREAMGEN_CACHE_DIR"]:
        from streamgen.anomaly.engine import judge, watch

        off = PARTS[part]
        if "view" in off:
            judge.VIEW_WEIGHTS = tuple(w * (v != off[1]) for v, w in enumerate(judge.VIEW_WEIGHTS))
        else:
            watch.DISCOUNTS = tuple(
                math.inf if w in off else d for w, d in enumerate(watch.DISCOUNTS)
            )
            if len(off) == len(watch.DISCOUNTS):
                watch.EVENT_DISCOUNTS = watch.STREAK_DISCOUNTS = (math.inf, math.inf)
        print(f"without {part}:", nab(arguments.nab), adbench(arguments.adbench), sep="\n  ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nab", type=Path, help="a folder in the Numenta benchmark's layout")
    parser.add_argument("--adbench", type=Path, help="a folder of ADBench's .npz files")
    parser.add_argument("--ablation", action="store_true", help="remove one part at a time")
    arguments = parser.parse_args()
    if arguments.ablation:
        if not (arguments.nab and arguments.adbench):
            parser.error("--ablation needs both folders")
        for part in PARTS:
            child = multiprocessing.get_context("spawn").Process(
                target=without, args=(part, arguments)
            )
            child.start()
            child.join()
        return
    print(*calibration(), sep="\n")
    if arguments.nab:
        print(nab(arguments.nab))
    if arguments.adbench:
        print(adbench(arguments.adbench, each=True))


if __name__ == "__main__":
    main()
