"""Simulated series with the faults that labelled corpora have few of, and with none.

Each maker takes a generator, the times, and the fault's rows, and returns the fields. The fault
may cover no rows.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.importance.corpora import Series

_MONDAY, _DAY = 1_736_121_600.0, 86_400.0


def _between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sign(rng):
    return rng.choice([-1, 1])


def _metric(rng, times):
    """Return a level with noise of size 1, which may persist, and may have a daily cycle."""
    carry, swing = rng.choice([0, 0, 0.5]), rng.choice([0, _between(rng, 3, 30)])
    noise = lfilter([np.sqrt(1 - carry**2)], [1, -carry], rng.normal(size=len(times)))
    level = rng.choice([0, 1, 1, 1]) * (1.5 * swing + _between(rng, 8, 200))
    return level - swing * np.cos(2 * np.pi * times / _DAY) + noise


def spike(rng, times, fault):
    values = _metric(rng, times)
    values[fault[: rng.integers(1, 4)]] += _sign(rng) * _between(rng, 8, 50)
    return {"v": values}


def spikes(rng, times, fault):
    """The same spike has come now and then, at any time. It is still an incident."""
    values, size = _metric(rng, times), _sign(rng) * _between(rng, 15, 50)
    values[repeats(len(times)) if len(fault) else []] += size
    return {"v": values}


def repeats(length):
    """Return the rows of `spikes`, which are all labelled."""
    return np.arange(length - 140, 100, -317)[:12]


def shift(rng, times, fault):
    values = _metric(rng, times)
    values[fault] += _sign(rng) * _between(rng, 2, 12)
    return {"v": values}


def drift(rng, times, fault):
    values = _metric(rng, times)
    values[fault] += _sign(rng) * np.linspace(0, _between(rng, 4, 12), len(fault))
    return {"v": values}


def stuck(rng, times, fault):
    values = _metric(rng, times)
    values[fault] = values[fault[:1]]
    return {"v": values}


def jumpy(rng, times, fault):
    values = _metric(rng, times)
    values[fault] += rng.normal(0, _between(rng, 2.5, 5), len(fault))
    return {"v": values}


def gone(rng, times, fault):
    values = _metric(rng, times)
    values[fault] = np.nan
    return {"v": values, "w": _metric(rng, times)}


def latency(rng, times, fault):
    spread = _between(rng, 0.05, 0.8)
    values = 50 * rng.lognormal(0, spread, len(times))
    values[fault] *= np.exp(spread * _between(rng, 2, 10))
    return {"v": values}


def counts(rng, times, fault):
    rates = np.full(len(times), rate := _between(rng, 0.02, 100))
    rates[fault] += _between(rng, 3, 12) * np.sqrt(rate)
    return {"v": rng.poisson(rates).astype(float)}


def nights(rng, times, fault):
    """It is far noisier for a part of each day."""
    is_night = (times % _DAY < rng.uniform(4, 10) * 3_600) * np.isin(
        times, times[fault], invert=True
    )
    values = 200 + rng.normal(size=len(times)) * np.where(is_night, _between(rng, 2, 20), 1)
    values[fault[: rng.integers(3, 24)]] += _between(rng, 8, 30)
    return {"v": values}


def sawtooth(rng, times, fault):
    """It fills and is emptied, and then is emptied less and less."""
    floors, values = np.full(len(times), 300.0), [300.0]
    floors[fault] += np.linspace(0, rng.uniform(300, 550), len(fault))
    for floor, step in zip(floors[1:], rng.gamma(9, _between(rng, 2, 8), len(times)), strict=False):
        values.append(values[-1] + step if values[-1] < 900 else rng.normal(floor, 10))
    return {"v": values}


def relation(rng, times, fault):
    load, others = rng.normal(size=len(times)), rng.integers(0, 4)
    driver = load.copy()
    driver[fault] = -load[fault]
    power = 20 + 2 * driver + rng.normal(0, _between(rng, 0.05, 0.4), len(times))
    return {"load": 10 + load, "power": power} | {k: _metric(rng, times) for k in range(others)}


def fields(rng, times, fault):
    """Of many fields, one jumps or several move together."""
    count = int(_between(rng, 3, 24))
    table, moved = {k: _metric(rng, times) for k in range(count)}, rng.choice([1, count // 2 + 1])
    for k in range(moved):
        table[k][fault[: rng.integers(1, 40)]] += _between(rng, 8, 30) / moved**0.3
    return table


def job(rng, times, fault):
    """It runs every twelfth event, and then stops, or runs at another time too."""
    runs = np.arange(len(times)) % 12 == 0
    runs[fault] = runs[fault] | (np.arange(len(fault)) == 5) if rng.random() < 0.5 else False
    size = _between(rng, 15, 100)
    return {"v": rng.normal(10, 1, len(times)) + runs * rng.normal(size, size / 20, len(times))}


def machine(rng, times, fault):
    """It switches on and off, and then stays on, or switches far more often."""
    stay = rng.integers(4, 12)
    lengths = rng.integers(stay, 2 * stay, len(times))
    is_on = np.repeat(np.arange(len(times)) % 2, lengths)[: len(times)]
    is_on[fault] = 1 if rng.random() < 0.5 else rng.random(len(fault)) < 0.5
    return {"v": rng.normal(np.where(is_on, 900, 4), np.where(is_on, 15, 0.3))}


def status(rng, times, fault):
    """A rare value starts to come often."""
    usual = rng.choice(["ok", "idle", "busy"][: rng.integers(1, 4)], len(times))
    values = np.where(rng.random(len(times)) < _between(rng, 0.002, 0.03), "FAIL", usual)
    values[rng.integers(20)] = values[fault[rng.random(len(fault)) < 0.5]] = "FAIL"
    return {"status": values.astype(object), "v": _metric(rng, times)}


def stranger(rng, times, fault):
    """A new value comes once in a field of few values, maybe beside one with a long tail."""
    values = rng.choice(["ok", "idle", "busy"][: rng.integers(1, 4)], len(times)).astype(object)
    values[fault[:1]] = "FAIL"
    pages = {"page": [f"/{n}" for n in rng.zipf(1.8, len(times))]} if rng.random() < 0.3 else {}
    return {"status": values, "v": _metric(rng, times)} | pages


def gauge(rng, times, fault):
    """A large figure that hardly moves. Now and then it gains a trifle, which is no incident."""
    level = _between(rng, 1e3, 1e10)
    steps = (rng.random(len(times)) < _between(rng, 3e-4, 3e-3)) * _between(rng, 1e-7, 1e-3)
    values = level * (1 + steps.cumsum() + rng.choice([0, 1e-7]) * rng.normal(size=len(times)))
    values[fault] *= 1 + _sign(rng) * _between(rng, 0.05, 0.5)
    return {"v": values.round(), "w": _metric(rng, times)}


MAKERS = (
    spike, spikes, shift, drift, stuck, jumpy, gone, latency, counts, nights, sawtooth, relation,
    fields, job, machine, status, stranger, gauge,
)  # fmt: skip
_SLOW_TO_LEARN = (spikes, nights, sawtooth, job, machine, stranger)
#: These faults are found among records with no time, too.
_UNTIMED = (spike, relation, status, stranger, fields)


def corpus(seed=0, each=60):
    """Return `each` series of every maker. A quarter of them have no fault."""
    rng = np.random.default_rng(seed)
    return [_series(rng, make, number) for make in MAKERS for number in range(each)]


def _series(rng, make, number):
    is_timed = not (make in _UNTIMED and number % 3 == 0)
    pace = 300.0 if make in (job, nights) else rng.choice([15.0, 60.0, 60.0, 300.0, 3600.0])
    age = int(_between(rng, 600 if make in _SLOW_TO_LEARN else 120, 8_000))
    times = _MONDAY + pace * np.arange(age + 140)
    fault, moments = np.arange(age, age + 120 * bool(number % 4)), times * is_timed
    table = pd.DataFrame(make(rng, moments, fault)).rename(columns=str)
    labels = np.arange(len(times)) >= (age if len(fault) else np.inf)
    if make is spikes and len(fault):
        labels = np.isin(np.arange(len(times)), repeats(len(times)))
    if age > 600 and make not in _SLOW_TO_LEARN and rng.random() < 0.3:  # an earlier incident
        first, name = rng.integers(age // 2, age - 260), table.select_dtypes("number").columns[0]
        earlier = slice(first, first + int(_between(rng, 1, 20)))
        table.loc[earlier, name] += _sign(rng) * table[name].std() * _between(rng, 20, 1e4)
        labels[earlier] = True
    for k in range(int(_between(rng, 1, 12)) * (rng.random() < 0.4)):
        table[f"bystander {k}"] = _metric(rng, moments)
    return Series(f"{make.__name__}-{number}", times, table, labels, 50, is_timed)
