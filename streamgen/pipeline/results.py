"""A result as the dict that every transport writes. docs/results.md defines each field."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import orjson
from pydantic_core import to_json

from streamgen.anomaly import Result
from streamgen.core.times import format_time
from streamgen.pipeline.events.decoding import Event


def result_record(
    event: Event, source: dict[str, Any], result: Result, further: dict[str, Any], muted: bool
) -> dict[str, Any]:
    reasons = result.explanation
    record = {
        "key": event.key,
        "time": None if event.time is None else format_time(event.time),
        "log_likelihood": result.log_likelihood,
        "p_value": result.p_value,
        "score": result.score,
        "anomalous": result.anomalous,
        "alert": result.alert,
        "warming_up": result.warming_up,
        "explanation": [asdict(reason) for reason in reasons] if reasons else [],
        "source": source,
        "threshold": result.threshold,
        "incident": None,
        "muted": muted,
        **further,
    }
    if event.entity is not None:
        record["entity"] = event.entity
    if event.included is not None:
        record["input"] = event.included
    return record


def encode_result(result: Mapping[str, Any]) -> bytes:
    """Return a result as one line of strict JSON, with no line break."""
    try:
        # Copied, as orjson's own bytes keep a 4 kB buffer, and a transaction holds thousands.
        return memoryview(orjson.dumps(result)).tobytes()
    except TypeError:  # an included field that orjson will not write, such as a huge integer
        return to_json(result, inf_nan_mode="null", bytes_mode="base64", fallback=str)
