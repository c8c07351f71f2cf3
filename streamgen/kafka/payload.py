"""From a Kafka record's bytes to a dict: JSON, or Avro through a schema registry."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from streamgen.core.errors import BadInput, StreamgenError, missing_extra
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.kafka.clients.interface import PATIENCE, Interrupted, Refused
from streamgen.pipeline.events import as_text, parse_record
from streamgen.pipeline.kafka_settings import RegistrySettings

Parser: TypeAlias = Callable[[bytes], dict[str, Any]]


def key_text(key: bytes | None) -> str | None:
    """Return a record's key as an entity. Bytes that are not UTF-8 are spelled as `\\xff`."""
    return as_text(key.decode(errors="backslashreplace")) if key else None


@functools.cache
def parser(registry: RegistrySettings | None) -> Parser:
    """Return the function that reads a record's value, and raises `BadInput` if it cannot."""
    return parse_record if registry is None else _AvroParser(registry)


class _AvroParser:
    """Reads Confluent's framing: a zero byte, a schema's id, and Avro. Anything else is JSON."""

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
        self._deserialize = AvroDeserializer(SchemaRegistryClient(options))

    def __call__(self, value: bytes) -> dict[str, Any]:
        if not value.startswith(b"\0") or len(value) > MAX_EVENT_BYTES:
            return parse_record(value)
        try:
            record = self._deserialize(value)
        except Exception as error:
            raise self._fault(error, schema=int.from_bytes(value[1:5])) from None
        if not isinstance(record, dict):
            raise BadInput("an event must be an Avro record")
        return record

    def _fault(self, error: Exception, schema: int) -> StreamgenError:
        """Tell the record's fault from the registry's: an outage must make no dead letters."""
        status = getattr(error, "http_status_code", None)
        if status == 404:
            return BadInput(f"the schema registry has no schema {schema}")
        if status in (401, 403):
            return Refused(f"the schema registry at {self._url} refused the account")
        # The registry's client lets through the errors of httpx, or of httpx2 in later releases.
        if status is not None or type(error).__module__.startswith("httpx"):
            return Interrupted(f"cannot reach the schema registry at {self._url}: {error}")
        return BadInput(f"not valid Avro for schema {schema}: {error!r:.200}")
