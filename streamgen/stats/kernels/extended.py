"""Double-double arithmetic (Dekker, 1971): about 32 digits, from pairs of float64.

A complex128 is only the container: `.real` is the value rounded to float64, and `.imag` what the
rounding left out. Negation is exact as it is; everything else goes through these kernels.
"""

import math

from streamgen.core.kernels import kernel

_SPLITTER = 2.0**27 + 1.0


@kernel
def plus(a: complex, b: complex) -> complex:
    """Return a + b."""
    high = a.real + b.real
    part = high - a.real
    return _pair(high, (a.real - (high - part)) + (b.real - part) + (a.imag + b.imag))


@kernel
def times(a: complex, b: complex) -> complex:
    """Return a b."""
    a1, a2 = _halves(a.real)
    b1, b2 = _halves(b.real)
    high = a.real * b.real
    error = ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2
    return _pair(high, error + (a.real * b.imag + a.imag * b.real))


@kernel
def over(a: complex, b: complex) -> complex:
    """Return a / b."""
    guess = a.real / b.real
    return _pair(guess, plus(a, -times(complex(guess), b)).real / b.real)


@kernel
def root(a: complex) -> complex:
    """Return the square root of a > 0."""
    guess = complex(math.sqrt(a.real))
    return _pair(guess.real, plus(a, -times(guess, guess)).real / (2.0 * guess.real))


@kernel
def _pair(high: float, low: float) -> complex:
    value = high + low
    return complex(value, low - (value - high))


@kernel
def _halves(value: float) -> tuple[float, float]:
    """Split into two numbers of 26 bits, whose products are exact."""
    scaled = _SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high
