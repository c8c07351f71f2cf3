"""Values and keys in a schema registry's framing: Avro, Protobuf and JSON Schema."""

import functools
import io
from collections.abc import Callable
from typing import TypeAlias

from pydantic_core import from_json

from streamgen.core.errors import BadInput, missing_extra
from streamgen.kafka.records.registry import Registry
from streamgen.pipeline.config.kafka import RegistrySettings

_Reader: TypeAlias = Callable[[bytes], object]

# A zero byte, and a schema's id.
_FRAME_BYTES = 5
_NAMES = {"AVRO": "Avro", "PROTOBUF": "Protobuf", "JSON": "JSON"}
_MOST_INDEX_BYTES = 256


def is_framed(data: bytes) -> bool:
    return data.startswith(b"\0")


class FramedReader:
    """Reads each record by the schema that it names."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._registry = Registry(settings)
        self._type = functools.cache(self._registry.schema_type)
        self._reader = functools.cache(self._new_reader)

    def read(self, data: bytes) -> object:
        """Return the value in `data`. An outage of the registry is never `BadInput`."""
        if len(data) <= _FRAME_BYTES:
            raise BadInput("too short for the schema registry's framing")
        schema = int.from_bytes(data[1:_FRAME_BYTES])
        if (kind := self._type(schema)) not in _NAMES:
            raise BadInput(f"schema {schema} is {kind:.20}, not Avro, Protobuf or JSON Schema")
        try:
            return self._reader(schema)(data)
        except BadInput as error:
            raise BadInput(f"not valid {_NAMES[kind]} for schema {schema}: {error}") from None

    def read_whole(self, data: bytes) -> object:
        """`read`, but refuse bytes that are left over, which Avro's reader passes by."""
        value = self.read(data)
        if self._type(int.from_bytes(data[1:_FRAME_BYTES])) == "AVRO":
            try:
                self.read(data[:-1])
            except BadInput:
                return value
            raise BadInput("bytes are left over")
        return value

    def _new_reader(self, schema: int) -> _Reader:
        match self._type(schema):
            case "AVRO":
                return _avro_reader(self._registry, schema)
            case "PROTOBUF":
                return _protobuf_reader(self._registry, schema)
        return _read_json


def _read_json(data: bytes) -> object:
    """The producer checked it against the schema, and a model needs no more than its values."""
    try:
        return from_json(data[_FRAME_BYTES:], cache_strings="keys")
    except ValueError as error:
        raise BadInput(str(error)) from None


def _avro_reader(registry: Registry, schema: int) -> _Reader:
    try:
        from confluent_kafka.schema_registry.avro import AvroDeserializer
    except ImportError:
        raise missing_extra("a record in Avro", "avro") from None
    deserialize = AvroDeserializer(registry.client)

    def read(data: bytes) -> object:
        try:
            return deserialize(data)
        except MemoryError:
            raise
        except Exception as error:
            # The schemas that this one refers to are fetched here. The registry's client lets
            # through the errors of httpx, or of httpx2 in later releases.
            is_remote = type(error).__module__.startswith(("httpx", "json"))
            if is_remote or hasattr(error, "http_status_code"):
                raise registry.outage(error) from None
            registry.fetch(schema)  # raises if the client holds a wrong answer for one of them
            raise BadInput(f"{error!r:.200}") from None

    return read


def _protobuf_reader(registry: Registry, schema: int) -> _Reader:
    try:
        # It imports the files that every registry has built in, and that no schema refers to.
        import confluent_kafka.schema_registry.protobuf  # noqa: F401
        from confluent_kafka.schema_registry.serde import SchemaId
        from confluent_kafka.serialization import SerializationError

        from streamgen.pipeline.formats.protobuf import ProtobufSchema
    except ImportError:
        raise missing_extra("a record in Protobuf", "protobuf") from None
    try:
        messages = ProtobufSchema(*registry.descriptors(schema))
    except BadInput as error:
        return functools.partial(_refuse, str(error))  # remembered, to spare the registry

    def read(data: bytes) -> object:
        frame, head = SchemaId("PROTOBUF"), io.BytesIO(data[:_MOST_INDEX_BYTES])
        try:
            frame.from_bytes(head)
        except (EOFError, SerializationError):
            raise BadInput("its message indexes cannot be read") from None
        return messages.read(frame.message_indexes, data[head.tell() :])

    return read


def _refuse(reason: str, data: bytes) -> object:
    raise BadInput(reason)
