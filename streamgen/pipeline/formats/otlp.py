"""OpenTelemetry's OTLP metrics, in protobuf or JSON. Each data point is one event."""

import json
import math
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import DecodeError
from opentelemetry.proto.metrics.v1 import metrics_pb2 as otlp

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_FIELDS, MAX_WRAPPER_BYTES
from streamgen.pipeline.events.json_codec import parse_record
from streamgen.pipeline.events.labels import digest
from streamgen.pipeline.events.unreadable import Unreadable, unless_all_unreadable
from streamgen.pipeline.formats.buckets import Bucket, explicit, exponential
from streamgen.pipeline.formats.series import Events, metric_event
from streamgen.pipeline.formats.totals import Totals

# These describe a resource, and tell none from another. Some are kilobytes long, and an upgrade
# that changed one would start every model afresh.
_DESCRIPTIVE = (
    "telemetry.",
    "os.",
    "host.arch",
    "host.cpu.",
    "host.ip",
    "host.mac",
    "process.command",
    "process.executable.path",
    "process.runtime.",
)


def read_events(data: bytes) -> list[dict[str, Any]]:
    """Return the event of each data point in an export request that has a value.

    Some may be `Unreadable`.
    """
    events, has_metrics = Events(), False
    for resource in _request(data).resource_metrics:
        attributes = _labels(resource.resource.attributes).items()
        shared = {name: text for name, text in attributes if not name.startswith(_DESCRIPTIVE)}
        origin = digest(repr(sorted(shared.items())))
        for scope in resource.scope_metrics:
            source = digest(origin + scope.scope.name)
            for metric in scope.metrics:
                has_metrics = True
                for event in _events(metric, shared, source):
                    events.add(event)
    if not has_metrics:
        raise BadInput("not valid OTLP metrics: it holds no metric")
    return unless_all_unreadable(events)


def _request(data: bytes) -> otlp.MetricsData:
    """Read an export request, which is written as `MetricsData` is."""
    request, text = otlp.MetricsData(), data.removeprefix(BOM_UTF8)
    # Protobuf starts with the byte of a line break, and its second can be a brace.
    if not text.startswith(b"{"):
        with suppress(DecodeError):
            request.ParseFromString(data)
            return request
        request.Clear()
    if not text.lstrip().startswith(b"{"):
        raise BadInput("not valid OTLP metrics: it is damaged, or holds logs or traces")
    document = parse_record(data, MAX_WRAPPER_BYTES)
    try:
        ParseDict(document, request, ignore_unknown_fields=True)
    except (ParseError, TypeError, ValueError, OverflowError) as error:
        # The message repeats this for each level on the way to the fault.
        cause = str(error).rpartition("Failed to parse ")[2].rstrip(".")
        raise BadInput(f"not valid OTLP metrics: {cause:.200}") from None
    return request


def _events(metric: otlp.Metric, shared: dict[str, str], source: str) -> Iterator[dict[str, Any]]:
    if not (name := metric.name):
        fault = "not valid OTLP metrics: a metric has no name, so it may be a log or a span"
        yield Unreadable(BadInput(fault), {"metric": json.dumps(MessageToDict(metric))})
        return
    if (kind := metric.WhichOneof("data")) is None:
        return
    data = getattr(metric, kind)
    is_delta = getattr(data, "aggregation_temporality", 0) == otlp.AGGREGATION_TEMPORALITY_DELTA
    # A cumulative sum that can fall, such as a queue's length, is a level too.
    is_level = kind == "gauge" or (kind == "sum" and not data.is_monotonic and not is_delta)
    for point in data.data_points:
        has_no_number = kind in ("gauge", "sum") and point.WhichOneof("value") is None
        if has_no_number or point.flags & otlp.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK:
            continue
        own, time = _labels(point.attributes), point.time_unix_nano / 10**9 or None
        if is_level:
            yield metric_event(name, shared | own, time, {"value": _number(point)})
            continue
        stream = digest(repr((source, name, sorted(own.items()))))
        try:
            totals = replace(_totals(name, stream, kind, point), is_delta=is_delta)
        except BadInput as error:
            yield Unreadable(error, {"name": name, "point": json.dumps(MessageToDict(point))})
            continue
        # The key's last report settles these. See differencing.py.
        measures = totals.measures() if is_delta else dict.fromkeys(totals.measures())
        if kind == "summary":
            measures |= {f"p{100 * q.quantile:g}": q.value for q in point.quantile_values}
        event = metric_event(name, shared | own, time, measures)
        yield event | {"cumulative": totals.to_text()} if math.isfinite(totals.amount) else event


def _totals(name: str, stream: str, kind: str, point: Any) -> Totals:
    head = name, stream, point.start_time_unix_nano / 10**9, point.time_unix_nano / 10**9
    if kind == "sum":
        return Totals(*head, float(_number(point)), is_counter=True)
    if kind == "summary":
        return Totals(*head, float(point.count), sum=point.sum)
    if len(buckets := _buckets(kind, point)) > MAX_FIELDS:
        raise BadInput(f"a histogram has more than {MAX_FIELDS:,} filled buckets")
    total = point.sum if point.HasField("sum") else None
    return Totals(*head, float(point.count), sum=total, buckets=buckets)


def _buckets(kind: str, point: Any) -> list[Bucket]:
    if kind == "histogram":
        return explicit(point.explicit_bounds, point.bucket_counts)
    below, above = (
        list(exponential(point.scale, side.offset, side.bucket_counts))
        for side in (point.negative, point.positive)
    )
    zero = [(0.0, 0.0, point.zero_count)] if point.zero_count else []
    return [*((-high, -low, count) for low, high, count in reversed(below)), *zero, *above]


def _number(point: otlp.NumberDataPoint) -> float:
    return point.as_int if point.HasField("as_int") else point.as_double


def _labels(attributes: Iterable[Any]) -> dict[str, str]:
    return {pair.key: _text(_plain(pair.value)) for pair in attributes}


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def _plain(value: Any) -> object:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
        case "bytes_value":
            return value.bytes_value.hex()
    return kind and getattr(value, kind)
