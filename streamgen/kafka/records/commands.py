"""The records of the commands topic: what operators ask, and each partition's confirmation."""

from pydantic import TypeAdapter, ValidationError

from streamgen.kafka.clients.interface import Message
from streamgen.pipeline.incidents.commands import Command, Confirmation

_EITHER: TypeAdapter[Command | Confirmation] = TypeAdapter(Command | Confirmation)


def as_message(record: Command | Confirmation) -> Message:
    return None, record.model_dump_json(exclude_defaults=isinstance(record, Command)).encode(), None


def read_record(value: bytes | None) -> Command | Confirmation | None:
    """Return None for anything else, which must not stop a worker."""
    try:
        return _EITHER.validate_json(value or b"")
    except ValidationError:
        return None
