"""A result as the dict that every transport writes. docs/results.md defines each field."""

from typing import Any, TypeAlias

import orjson
from pydantic_core import to_json

from streamgen.anomaly.findings import NONE, SEVERITIES, Evidence

#: What a model says of an event: its evidence, and any further fields of the result.
Judged: TypeAlias = tuple[Evidence, dict[str, Any]]


def result_record(
    key: str | None,
    time: str | None,
    source: dict[str, Any],
    evidence: Evidence,
    further: dict[str, Any],
    muted: bool = False,
    alert: bool = False,
    incident: str | None = None,
    severity: int = NONE,
) -> dict[str, Any]:
    return {
        "key": key,
        "time": time,
        "log_likelihood": evidence.log_likelihood,
        "p_value": evidence.p_value,
        "score": evidence.score,
        "anomalous": evidence.anomalous,
        "alert": alert,
        "warming_up": evidence.warming_up,
        "explanation": [*evidence.reasons],
        "source": source,
        "threshold": evidence.threshold,
        "incident": incident,
        "muted": muted,
        "importance": evidence.importance,
        "severity": SEVERITIES[severity],
        **further,
    }


def encode_result(result: object) -> bytes:
    """Return a result as one line of strict JSON, with no line break."""
    try:
        # Copied, as orjson's own bytes keep a 4 kB buffer, and a transaction holds thousands.
        return memoryview(orjson.dumps(result)).tobytes()
    except TypeError:  # an included field that orjson will not write, such as a huge integer
        return to_json(result, inf_nan_mode="null", bytes_mode="base64", fallback=str)
