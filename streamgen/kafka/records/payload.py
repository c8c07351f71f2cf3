"""From a Kafka record's bytes to a dict and an entity: JSON, or Avro through a schema registry."""

import functools
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from streamgen.core.errors import BadInput, StreamgenError, missing_extra
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.core.values import flatten
from streamgen.kafka.clients.interface import PATIENCE, Interrupted, Refused
from streamgen.kafka.topics.names import kafka_settings
from streamgen.pipeline.config.kafka import RegistrySettings
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.decoding import parse_record
from streamgen.pipeline.events.spelling import as_text, key_of
from streamgen.pipeline.events.unwrapping import Unwrapper

Parser: TypeAlias = Callable[[bytes], dict[str, Any]]
KeyReader: TypeAlias = Callable[[bytes | None], str | None]

# Confluent's framing: a zero byte, and a schema's id.
_FRAME_BYTES = 5
_NO_SUCH_SCHEMA = 40403
# A schema that is missing may yet be imported.
_ASK_AGAIN_SECONDS, _MOST_MISSING = 300.0, 10_000


def key_text(key: bytes | None) -> str | None:
    """Return a record's key as an entity. Bytes that are not UTF-8 are spelled as `\\xff`."""
    return as_text(key.decode(errors="backslashreplace")) if key else None


def key_bytes(text: str) -> bytes:
    """Undo `key_text`."""
    return re.sub(rb"\\x([89a-f][0-9a-f])", lambda byte: bytes([int(byte[1], 16)]), text.encode())


def parser(config: PipelineConfig) -> Parser:
    """Return the function that reads a record's value, and raises `BadInput` if it cannot."""
    registry = kafka_settings(config).schema_registry
    return parse_record if registry is None else _avro(registry).record


def key_reader(registry: RegistrySettings | None) -> KeyReader:
    """Return the function that reads a record's key as an entity."""
    return key_text if registry is None else _avro(registry).entity


def splitter(config: PipelineConfig) -> Callable[[dict[str, Any]], list[dict[str, Any]]]:
    """Return the function that gives the events in a record, or raises `BadInput`."""
    if config.events.unwrap is None:
        return lambda record: [record]
    unwrap = Unwrapper(config)

    def split(record: dict[str, Any]) -> list[dict[str, Any]]:
        events = []
        for event in unwrap(record):
            if isinstance(event, BadInput):
                raise event
            events.append(event)
        return events

    return split


class _Avro:
    """Reads what is in Confluent's framing as Avro, and anything else as it would be without."""

    def __init__(self, registry: RegistrySettings) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
            from confluent_kafka.schema_registry.avro import AvroDeserializer
        except ImportError:
            raise missing_extra("kafka.schema_registry", "avro") from None
        options: dict[str, Any] = {"url": registry.url, "timeout": PATIENCE, "max.retries": 1}
        if registry.username is not None:
            password = registry.password.get_secret_value() if registry.password else ""
            options["basic.auth.user.info"] = f"{registry.username}:{password}"
        self._url = registry.url
        self._client = SchemaRegistryClient(options)
        self._deserialize = AvroDeserializer(self._client)
        self._kinds: dict[int, str] = {}
        self._missing: dict[int, float] = {}
        self.entity = functools.lru_cache(maxsize=1 << 16)(self._entity)

    def record(self, value: bytes) -> dict[str, Any]:
        if not value.startswith(b"\0") or len(value) > MAX_EVENT_BYTES:
            return parse_record(value)
        if not isinstance(record := self._read(value), dict):
            raise BadInput("an event must be an Avro record")
        return record

    def _entity(self, key: bytes | None) -> str | None:
        # A binary integer starts with a zero too. If it reads as Avro, bytes are left over.
        if key and key.startswith(b"\0") and not self._is_avro(key[:-1]):
            with suppress(BadInput):
                fields = flatten({"key": self._read(key)})
                return key_of(fields, tuple(fields))
        return key_text(key)

    def _is_avro(self, data: bytes) -> bool:
        try:
            self._read(data)
        except BadInput:
            return False
        return True

    def _read(self, data: bytes) -> object:
        if len(data) <= _FRAME_BYTES:
            raise BadInput("not valid Avro: it is too short")
        schema = int.from_bytes(data[1:_FRAME_BYTES])
        if schema not in self._kinds:
            self._look_up(schema)
        if self._kinds[schema] != "AVRO":
            raise BadInput(f"schema {schema} is {self._kinds[schema]:.20}, and only Avro is read")
        try:
            return self._deserialize(data)
        except MemoryError:
            raise
        except Exception as error:
            # The schemas that this one refers to are fetched here. The registry's client lets
            # through the errors of httpx, or of httpx2 in later releases.
            is_remote = type(error).__module__.startswith(("httpx", "json"))
            if is_remote or hasattr(error, "http_status_code"):
                raise self._outage(error) from None
            raise BadInput(f"not valid Avro for schema {schema}: {error!r:.200}") from None

    def _look_up(self, schema: int) -> None:
        """Only the registry's own word that it has no such schema is a fault of the record."""
        if 0 < schema < 2**31 and time.monotonic() >= self._missing.get(schema, 0.0):
            try:
                if not (found := self._client.get_schema(schema)).schema_str:
                    self._client.clear_caches()
                    raise ValueError("its answer holds no schema")
            except MemoryError:
                raise
            except Exception as error:
                if getattr(error, "error_code", None) != _NO_SUCH_SCHEMA:
                    raise self._outage(error) from None
                if len(self._missing) == _MOST_MISSING:
                    self._missing.clear()
                self._missing[schema] = time.monotonic() + _ASK_AGAIN_SECONDS
            else:
                self._kinds[schema] = found.schema_type or "AVRO"
                return
        raise BadInput(f"the schema registry has no schema {schema}")

    def _outage(self, error: Exception) -> StreamgenError:
        if getattr(error, "http_status_code", None) in (401, 403):
            return Refused(f"the schema registry at {self._url} refused the account")
        return Interrupted(
            f"cannot reach the schema registry at {self._url}, or something else answers there: "
            f"{error!s:.200}"
        )


_avro = functools.cache(_Avro)
