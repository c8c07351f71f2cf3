"""How well the default detector finds labelled anomalies, and how well it keeps its promise.

python -m benchmarks.detection [--nab F] [--cloud F] [--skab F] [--adbench F] [--ablation]

It uses the shipped weights of importance. `benchmarks.importance` leaves each corpus out of a fit.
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
# Each part, as the tests that are switched off to remove it.
PARTS = {
    "nothing": (),
    "averages": ("SHORT", "LONG", "DRIFT"),
    "the step forecast and extremes": ("CHANGE", "EXTREME"),
    "relations and distances": ("RELATION", "LASTING_RELATION", "DISTANCE", "ISOLATION"),
}


def detect(table, **settings):
    from streamgen.anomaly import Detector  # late, as an ablation first chooses its own cache

    return Detector(**settings).score_learn_many(table)


def openings(results):
    """Return the rows that have a severity, after six that have none."""
    rows = np.flatnonzero(results["severity"].notna())
    return rows[np.diff(rows, prepend=-np.inf) > 6]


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
    labels = [*json.loads((folder / "labels" / "combined_windows.json").read_text()).items()]
    totals = np.zeros((len(skips), 4))
    for name, spans in labels:
        table = pd.read_csv(folder / "data" / name)
        times = pd.to_datetime(table.timestamp)
        windows = [tuple(int(np.argmax(times == pd.Timestamp(t))) for t in span) for span in spans]
        for k, skip in enumerate(skips):
            alerts = openings(detect(table[skip:], time="timestamp")) + skip
            totals[k] += nab_points(alerts, windows, len(table))
    whole, *later = (f"{50 * (points / windows + 1):.1f}" for points, windows, *_ in totals)
    _, windows, found, false = totals[0]
    return (
        f"NAB {whole} ({found:.0f} of {windows:.0f} windows, {false:.0f} false alerts); "
        f"from later starts {', '.join(later)}"
    )


def cloud(folder, settle=72):
    """Labels up to 6 rows apart are one incident, which may be found 2 rows early or 3 late."""
    found = incidents = false = 0
    precisions = []
    for path in sorted(folder.glob("*.csv")):
        table = pd.read_csv(path)
        results = detect(table[["TimeStamp", "Value"]], time="TimeStamp")
        alerts, labelled = openings(results), np.flatnonzero(table.Label == 1)
        unexplained = alerts = set(alerts[alerts >= settle])
        for run in filter(len, np.split(labelled, np.flatnonzero(np.diff(labelled) > 6) + 1)):
            window = range(run[0] - 2, run[-1] + 4)
            unexplained = unexplained.difference(window)
            if window.start >= settle:
                incidents, found = incidents + 1, found + (not alerts.isdisjoint(window))
        false += len(unexplained)
        if (truth := table.Label[settle:] == 1).any():
            precisions.append(average_precision_score(truth, results["score"][settle:]))
    return (
        f"cloud F1 {2 * found / (incidents + found + false):.3f} ({found} of {incidents} "
        f"incidents, {false} false alerts), average precision {np.mean(precisions):.3f}"
    )


def skab(folder, settle=400):
    areas = []
    for path in sorted(folder.glob("*.csv")):
        table = pd.read_csv(path, sep=";")
        results = detect(table.drop(columns=["anomaly", "changepoint"]), time="datetime")
        areas.append(roc_auc_score(table.anomaly[settle:], results["score"][settle:]))
    return f"SKAB ROC AUC {np.mean(areas):.3f} over {len(areas)} files"


def adbench(folder, settle=256):
    """Shuffle each set that is not a capture, and cut it to 20,000 rows."""
    figures = []
    for path in [p for p in sorted(folder.glob("*.npz")) if not p.stem.endswith(CAPTURES)]:
        with np.load(path) as arrays:
            X, y = arrays["X"].astype(float), arrays["y"].astype(int)
        rows = np.random.RandomState(0).permutation(len(y))[:20_000]
        truth, scores = y[rows][settle:], detect(X[rows])["score"][settle:]
        figures.append((roc_auc_score(truth, scores), average_precision_score(truth, scores)))
    auc, precision = np.mean(figures, axis=0)
    return f"ADBench ROC AUC {auc:.3f}, average precision {precision:.3f} over {len(figures)} sets"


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


def labelled(arguments):
    for corpus in (nab, cloud, skab, adbench):
        if folder := getattr(arguments, corpus.__name__):
            yield corpus(folder)


def without(part, arguments):
    """Run in a new process: constants are fixed when kernels compile."""
    with tempfile.TemporaryDirectory() as os.environ["STREAMGEN_CACHE_DIR"]:
        from streamgen.anomaly.engine import evidence

        off = {getattr(evidence, test) for test in PARTS[part]}
        evidence.PENALTIES = tuple(
            1e9 if test in off else penalty for test, penalty in enumerate(evidence.PENALTIES)
        )
        print(f"without {part}:", *labelled(arguments), sep="\n  ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nab", type=Path, help="a folder in the Numenta benchmark's layout")
    parser.add_argument(
        "--cloud", type=Path, help="a folder of Microsoft's cloud monitoring series"
    )
    parser.add_argument("--skab", type=Path, help="a folder of SKAB's recordings")
    parser.add_argument("--adbench", type=Path, help="a folder of ADBench's .npz files")
    parser.add_argument("--ablation", action="store_true", help="remove one part at a time")
    arguments = parser.parse_args()
    if not arguments.ablation:
        print(*calibration(), *labelled(arguments), sep="\n")
        return
    for part in PARTS:
        child = multiprocessing.get_context("spawn").Process(target=without, args=(part, arguments))
        child.start()
        child.join()


if __name__ == "__main__":
    main()
