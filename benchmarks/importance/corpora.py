"""Folders of labelled series, in the layouts that their makers publish."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

HOUR, WEEK = 3_600.0, 604_800.0
#: An incident may be found so many rows before its first label, or after its last.
EARLY, LATE = 2, 5
_SETTLED = 40  # rows


class Series(NamedTuple):
    name: str
    times: np.ndarray
    table: pd.DataFrame
    labels: np.ndarray
    #: The rows before this one are for learning only.
    start: int
    is_timed: bool = True

    @property
    def quiet(self):
        """The seconds that part two incidents: an hour, and six rows."""
        return max(HOUR, 6 * np.median(np.diff(self.times)))

    def runs(self, flags):
        rows = np.flatnonzero(flags)
        parts = np.split(rows, np.flatnonzero(np.diff(self.times[rows]) > self.quiet) + 1)
        return [run for run in parts if len(run)]

    def incidents(self):
        """Return for each row the number of the labelled incident that it lies in, or 0."""
        numbers = np.zeros(len(self.times), int)
        for number, run in enumerate(self.runs(self.labels), 1):
            numbers[max(run[0] - EARLY, 0) : run[-1] + LATE + 1] = number
        return numbers


def load(folder):
    """Return a folder's series. Its layout is NAB's, or it holds .npz or .csv files."""
    if (windows := folder / "labels" / "combined_windows.json").exists():
        each = json.loads(windows.read_text()).items()
        return [_nab(folder / "data" / name, spans) for name, spans in each]
    series = [*map(_arrays, sorted(folder.glob("*.npz"))), *map(_csv, sorted(folder.glob("*.csv")))]
    if not series:
        raise SystemExit(f"{folder} holds no .npz or .csv files, and is not in NAB's layout")
    return series


def _arrays(path):
    """`steps` are the seconds between rows, and `start` is the first labelled time."""
    with np.load(path) as own:
        times, table = own["steps"].cumsum().astype(float), pd.DataFrame(own["values"], dtype=float)
        start = int(times.searchsorted(own["start"]))
        return Series(path.stem, times, table, own["labels"].astype(bool), start)


def _csv(path, start=72):
    """The first column is the time, and the last is 1 in an incident."""
    table = pd.read_csv(path)
    times, labels = _seconds(table.iloc[:, 0]), (table.iloc[:, -1] == 1).to_numpy()
    return Series(path.stem, times, table.iloc[:, 1:-1].astype(float), labels, start)


def _nab(path, spans):
    table = pd.read_csv(path)
    times, labels = _seconds(table.pop("timestamp")), np.zeros(len(table), bool)
    for first, last in map(_seconds, map(pd.Series, spans)):
        labels |= (times >= first) & (times <= last)
    return Series(path.stem, times, table.astype(float), labels, min(len(table) * 15 // 100, 750))


def _seconds(stamps):
    moments = pd.to_datetime(stamps, utc=True, format="ISO8601")
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def youths(corpus, rows=400):
    """Cut series into short ones, as a model meets a stream in its first hours."""
    pieces = []
    for whole in corpus:
        for at in range(whole.start, len(whole.times) - rows, rows):
            part = slice(at, at + rows)
            if not whole.labels[at : at + _SETTLED].any():
                table = whole.table[part].reset_index(drop=True)
                pieces.append(Series(whole.name, whole.times[part], table, whole.labels[part], 0))
    return pieces
