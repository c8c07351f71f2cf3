"""Units written after numbers, as dashboards export them: `460 ms` and `4.2 s` in one column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from streamgen.files.read.table.numbers import readings

_WITH_UNIT = re.compile(r"(.{0,30}\d)(\s?)([^\d\s.,]{1,8}[²³]?)")
_MANY_VALUES = 20
_POWERS = {"n": -9, "\u03bc": -6, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15}
_SI = ("W", "Wh", "V", "A", "VA", "J", "Hz", "Pa", "bar", "g", "m", "L", "l", "N", "\u03a9")
_DATA = ("B", "B/s", "b", "b/s", "bit", "bit/s", "bps", "p/s")
_SECONDS = {
    "ns": Fraction(1, 10**9),
    **dict.fromkeys(("\u03bcs", "us"), Fraction(1, 10**6)),
    "ms": Fraction(1, 10**3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), Fraction(1)),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), Fraction(60)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), Fraction(3_600)),
    **dict.fromkeys(("d", "day", "days"), Fraction(86_400)),
    **dict.fromkeys(("week", "weeks"), Fraction(604_800)),
}
#: Each unit's base, and its size in that.
_SCALES: dict[str, tuple[str, Fraction]] = {
    **{p + base: (base, Fraction(10) ** n) for base in _SI for p, n in _POWERS.items()},
    **{p + base: (base, Fraction(10) ** n) for base in _DATA for p, n in _POWERS.items() if n >= 0},
    **{f"K{base}": (base, Fraction(1000)) for base in _DATA},
    **{f"{p}i{b}": (b, Fraction(1024) ** n) for b in _DATA for n, p in enumerate("KMGTP", 1)},
    **{unit: ("s", size) for unit, size in _SECONDS.items()},
    **{unit: (unit, Fraction(1)) for unit in ("°C", "°F", "rpm", "psi", "ppm", "dB", "dBm", "lb")},
    "hPa": ("Pa", Fraction(100)),
    "cm": ("m", Fraction(1, 100)),
    # Grafana's short form of a plain count.
    **{word: ("", Fraction(1000) ** n) for n, word in enumerate(("", "K", "Mil", "Bil", "Tri"))},
}


def split_unit(cell: str) -> tuple[str, str]:
    """Return a cell's number and its unit, which may be empty.

    >>> split_unit("4.20 s"), split_unit("12"), split_unit("pump 7b")
    (('4.20', 's'), ('12', ''), ('pump 7b', ''))
    """
    cell = cell.strip()
    match = _WITH_UNIT.fullmatch(cell)
    if match and not readings(cell) and readings(match[1]):
        return match[1], unicodedata.normalize("NFKC", match[3])
    return cell, ""


class Units:
    """A column's units. A number is converted to the commonest unit of its own dimension.

    `by_base` is empty if the column has no units: 4G and 5G, or 1st and 2nd, are categories.
    `learned` are the units that stored models know this column in, which go before the commonest.
    """

    def __init__(self, cells: Sequence[str], learned: Sequence[str] = ()) -> None:
        spelled: dict[str, list[str]] = {}
        for cell, count in Counter(cells).items():
            digits, unit = split_unit(cell)
            if readings(digits):
                spelled.setdefault(unit, []).extend([cell] * count)
        self.by_base: dict[str, str] = {}
        self.converted: set[str] = set()
        for unit, own in sorted(spelled.items(), key=lambda item: -len(item[1])):
            if unit and _is_unit(unit, set(own), is_alone=len(own) > 0.9 * len(cells)):
                base = _scale(unit)[0]
                self.by_base.setdefault(base, unit if base else "")
        if list(spelled) == ["K"] and "" not in learned:
            self.by_base = {"": "K"}  # kelvins, or thousands throughout
        self.by_base |= {
            base: unit for unit in learned if (base := _scale(unit)[0]) in self.by_base
        }
        numbers = sum(len(own) for unit, own in spelled.items() if self._ratio(unit) is not None)
        if 2 * numbers < len(cells):
            self.by_base = {}

    def factor(self, unit: str) -> Fraction | None:
        """Return what converts a number in `unit`, or None if the column has no such dimension."""
        if (ratio := self._ratio(unit)) is not None and ratio != 1:
            self.converted.add(unit)
        return ratio

    def _ratio(self, unit: str) -> Fraction | None:
        is_minutes = unit == "m" and "s" in self.by_base and "m" not in self.by_base
        base, size = _scale("min" if is_minutes else unit)
        if base in self.by_base:
            return size / _scale(self.by_base[base])[1]
        return size if not unit or not (base or self.by_base) else None

    def remarks(self) -> list[str]:
        main = " and ".join(filter(None, self.by_base.values()))
        others = ", ".join(sorted(filter(None, self.converted)))
        return [*([f"in {main}"] if main else []), *([f"{others} converted"] if others else [])]


def is_known(unit: str) -> bool:
    return unit in _SCALES


def _scale(unit: str) -> tuple[str, Fraction]:
    return _SCALES.get(unit) or (unit, Fraction(1))


def _is_unit(unit: str, cells: set[str], is_alone: bool) -> bool:
    """A word that is no known unit must be the column's only one, after what looks measured."""
    looks_measured = any(mark in cell for cell in cells for mark in " \xa0.,")
    if unit in _SCALES and (len(unit) > 1 or unit == "s" or looks_measured):
        return True
    return is_alone and (looks_measured or len(cells) >= _MANY_VALUES or unit in _SCALES)
