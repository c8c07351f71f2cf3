"""The reader of each format of metrics. Their libraries are extras, and are imported on demand."""

from collections.abc import Callable
from typing import Any, TypeAlias

from streamgen.core.errors import missing_extra

MetricReader: TypeAlias = Callable[[bytes], list[dict[str, Any]]]


def metric_reader(name: str) -> MetricReader:
    """Return the function that gives a record's events in the format `name`, or `BadInput`."""
    try:
        if name == "otlp":
            from streamgen.pipeline.formats.otlp import read_events
        else:
            from streamgen.pipeline.formats.line_protocol import read_events
    except ImportError:
        raise missing_extra(f"the format {name}", name) from None
    return read_events
