"""What operators tell a running pipeline, and what has come of it."""

import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from streamgen.core.errors import ConfigError
from streamgen.core.limits import MAX_KEY_LENGTH
from streamgen.core.times import format_time

Pattern = Annotated[str, Field(max_length=MAX_KEY_LENGTH)]
MOST_PATTERNS = 100
#: Long enough for a dead worker's partitions to be taken over.
_WAIT_SECONDS = 60.0


class Command(BaseModel, frozen=True):
    """`target` is the id of the incident to accept or judge, or of the command to take back."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}$")]
    action: Literal["mute", "unmute", "accept", "reset", "feedback", "undo"]
    #: When it was given, and for a mute when that starts and ends, in epoch seconds.
    given: FiniteFloat
    start: FiniteFloat = 0.0
    until: FiniteFloat = 0.0
    #: A mute's patterns.
    keys: Annotated[tuple[Pattern, ...], Field(max_length=MOST_PATTERNS)] = ()
    #: The one key that it is about.
    key: Pattern | None = None
    target: str | None = None
    #: The problem that it was given for, together with others.
    problem: str | None = None
    #: The incident's reasons, which say what its like is.
    reasons: Annotated[list[dict[str, Any]], Field(max_length=50)] = []
    verdict: Literal["noise", "useful"] | None = None
    #: For a verdict: the incident's log odds by the shipped weights, and the features behind them.
    odds: Annotated[float, Field(ge=-100.0, le=100.0)] = 0.0
    features: dict[str, Annotated[float, Field(ge=-100.0, le=100.0)]] = {}
    note: Annotated[str, Field(max_length=1_000)] = ""

    def __str__(self) -> str:
        if self.action == "mute":
            start, until = (format_time(int(at)) for at in (self.start, self.until))
            return f"mute {' '.join(self.keys)} from {start} until {until}"
        if self.action in ("unmute", "undo"):
            return f"{self.action} {self.target}"
        return " ".join(filter(None, [self.action, self.target, repr(self.key), self.verdict]))


class Confirmation(BaseModel, frozen=True):
    """Stored with the state that the command `confirms` has changed, before `offset`."""

    action: Literal["confirm"] = "confirm"
    confirms: str
    partition: int
    partitions: int
    offset: int
    #: Whether this partition had the key, or the command, that the command names.
    found: bool


@dataclass
class Order:
    """A command, and what the pipeline's partitions have said of it so far."""

    command: Command
    confirmations: dict[int, Confirmation] = field(default_factory=dict)

    @property
    def is_confirmed(self) -> bool:
        return any(len(self.confirmations) == own.partitions for own in self.confirmations.values())

    @property
    def was_found(self) -> bool:
        return any(own.found for own in self.confirmations.values())

    @property
    def state(self) -> str:
        return ("confirmed" if self.was_found else "not found") if self.is_confirmed else "waiting"


class Orders:
    """Every command, oldest first, and which of them still stand."""

    def __init__(self, records: Iterable[Command | Confirmation] = ()) -> None:
        self.by_id: dict[str, Order] = {}
        self._standing: dict[str | None, Order] = {}
        self._verdicts: dict[str | None, str] = {}
        for record in records:
            self.add(record)

    def add(self, record: Command | Confirmation) -> None:
        if isinstance(record, Confirmation):
            if order := self.by_id.get(record.confirms):
                order.confirmations[record.partition] = record
            return
        order = self.by_id[record.id] = Order(record)
        if record.action in ("unmute", "undo"):
            self._standing.pop(record.target, None)
        elif record.action == "reset":
            each = [own.command for own in self._standing.values()]
            for old in (own for own in each if (own.action, own.key) == ("accept", record.key)):
                del self._standing[old.id]
        else:
            self._standing[record.id] = order
        if record.action == "feedback":  # a second verdict on an incident replaces the first
            self._standing.pop(self._verdicts.get(record.target), None)
            self._verdicts[record.target] = record.id

    def standing(self, now: float) -> list[Order]:
        """Return the mutes, accepts and verdicts that are in force, or will be once confirmed."""
        return [
            order
            for order in self._standing.values()
            if order.state != "not found"
            and (order.command.action != "mute" or order.command.until > now)
        ]


def await_confirmations(
    commands: Sequence[Command], polls: Iterable[Iterable[Command | Confirmation]]
) -> list[Order]:
    """Return the commands' orders once the last is confirmed, `polls` ends, or a minute is over.

    Each poll gives the records that it found in the log of commands.
    """
    orders, deadline = Orders(commands), time.monotonic() + _WAIT_SECONDS
    for records in polls:
        for record in records:
            if isinstance(record, Confirmation):
                orders.add(record)
        if orders.by_id[commands[-1].id].is_confirmed or time.monotonic() >= deadline:
            break
    return list(orders.by_id.values())


_EITHER: TypeAdapter[Command | Confirmation] = TypeAdapter(Command | Confirmation)


def spell_record(record: Command | Confirmation) -> bytes:
    return record.model_dump_json(exclude_defaults=isinstance(record, Command)).encode()


def read_record(value: bytes | None) -> Command | Confirmation | None:
    """Return None for anything else, which must not stop a pipeline."""
    try:
        return _EITHER.validate_json(value or b"")
    except ValidationError:
        return None


def new_command(action: str, **parts: Any) -> Command:
    try:
        given = {"id": uuid.uuid4().hex[:12], "action": action, "given": time.time()}
        return Command.model_validate(given | parts)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ConfigError(f"the command's {fault['loc'][0]}: {fault['msg']}") from None
