"""Incidents and problems on a terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from rich.cells import cell_len, set_cell_size

from streamgen.core.times import format_time
from streamgen.core.wording import duration
from streamgen.pipeline.incidents.ledger import Incident, event_time, is_open, severity

_WIDEST_COLUMN, _KEYS_NAMED = 40, 3


def print_incidents(incidents: list[Incident], as_json: bool) -> None:
    headings = ("ID", "STATUS", "SEVERITY", "START (UTC)", "LASTED", "KEY", "MESSAGE")
    rows = (
        (own["id"], "open" if is_open(own) else own["status"], *_cells(own, own.get("key")))
        for own in incidents
    )
    _print(incidents, as_json, headings, rows, "no incidents")


def print_problems(problems: list[dict[str, Any]], as_json: bool) -> None:
    first = "only_in" if problems and "only_in" in problems[0] else "id"
    headings = (first.upper().replace("_", " "), "SEVERITY", "START (UTC)", "LASTED", "KEYS")
    rows = ((own[first], *_cells(own, _named(own["keys"]))) for own in problems)
    _print(problems, as_json, (*headings, "MESSAGE"), rows, "no problems")


def shown(seconds: float) -> str:
    return format_time(seconds)[:19].replace("T", " ")


def _named(keys: list[str | None]) -> str:
    more = f" and {len(keys) - _KEYS_NAMED:,} more" if len(keys) > _KEYS_NAMED else ""
    return ", ".join(filter(None, keys[:_KEYS_NAMED])) + more


def _cells(record: dict[str, Any], subject: object) -> tuple[object, ...]:
    start, end = event_time(record, "start"), event_time(record, "end")
    lasted = None if start is None or end is None else duration(max(end - start, 0))
    begun = None if start is None else shown(start)
    return severity(record), begun, lasted, subject, record.get("message")


def _print(
    records: list[dict[str, Any]],
    as_json: bool,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    if_none: str,
) -> None:
    """Nothing is wrapped or cut, so that each line can be searched, and its id and key copied."""
    if as_json:
        sys.stdout.buffer.writelines(orjson.dumps(record) + b"\n" for record in records)
        return
    if not records:
        print(if_none, file=sys.stderr)
        return
    table = [[_plain(cell) for cell in row] for row in (headings, *rows)]
    widths = [min(max(map(cell_len, cells)), _WIDEST_COLUMN) for cells in zip(*table, strict=True)]
    for row in table:
        cells = zip(row, widths, strict=True)
        print("  ".join(set_cell_size(c, max(width, cell_len(c))) for c, width in cells).rstrip())


def _plain(cell: object) -> str:
    """Keys and categories come from events, and must not drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell or "-"))
