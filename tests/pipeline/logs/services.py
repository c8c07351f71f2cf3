"""Simulated services' logs."""

from itertools import islice, product

import numpy as np

from tests.pipeline.streams import START
from tests.seeds import generator


def words(count, skip=0):
    """Words that nothing takes for a value or a state."""
    each = map("".join, product("klmnprst", "aiou", "klmnprst", "aiou", "klmnprst", "aiou"))
    return list(islice(each, skip, skip + count))


def kinds(count, skip=0):
    return [f"{word} handled order {{}} in {{}} ms" for word in words(count, skip)]


def log(minutes, count=40, rate=60, seed=0):
    """Lines of `count` kinds, the n-th of which is n times as rare as the first."""
    rng, shares, own = generator(seed), 1 / np.arange(1, count + 1), kinds(count)
    times = np.sort(rng.uniform(0, 60 * minutes, rate * minutes)).round(3).tolist()
    chosen = rng.choice(count, len(times), p=shares / shares.sum())
    numbers = rng.integers(9_999, size=(len(times), 2)).tolist()
    return [
        {"t": START + time, "message": own[kind].format(*pair)}
        for time, kind, pair in zip(times, chosen, numbers, strict=True)
    ]


def lines(message, minutes):
    return [{"t": START + 60 * at, "message": message} for at in minutes]
