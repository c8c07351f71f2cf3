"""How often noise gains a cycle, and the resident memory of a field that has one."""

import gc
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import streamgen
from streamgen.anomaly import Detector

START, DAY, SERIES, COPIES = 1_736_121_600, 86_400, 200, 5_000
NOISES: dict[str, Callable] = {
    "white": lambda white: white,
    "random walk": np.cumsum,
    "autoregressive": lambda white: lfilter([1], [1, -0.95], white),
    "spiky": lambda white: white + 30 * (white > 2.6),
    "counts": lambda white: np.floor(np.exp(white)),
}


def gains_a_cycle(values, step):
    """Say whether a series has one at the end of any of its ten parts."""
    table = pd.DataFrame({"t": START + step * np.arange(len(values)), "v": values})
    detector, size = Detector(time="t"), len(values) // 10
    for start in range(0, len(values), size):
        detector.score_learn_many(table[start : start + size])
        if detector.cycles():
            return True
    return False


def stored(fields):
    rng, times = np.random.default_rng(0), START + 300 * np.arange(14 * 288)
    waves = (np.sin(2 * np.pi * times / DAY + j) for j in range(fields))
    table = {f"f{j}": 50 + 20 * wave + rng.normal(size=len(times)) for j, wave in enumerate(waves)}
    detector = Detector(time="t")
    detector.score_learn_many(pd.DataFrame(table | {"t": times}))
    return detector.to_bytes()


def resident():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def bytes_a_key(data):
    """It needs a new process, which has no freed memory to use again."""
    detectors = [streamgen.from_bytes(data) for _ in range(COPIES // 5)]
    before = resident()
    detectors += [streamgen.from_bytes(data) for _ in range(COPIES)]
    return (resident() - before) / COPIES


def main():
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with ProcessPoolExecutor(1, **fresh) as pool:
        one, six = pool.map(bytes_a_key, [stored(1), stored(6)])
    print(f"A key of 1 field: {one:.0f} B; of 6: {six:.0f} B; each more: {(six - one) / 5:.0f} B")
    rng = np.random.default_rng()
    for name, make in NOISES.items():
        for step, count in (300, 60 * 288), (3_600, 365 * 24), (DAY, 5 * 365):
            gains = sum(gains_a_cycle(make(rng.normal(size=count)), step) for _ in range(SERIES))
            print(f"{name}, {count:,} steps of {step:,} s: {gains} of {SERIES} gained a cycle")


if __name__ == "__main__":
    main()
