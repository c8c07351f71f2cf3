"""From a Kafka record's bytes to its events and its entity, in the format that is set."""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_EVENT_BYTES, MAX_WRAPPER_BYTES
from streamgen.core.values import flatten
from streamgen.kafka.records.framed import FramedReader, is_framed
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.decimals import ENVELOPE_FIELDS, with_decimals
from streamgen.pipeline.events.json_codec import parse_record, parse_records
from streamgen.pipeline.events.spelling import as_text, key_of
from streamgen.pipeline.events.unreadable import unless_all_unreadable
from streamgen.pipeline.events.unwrapping import Unwrapper
from streamgen.pipeline.formats.guessing import FRAMED, guess_format
from streamgen.pipeline.formats.readers import metric_reader

# Each also takes the record's origin, as `TopicNames.origin_of` gives it.
Parser: TypeAlias = Callable[[bytes, int], dict[str, Any]]
KeyReader: TypeAlias = Callable[[bytes | None, int], str | None]

# Where the parser of a format of metrics leaves a record's events for the splitter.
_EVENTS = "events"
_OTLP = "resourceMetrics"
_NOT_PLAIN = ENVELOPE_FIELDS | {_OTLP}

_framed_reader = functools.cache(FramedReader)


def key_text(key: bytes | None, origin: int = 0) -> str | None:
    """Return a record's key as an entity. Bytes that are not UTF-8 are spelled as `\\xff`."""
    return as_text(key.decode(errors="backslashreplace")) if key else None


def key_bytes(text: str) -> bytes:
    """Undo `key_text`."""
    return re.sub(rb"\\x([89a-f][0-9a-f])", lambda byte: bytes([int(byte[1], 16)]), text.encode())


def parser(config: PipelineConfig) -> Parser:
    """Return the function that reads an input record's value, or raises `BadInput`."""
    parse = _json_parser(config) if config.events.format == "json" else _metric_parser(config)
    limit = MAX_WRAPPER_BYTES if config.events.is_split else MAX_EVENT_BYTES

    def parse_or_advise(value: bytes, origin: int) -> dict[str, Any]:
        if len(value) > limit:
            raise BadInput(f"the record has {len(value):,} bytes; the limit is {limit:,}")
        try:
            return parse(value, origin)
        except BadInput as error:
            raise BadInput(_advice(value, config) or str(error)) from None

    return parse_or_advise


def parse_plain(values: Sequence[Any]) -> list[dict[str, Any]] | None:
    """Read JSON values at once, as `parser` would. Return None if any needs more than that."""
    if None in values or max(map(len, values), default=0) > MAX_EVENT_BYTES:
        return None
    records = parse_records(values)
    return records if records and _NOT_PLAIN.isdisjoint(set().union(*records)) else None


def forwarded_parser(config: PipelineConfig) -> Parser:
    """`parser`, for the repartition topic. An event that was split from its record is JSON."""
    return (lambda value, _: parse_record(value)) if config.events.is_split else parser(config)


def key_reader(config: PipelineConfig) -> KeyReader:
    """Return the function that reads a record's key as an entity."""
    return (
        key_text if kafka_settings(config).schema_registry is None else _framed_key_reader(config)
    )


def splitter(config: PipelineConfig) -> Callable[[dict[str, Any]], list[dict[str, Any]]]:
    """Return the function that gives the events in a record, or raises `BadInput`."""
    if config.events.format != "json":
        return operator.itemgetter(_EVENTS)
    if config.events.unwrap is None:
        return lambda record: [record]
    unwrap = Unwrapper(config)
    # A record is judged alone, so that a replay finds the same faults.
    return lambda record: unless_all_unreadable(unwrap(record, {}))


def _metric_parser(config: PipelineConfig) -> Parser:
    read = metric_reader(config.events.format)
    return lambda value, _: {_EVENTS: read(value)}


def _json_parser(config: PipelineConfig) -> Parser:
    registry, is_whole = kafka_settings(config).schema_registry, config.events.unwrap is None
    framed = None if registry is None else _framed_readers(config, "value")

    def parse(value: bytes, origin: int) -> dict[str, Any]:
        if framed and is_framed(value):
            record = framed(origin).read(value)
        else:
            record = parse_record(value, MAX_WRAPPER_BYTES)
        if not isinstance(record, dict):
            raise BadInput("an event must be an Avro record, a message or a JSON object")
        # Flattened, its metrics would be told apart by their positions.
        if is_whole and _OTLP in record:
            raise BadInput("this looks like OTLP metrics: set events.format to otlp")
        return with_decimals(record)

    return parse


def _advice(value: bytes, config: PipelineConfig) -> str | None:
    """Name the format that a record seems to be in, unless it is the one that failed."""
    guess, present = guess_format(value), config.events.format
    if guess is None or guess.format == present:
        return None
    if guess is FRAMED:
        steps = [] if kafka_settings(config).schema_registry else ["kafka.schema_registry.url"]
        steps += [] if present == "json" else ["events.format to json"]
        if not steps:
            return None
    elif guess.format is None:
        return f"this looks like {guess.description}, which no events.format reads"
    else:
        steps = [f"events.format to {guess.format}"]
    return f"this looks like {guess.description}: set {', and '.join(steps)}"


def _framed_readers(config: PipelineConfig, part: str) -> Callable[[int], FramedReader]:
    """Return the function that gives the reader of an origin's keys, or of its values."""
    registry, partition_at = (
        kafka_settings(config).schema_registry,
        topic_names(config).partition_at,
    )
    return functools.cache(
        lambda origin: _framed_reader(registry, f"{partition_at(origin).topic}-{part}")
    )


def _framed_key_reader(config: PipelineConfig) -> KeyReader:
    framed = _framed_readers(config, "key")

    @functools.lru_cache(maxsize=1 << 16)
    def entity(key: bytes | None, origin: int) -> str | None:
        if key and is_framed(key):
            with suppress(BadInput):  # a binary integer starts with a zero too
                fields = flatten({"key": framed(origin).read_whole(key)})
                return key_of(fields, tuple(fields))
        return key_text(key)

    return entity
