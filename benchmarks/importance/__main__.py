"""Fit the importance model to labelled series, and score each corpus by a fit that left it out.

python -m benchmarks.importance FOLDER[:WEIGHT[:MISS]] ... [--young FOLDER] [--write]

WEIGHT is the corpus' share in the fit, and MISS the cost of a missed incident in false alarms.
Simulated faults always count as a further corpus. A folder named nab also gets NAB's own score.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.detection import nab_points
from benchmarks.importance import corpora, simulated
from benchmarks.importance.fitting import Bags, fit
from streamgen.anomaly import Detector, Importance
from streamgen.anomaly.engine.features import FEATURES
from streamgen.anomaly.importance import PRIOR_FILE

#: The weight and the cost of a miss.
_SIMULATED, _YOUNG = (0.4, 2.0), (0.3, 1.0)


def tally(series, rows):
    """Return the incidents that some of `rows` lie in, all incidents, and the rows in none."""
    inside = series.incidents()
    counted = set(inside[series.start :]) - set(inside[: series.start]) - {0}
    hits = inside[rows[rows >= series.start]]
    return np.array([len(counted & set(hits)), len(counted), (hits == 0).sum()])


def nab_tally(series, rows):
    edges = np.diff(series.labels.astype(int), prepend=0, append=0)
    windows = list(zip(np.flatnonzero(edges > 0), np.flatnonzero(edges < 0) - 1, strict=True))
    return np.array(nab_points(rows, windows, len(series.times))[:2])


def figures(corpus, weights, is_nab):
    """Run the whole detector. An opening is an event with a severity, after an hour with none."""
    importance, totals, nab = Importance(), np.zeros((2, 3)), np.zeros(2)
    importance.mean[:] = weights
    for series in corpus:
        time = {"t": series.times} if series.is_timed else {}
        detector = Detector(time=next(iter(time), None), importance=importance)
        results = detector.score_learn_many(series.table.assign(**time))
        openings = [run[0] for run in series.runs(results["severity"].notna())]
        totals += (
            tally(series, np.array(openings, int)),
            tally(series, np.flatnonzero(results.alert)),
        )
        nab += nab_tally(series, np.array(openings, int)) if is_nab else 0
    (found, labelled, false), (paged, _, false_pages) = totals
    return (
        f"F1 of {labelled:.0f} incidents {2 * found / (found + labelled + false):.2f}, "
        f"true pages {paged / max(paged + false_pages, 1):.2f}, paged {paged / labelled:.2f}"
    ) + (f", NAB {50 * (nab[0] / nab[1] + 1):.1f}" if is_nab else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="FOLDER[:WEIGHT[:MISS]]")
    parser.add_argument("--young", type=Path, help="cut these series short, as a further corpus")
    parser.add_argument("--write", action="store_true", help="only fit, and ship the weights")
    arguments, sets = parser.parse_args(), {"simulated": (simulated.corpus(), *_SIMULATED)}
    for folder, *costs in (text.split(":") for text in arguments.folders):
        sets[Path(folder).name] = corpora.load(Path(folder)), *map(float, [*costs, 1, 1][:2])
    bags = {name: [Bags.of(*own)] for name, own in sets.items()}
    if arguments.young:  # they are left out with the corpus that they come from
        youths = corpora.youths(corpora.load(arguments.young)[::3])
        bags.setdefault(arguments.young.name, []).append(Bags.of(youths, *_YOUNG))

    def fitted(without=None):
        return fit([own for name in bags if name != without for own in bags[name]])

    weights, covariance = fitted()
    named = dict(zip(FEATURES, weights.round(2).tolist(), strict=True))
    print(named)
    if arguments.write:
        rows = ",\n".join(map(json.dumps, covariance.round(4).tolist()))
        PRIOR_FILE.write_text(f'{{"weights": {json.dumps(named)},\n"covariance": [\n{rows}]}}\n')
        return
    for name, (corpus, *_) in sets.items():
        is_nab = name == "nab"
        print(f"{name}: {figures(corpus, weights, is_nab)}", flush=True)
        print(f"{name}, left out: {figures(corpus, fitted(name)[0], is_nab)}", flush=True)


if __name__ == "__main__":
    main()
