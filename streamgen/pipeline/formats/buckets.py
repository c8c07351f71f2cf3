"""A histogram as its filled buckets, in rising order, whichever way their bounds were given."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

from streamgen.core.errors import BadInput

# The lower bound, the upper bound and the count.
Bucket: TypeAlias = tuple[float, float, int]

_LARGEST_EXPONENT = 1_023


def explicit(bounds: Sequence[float], counts: Sequence[int]) -> list[Bucket]:
    """Return the buckets around `bounds`. The first starts at 0 if it can, as in Prometheus."""
    if counts and len(counts) != len(bounds) + 1:
        raise BadInput(f"a histogram has {len(bounds)} bounds for {len(counts)} buckets")
    if not counts or not bounds:
        return []
    if not all(low <= high for low, high in pairwise([-math.inf, *bounds])):
        raise BadInput("a histogram's bounds do not rise")
    edges = pairwise([min(bounds[0], 0.0), *bounds, math.inf])
    return [(low, high, count) for (low, high), count in zip(edges, counts, strict=True) if count]


def exponential(scale: int, offset: int, counts: Sequence[int]) -> Iterator[Bucket]:
    """Yield the buckets above zero. The one with index i starts at 2 ** (i / 2 ** scale)."""
    if abs(scale) > 64:
        raise BadInput(f"an exponential histogram has the scale {scale}")

    def edge(index: int) -> float:
        return math.pow(2.0, min(math.ldexp(index, -scale), _LARGEST_EXPONENT))

    return ((edge(i), edge(i + 1), count) for i, count in enumerate(counts, offset) if count)


def quantile(buckets: Sequence[Bucket], share: float) -> float | None:
    """Interpolate within a bucket. One with no upper bound gives its lower.

    >>> quantile([(0, 10, 90), (10, 20, 10)], 0.95)
    15.0
    """
    rank = share * sum(count for _, _, count in buckets)
    for low, high, count in buckets:
        if rank <= count:
            return low if math.isinf(high) else low + (high - low) * rank / count
        rank -= count
    return None


def subtract(later: Sequence[Bucket], earlier: Sequence[Bucket]) -> list[Bucket]:
    """Return what was added since `earlier`, or nothing if its buckets do not fit in the later.

    An exponential histogram merges its buckets as its range grows, so several may fit in one.
    """
    highs, counts = [high for _, high, _ in later], [count for _, _, count in later]
    for low, high, count in earlier:
        index = bisect_left(highs, high)
        if index == len(later) or later[index][0] > low or counts[index] < count:
            return []
        counts[index] -= count
    return [(low, high, n) for (low, high, _), n in zip(later, counts, strict=True) if n]
