"""Plain logs, whose lines start with a time, and logfmt."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeAlias

from streamgen.core.durations import DAY
from streamgen.core.errors import BadInput
from streamgen.core.values import Category
from streamgen.files.read.source import Line, NumberedRecord, Run, Source
from streamgen.pipeline.events.forms import LONGEST_LINE, uncoloured

#: The field that a plain log's time is in, and the names that logfmt and JSON logs give theirs.
TIME, TIME_NAMES = "time", ("time", "timestamp", "ts", "@timestamp", "t")

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_MONTH, _CLOCK = f"({'|'.join(_MONTHS)})", r"(\d\d:\d\d:\d\d(?:[.,]\d+)?)"
_ISO = re.compile(
    rf"(?:<\d+>1 )?\[?(\d{{4}})[-/](\d\d)[-/](\d\d)[T\s]{_CLOCK}"
    r"( ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d)|[+-]\d\d)?(?:[\]:|]\s*|,?\s+|$)(.*)"
)
_SYSLOG = re.compile(
    rf"(?:<\d+>)?\[?(?:[A-Z][a-z]{{2}} )?{_MONTH} +(\d\d?) {_CLOCK}(?: (\d{{4}}))?\]?\s+(.*)"
)
_ACCESS = re.compile(
    rf"(?:\S+ ){{3,8}}\[(\d\d)/{_MONTH}/(\d{{4}}):{_CLOCK} ([+-]\d{{4}})\] "
    r'"((?:[^"\\]|\\.)*)" (\d{3}) (\d+|-)'
)
_PROGRAM = re.compile(r"(\S+) ([\w./()-]+?)(?:\[\d+\])?: (.*)")
_LEVEL = re.compile(r"\b(TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|CRITICAL|FATAL|SEVERE)\b")
_PAIR = re.compile(r'([\w.@/-]+)=("(?:[^"\\]|\\.)*"|[^\s"]*)(?:\s+|$)')
_NEXT_PAIR = re.compile(rf"(?<!\S){_PAIR.pattern}")
_LOGFMT = re.compile(f"(?:{_PAIR.pattern}){{2,}}+")
_NAMED_LOG = re.compile(r"\.log([.-][\d-]+)?(\.gz)?$", re.I)
_HEADER = re.compile(r"[^\W\d][^:=]*")
_LETTERS = re.compile(r"[^\W\d_]{2}")
_LINES_LOOKED_AT, _LEVEL_WITHIN = 200, 48

_Parse: TypeAlias = Callable[[str, float], dict[str, Any] | None]


def is_named_log(name: str) -> bool:
    return bool(_NAMED_LOG.search(name))


def log_format(texts: list[str], name: str) -> tuple[str, _Parse] | None:
    """Return how to read a file that starts with these lines, if it is a log.

    One that is named as a log may start within a stack trace.
    """
    if _has_header(texts):
        return None
    for text in texts[: _LINES_LOOKED_AT if is_named_log(name) else 1]:
        for description, parse in _FORMATS.items():
            # A table with no header has a time and only numbers.
            record = parse(uncoloured(text).rstrip(), 0.0)
            if record and _LETTERS.search(record.get("message", "ok")):
                return description, parse
    return None


def _has_header(texts: list[str]) -> bool:
    """Say whether the first line names the columns of the next ones."""
    if len(texts) < 2 or not _HEADER.fullmatch(texts[0].rstrip()):
        return False
    return has_columns(texts, ",\t|")


def has_columns(texts: list[str], delimiters: str) -> bool:
    """Say whether the first lines all have the same number of one of `delimiters`."""
    counts = ({text.count(mark) for text in texts[:10]} for mark in delimiters)
    return any(len(own) == 1 and 0 not in own for own in counts)


def read_log(parse: _Parse, source: Source, preview: bool = False) -> Iterator[Run]:
    for run in source.in_runs(_records(parse, source, source.lines(preview))):
        numbers, records = zip(*run, strict=True)
        yield numbers, list(records)


def _records(parse: _Parse, source: Source, lines: Iterator[Line]) -> Iterator[NumberedRecord]:
    """A line with no time belongs to the one above it."""
    held: tuple[int, dict[str, Any]] | None = None
    is_live, written = not source.fully_visible, source.status.st_mtime
    for number, text in lines:
        record = None
        if not isinstance(text, BadInput):
            text, now = uncoloured(text).rstrip(), time.time() if is_live else written
            record = parse(text, now) or _of_another_shape(parse, text, now)
        if held and (record or isinstance(text, BadInput)):
            yield held
            held = None
        if isinstance(text, BadInput):
            yield number, text
        elif record:
            held = number, record
        elif held and text:
            name = "msg" if "msg" in held[1] else "message"
            if len(message := held[1].get(name, "")) < LONGEST_LINE:
                held[1][name] = f"{message}\n{text[:LONGEST_LINE]}"
        if held and is_live and source.is_drained:  # it must not wait for the next line
            yield held
            held = None
    if held:
        yield held


def _of_another_shape(parse: _Parse, text: str, written: float) -> dict[str, Any] | None:
    """Read a line that has a time of its own, though it is not written like the file's first.

    A web server may write its errors among its requests, and logfmt may have stray words.
    """
    if parse is not _logfmt:
        return _access(text, written) if parse is _timed else _timed(text, written)
    if not _PAIR.match(text):
        return None
    record = {name: _unquoted(value) for name, value in _NEXT_PAIR.findall(text)}
    return None if record.keys().isdisjoint(TIME_NAMES) else record


def _timed(text: str, written: float) -> dict[str, Any] | None:
    """A log may mix ISO times with syslog's, which are of the last year that fits `written`."""
    if found := _ISO.match(text):
        year, month, day, clock, zone, rest = found.groups()
        zone = (zone or "").lstrip()
        zone = "Z" if zone in ("UTC", "GMT") else f"{zone}:00" if len(zone) == 3 else zone
        return _line(f"{year}-{month}-{day}T{clock.replace(',', '.')}{zone}", rest, False)
    if found := _SYSLOG.match(text):
        name, day, clock, year, rest = found.groups()
        date = f"{_MONTHS.index(name) + 1:02}-{day:0>2}"
        latest = datetime.fromtimestamp(written + 2.0 * DAY, UTC)
        year = year or latest.year - (date > f"{latest:%m-%d}")
        return _line(f"{year}-{date}T{clock.replace(',', '.')}", rest, True)
    return None


def _line(stamp: str, rest: str, is_syslog: bool) -> dict[str, Any]:
    """After an ISO time, only a process's number shows that a host and a program come first."""
    record, sender = {TIME: stamp, "message": rest}, _PROGRAM.match(rest)
    if sender and (is_syslog or rest[sender.end(2)] == "[") and not _LEVEL.match(sender[1]):
        record |= {"host": sender[1], "program": sender[2], "message": sender[3]}
    if level := _LEVEL.search(record["message"], 0, _LEVEL_WITHIN):
        record["level"] = level[1]
    return record


def _access(text: str, written: float) -> dict[str, Any] | None:
    if not (found := _ACCESS.match(text)):
        return None
    day, month, year, clock, zone, request, status, size = found.groups()
    return {
        TIME: f"{year}-{_MONTHS.index(month) + 1:02}-{day}T{clock}{zone}",
        "status": Category(status),
        "bytes": int(size[:18]) if size != "-" else 0,
        "message": f"{request.rpartition(' HTTP/')[0] or request} {status}",
    }


def _logfmt(text: str, written: float) -> dict[str, Any] | None:
    if not _LOGFMT.fullmatch(text):
        return None
    return {name: _unquoted(value) for name, value in _PAIR.findall(text)}


def _unquoted(value: str) -> str:
    if value.startswith('"') and "\\" in value:
        with suppress(ValueError):
            return str(json.loads(value, strict=False))
    return value[1:-1] if value.startswith('"') else value


_FORMATS: dict[str, _Parse] = {"a log": _timed, "an access log": _access, "logfmt": _logfmt}
