"""The streams behind `detectors-vN.bin`: what each release learned, and what follows it."""

import zlib

import numpy as np
import pandas as pd

from streamgen import anomaly

MONDAY = 1_736_121_600
AFTER = 300  # events that follow the snapshot
FAULT = 200  # the one among them at which a fault begins


def daily(rng, n, fault):
    times = MONDAY + 300 * np.arange(n)
    flow = 50 - 20 * np.cos(2 * np.pi * times / 86_400) + rng.normal(size=n)
    return {"t": times, "flow": flow - 25 * fault}


def weekly(rng, n, fault):
    times = MONDAY + 1_800 * np.arange(n)
    is_working = (times // 86_400 + 3) % 7 < 5
    users = np.where(is_working & ~fault, 60, 10) * (1 - np.cos(2 * np.pi * times / 86_400))
    return {"t": times, "users": users + rng.normal(size=n)}


def office(rng, n, fault):
    moments = pd.date_range("2025-01-06", periods=n, freq="10min", tz="Asia/Tokyo")
    is_open = (moments.hour >= 7) & (moments.hour < 16) & ~fault
    return {"t": [t.isoformat() for t in moments], "power": 20 + 60 * is_open + rng.normal(size=n)}


def wandering(rng, n, fault):
    return {"t": MONDAY + 60 * np.arange(n), "price": rng.normal(size=n).cumsum() + 25 * fault}


def total(rng, n, fault):
    return {"t": MONDAY + 60 * np.arange(n), "bytes": rng.poisson(500 + 900 * fault).cumsum()}


def machine(rng, n, fault):
    is_on = np.arange(n) % 23 < 8
    watts = np.where(fault, 400, np.where(is_on, 900, 5)) * rng.normal(1, 0.02, n)
    return {"t": MONDAY + 300 * np.arange(n), "watts": watts}


def nightly_job(rng, n, fault):
    runs = np.arange(n) % 288 == 30
    return {"t": MONDAY + 300 * np.arange(n), "cpu": rng.normal(10, 1, n) + 40 * runs + 200 * fault}


def related(rng, n, fault):
    load = np.where(fault, 12, rng.normal(10, 2, n))
    return {"load": load, "power": 3 * load + rng.normal(0, 0.2, n) - 10 * fault}


def contexts(rng, n, fault):
    mode = np.where(fault, "idle", rng.choice(["idle", "run"], n))
    return {"mode": mode, "speed": np.where((mode == "run") | fault, 90, 5) + rng.normal(size=n)}


def categories(rng, n, fault):
    return {"state": np.where(fault, "jammed", rng.choice(["idle", "run", "wash"], n))}


#: Each stream, and how many of its events were learned. Faults fall in working hours.
STREAMS = {
    daily: 8 * 288 - 56,
    weekly: 44 * 48 - 176,
    office: 14 * 144 + 12,
    wandering: 3_000,
    total: 1_000,
    machine: 3_000,
    nightly_job: 10 * 288,
    related: 2_000,
    contexts: 2_000,
    categories: 3_000,
}


def events(stream):
    n = STREAMS[stream] + AFTER
    fault = (np.arange(n) >= n - AFTER + FAULT) & (np.arange(n) < n - AFTER + FAULT + 4)
    table = pd.DataFrame(
        stream(np.random.default_rng(zlib.crc32(stream.__name__.encode())), n, fault)
    )
    return table[:-AFTER], table[-AFTER:].reset_index(drop=True)


def incident():
    """A series that is stored ten events into a fault, which goes on for ten more."""
    values = np.random.default_rng(0).normal(size=1_020) + 30 * (np.arange(1_020) >= 1_000)
    return pd.DataFrame({"t": MONDAY + 60 * np.arange(1_020), "v": values})


def scores():
    return np.random.default_rng(0).gamma(2, size=2_000).tolist()


def snapshots():
    """Return each snapshot, with the results that its own release went on to."""
    stored = {}
    tables = {stream.__name__: events(stream) for stream in STREAMS}
    tables["incident"] = incident()[:-10], incident()[-10:]
    tables["young"] = incident()[:7], incident()[7:400]
    for name, (past, future) in tables.items():
        detector = anomaly.Detector(time="t" if "t" in past else None)
        detector.score_learn_many(past)
        data = detector.to_bytes()
        stored[name] = data, detector.score_learn_many(future).log_likelihood.to_numpy()
    calibrator = anomaly.Calibrator()
    for score in scores()[:-AFTER]:
        calibrator.judge(score)
    data = calibrator.to_bytes()
    stored["calibrator"] = data, np.array([calibrator.judge(s).p_value for s in scores()[-AFTER:]])
    return stored
