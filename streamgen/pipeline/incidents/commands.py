"""What operators tell a running pipeline."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat

from streamgen.core.limits import MAX_KEY_LENGTH

Pattern = Annotated[str, Field(max_length=MAX_KEY_LENGTH)]


class Command(BaseModel, frozen=True):
    """`target` is the id of the mute to end, or of the incident to accept."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}$")]
    action: Literal["mute", "unmute", "accept", "reset"]
    #: When it was given, and for a mute when that starts and ends, in epoch seconds.
    given: FiniteFloat
    start: FiniteFloat = 0.0
    until: FiniteFloat = 0.0
    #: A mute's patterns.
    keys: Annotated[tuple[Pattern, ...], Field(max_length=100)] = ()
    #: The one key to accept an incident of, or to reset.
    key: Pattern | None = None
    target: str | None = None
    #: The accepted incident's reasons, which say what is normal from now on.
    reasons: Annotated[list[dict[str, Any]], Field(max_length=50)] = []
    note: Annotated[str, Field(max_length=1_000)] = ""
