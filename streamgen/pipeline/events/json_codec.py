"""A record as JSON: reading it, and writing it back."""

from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any

from pydantic_core import from_json, to_json

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.core.values import flatten
from streamgen.pipeline.events.spelling import as_text


def parse_record(data: bytes, limit: int = MAX_EVENT_BYTES) -> dict[str, Any]:
    """Read one JSON object. Bare NaN and Infinity are accepted, as Python producers write them."""
    if len(data) > limit:
        raise BadInput(f"the event has {len(data):,} bytes; the limit is {limit:,}")
    try:
        record = from_json(data.removeprefix(BOM_UTF8))
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}") from None
    if not isinstance(record, dict):
        raise BadInput("an event must be a JSON object")
    return record


def parse_records(texts: Sequence[Any]) -> list[dict[str, Any]] | None:
    """`parse_record`, for texts within the limit. If any is no JSON object, return None."""
    try:
        records = list(map(from_json, texts))
    except (ValueError, TypeError):
        return None
    return records if set(map(type, records)) == {dict} else None


def encode_record(record: Mapping[str, Any]) -> bytes:
    """Return JSON that decodes to the same event, for a record of any format."""
    try:
        flat = flatten(record)
    except BadInput:
        flat = {}
    exact = {
        name: as_text(value)
        for name, value in flat.items()
        if isinstance(value, Decimal | bytes | timedelta)
    }
    return to_json(flat | exact if exact else record, bytes_mode="base64", fallback=str)
