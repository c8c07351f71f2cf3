"""What the page may tell a pipeline, wherever that keeps its log."""

import glob
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from streamgen.core.durations import DAY
from streamgen.pipeline.config.settings import redacting_errors
from streamgen.pipeline.desk import Desk, Log
from streamgen.pipeline.incidents.commands import Order


class CommandRequest(BaseModel):
    """`target` is an incident, a problem or a command. A mute with none is for `key`."""

    action: Literal["mute", "unmute", "accept", "noise", "useful", "undo"]
    key: str | None = None
    target: str = ""
    seconds: Annotated[float, Field(gt=0, le=366 * DAY)] = 3_600.0
    note: str = ""


def give(log: Log, asked: CommandRequest) -> dict[str, Any]:
    """Return the last command's id and state, and whether it is a verdict that teaches nothing."""
    with redacting_errors(log.config):
        order = _ask(Desk(log), asked)[-1]
    return {"id": order.command.id, "state": order.state, "is_idle": _teaches_nothing(order)}


def _ask(desk: Desk, asked: CommandRequest) -> list[Order]:
    match asked.action:
        case "mute":
            # Escaped, or a key such as "*" would mute all the others.
            pattern = glob.escape(asked.target or asked.key or "")
            return desk.mute([pattern], asked.seconds, note=asked.note)
        case "unmute":
            return desk.unmute(asked.target)
        case "accept":
            return desk.accept(asked.target, asked.note)
        case "undo":
            return desk.undo(asked.target)
        case verdict:
            return desk.feedback(asked.target, verdict, asked.note)


def _teaches_nothing(order: Order) -> bool:
    if order.command.action != "feedback":
        return False
    # Late, as the models' libraries would add a third to the dashboard's memory.
    from streamgen.pipeline.incidents.feedback import lessons

    return not lessons(order.command.reasons)
