"""Times as people and spreadsheets write them, respelled as the ISO 8601 that pipelines take."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo

from dateutil import parser

from streamgen.core.errors import BadInput, ConfigError
from streamgen.files.numbers import is_missing, readings
from streamgen.files.options import ReadOptions

_NUMERIC_DATE = re.compile(r"(\d{1,4})([/.-]) ?(\d{1,2})\2 ?(\d{1,4})(?![\d.])[,T_ ]*(.*)")
# Left as they are, 10.30 would be read as a fraction, and 10-30 as an offset from UTC.
_ODD_CLOCK = re.compile(r"^\d\d?([.-])\d\d(\1\d\d)?(?!\d)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED_DATE = re.compile(
    rf"(\w+,? )?(\d+\w*[ ./-]+{_MONTH}|{_MONTH}\.? +\d+\w*)[ ,./-]+\d|{_MONTH}[ -]\d{{4}}$", re.I
)
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(([01]\d|2[0-3])([0-5]\d){0,2})?")
# A counter passes through these too, so every cell of the sample must fit.
_PERIODS = {
    "%Y": re.compile(r"(1[5-9]|20)\d\d"),
    "%Y%m": re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])"),
}
_SERIAL_ZERO = datetime(1899, 12, 30)
_SERIAL_DAYS = (32_874, 54_789)  # 1990 to 2050
_LONGEST = 80


def looks_like_time(cell: str) -> bool:
    cell = cell.strip()
    return len(cell) <= _LONGEST and bool(_NUMERIC_DATE.fullmatch(cell) or _NAMED_DATE.match(cell))


class TimeColumn:
    """The time field. `ahead` gives all of its values that can be previewed."""

    def __init__(
        self, name: str, options: ReadOptions, zone: tzinfo, ahead: Callable[[], Iterable[object]]
    ) -> None:
        self._name, self._zone, self._ahead = name, zone, ahead
        self._format = options.time_format
        self._orders: set[str] = {options.date_order} if options.date_order else set()
        self._reordered = False

    def judge_numbers(self, sample: Sequence[str], from_spreadsheet: bool) -> None:
        """Look out for numbers that are dates, and not an epoch."""
        cells = [cell.strip() for cell in sample if not is_missing(cell)]
        if self._format or not cells:
            return
        compact = list(filter(_COMPACT_DATE.fullmatch, cells))
        periods = [form for form, period in _PERIODS.items() if all(map(period.fullmatch, cells))]
        if len(compact) > 0.9 * len(cells):
            self._format = _COMPACT.get(len(compact[0]))
        elif periods:
            self._format = periods[0]
        elif from_spreadsheet and all(
            _SERIAL_DAYS[0] <= _number(cell) <= _SERIAL_DAYS[1] for cell in cells
        ):
            raise ConfigError(
                f"{self._name}: {cells[0]!r} may be a spreadsheet's count of days or a count of "
                "seconds; pass --time-format serial or --time-format epoch"
            )

    def read(self, value: object) -> object:
        """Return `value` as ISO 8601 or an epoch, or None if it is missing."""
        if self._format in (None, "epoch"):
            if not isinstance(value, str):
                return value
            try:
                if value[4:5] == "-" and value[13:14] in ":" and datetime.fromisoformat(value):
                    return value
            except ValueError:
                pass
        text = " ".join(str(value).split())
        if value is None or is_missing(text):
            return None
        try:
            return self._respell(text[: _LONGEST + 1])
        except ConfigError:
            raise
        except (ValueError, OverflowError, ArithmeticError) as error:
            cause = error if isinstance(error, BadInput) else "--time-format takes its pattern"
            raise BadInput(f"{self._name}: cannot read {text[:60]!r} as a time; {cause}") from None

    def remarks(self) -> list[str]:
        if self._reordered and len(self._orders) == 1:
            return [{"d": "day", "m": "month", "y": "year"}[min(self._orders)[0]] + " first"]
        return [f"as {self._format}"] if self._format else []

    def _respell(self, text: str) -> str | float:
        if self._format == "serial":
            # A day's fraction is stored to a few digits, so that 01:00 reads as 00:59:59.99997.
            return (_SERIAL_ZERO + timedelta(seconds=round(_number(text) * 86_400))).isoformat()
        if self._format not in (None, "epoch"):
            return datetime.strptime(text, str(self._format)).isoformat()
        if match := _NUMERIC_DATE.fullmatch(text):
            clock = _ODD_CLOCK.sub(lambda odd: odd[0].replace(odd[1], ":"), match[5])
            text = f"{self._date(match)} {clock}".strip()
        elif readings(text):
            return _number(text)
        elif not looks_like_time(text) and not text[:4].isdecimal():
            raise ValueError
        with suppress(ValueError):
            return datetime.fromisoformat(text.upper()).isoformat()
        return _parse_words(text, self._zone).isoformat()

    def _date(self, match: re.Match[str]) -> date:
        dates = _dates(match)
        if len(match[1]) > 2 and dates:
            return dates["ymd"]
        self._reordered = True
        self._orders = self._orders or self._survey()
        fitting = {order: day for order, day in dates.items() if order in self._orders}
        if not fitting:
            raise BadInput("it is no date in the order of the others, or of --date-order")
        if len(set(fitting.values())) > 1:
            flags = " or ".join(f"--date-order {order}" for order in sorted(fitting))
            raise ConfigError(f"{self._name}: {match[0]!r} may be day or month first; pass {flags}")
        self._orders = set(fitting)
        return fitting.popitem()[1]

    def _survey(self) -> set[str]:
        """Return the orders that fit every date ahead."""
        orders, firsts, lasts, dotted = {"dmy", "mdy", "ymd"}, set(), set(), False
        for value in self._ahead():
            match = _NUMERIC_DATE.fullmatch(str(value).strip())
            if match and len(match[1]) <= 2 and (fitting := orders & _dates(match).keys()):
                orders, dotted = fitting, match[2] == "."
                firsts.add(match[1])
                lasts.add(match[4])
                if len(orders) == 1:
                    return orders
        if len(lasts) <= len(firsts):  # years change more slowly than days
            orders.discard("ymd")
        # No country writes the month first with dots.
        return orders - {"mdy"} if dotted else orders


def _dates(match: re.Match[str]) -> dict[str, date]:
    """Return the date that three numbers make in each order that is possible."""
    dates = {}
    for order in ("dmy", "mdy", "ymd"):
        part = dict(zip(order, match.group(1, 3, 4), strict=True))
        year = int(part["y"])
        if len(part["y"]) == 2:
            year += 2000 if year < 69 else 1900
        if len(part["y"]) in (2, 4) and len(part["d"]) <= 2 and len(part["m"]) <= 2:
            with suppress(ValueError):
                dates[order] = date(year, int(part["m"]), int(part["d"]))
    return dates


def _number(text: str) -> float:
    """Read a count of days or seconds, which has no thousands separator if it might not."""
    return min(readings(text).values(), default=float("nan"))


def _parse_words(text: str, zone: tzinfo) -> datetime:
    """Read month names, AM and PM, and names of zones."""
    # dateutil turns the sign of GMT+1 around, and stumbles on the colon in web servers' logs.
    text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)| \(.*\)$", "", text)
    text = re.sub(r"(/\d{4}):", r"\1 ", text)
    text = re.sub(r"(?<=[-+]\d{4}) [A-Z]+$", "", text)  # Go adds the zone's name to its offset
    abbreviations: list[str] = []

    def offset_of(name: str | None, seconds: int | None) -> tzinfo | None:
        if seconds is None and name:
            abbreviations.append(name)
        return None if seconds is None else timezone(timedelta(seconds=seconds))

    moment = parser.parse(text, default=datetime(4, 1, 1), tzinfos=offset_of)
    if moment.year == 4 or len(text) > _LONGEST:  # no year was given
        raise ValueError
    if not abbreviations:
        return moment
    for fold in (0, 1):
        if (local := moment.replace(tzinfo=zone, fold=fold)).tzname() == abbreviations[0]:
            return local
    raise BadInput(f"name the zone that {abbreviations[0]} stands for with --timezone")
