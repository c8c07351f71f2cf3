"""Giving a command to a pipeline's workers, and telling what came of it."""

import json
import sys
import time
from pathlib import Path
from typing import Literal

from streamgen.cli.pipeline_file import open_log
from streamgen.core.durations import parse_duration
from streamgen.core.errors import ConfigError
from streamgen.core.times import find_zone, format_time, parse_time
from streamgen.core.wording import printable
from streamgen.kafka.admin.commanding import KafkaLog
from streamgen.kafka.admin.inspection import inspecting_state
from streamgen.pipeline.desk import Desk
from streamgen.pipeline.incidents.commands import Order
from streamgen.pipeline.incidents.feedback import lessons


def mute(source: Path, keys: list[str], lasts: str, start: str | None, note: str) -> int:
    with open_log(source) as log:
        try:
            seconds = parse_duration(lasts)
        except ConfigError as error:
            raise ConfigError(f"--for {error}") from None
        begins = parse_time(start, find_zone(log.config.events.timezone))
        return _report(Desk(log).mute(keys, seconds, begins, note), prints_ids=True)


def unmute(source: Path, target: str) -> int:
    with open_log(source) as log:
        return _report(Desk(log).unmute(target))


def accept(source: Path, incident: str, note: str) -> int:
    with open_log(source) as log:
        return _report(Desk(log).accept(incident, note), prints_ids=True)


def feedback(source: Path, incident: str, verdict: Literal["noise", "useful"], note: str) -> int:
    with open_log(source) as log:
        orders = Desk(log).feedback(incident, verdict, note)
    if not lessons(orders[0].command.reasons):
        print("it teaches nothing: a limit or an outage always pages", file=sys.stderr)
    return _report(orders, prints_ids=True)


def undo(source: Path, command: str) -> int:
    with open_log(source) as log:
        return _report(Desk(log).undo(command))


def reset(source: Path, key: str | None) -> int:
    """A worker that a damaged model has stopped cannot obey, so then it is done from here."""
    with open_log(source) as log:
        if not isinstance(log, KafkaLog) or log.has_workers():
            return _report(Desk(log).reset(key))
        with inspecting_state(log.config) as state:
            state.reset(key)
    print(f"deleted the model of {key!r}", file=sys.stderr)
    return 0


def print_orders(source: Path, as_json: bool) -> None:
    with open_log(source) as log:
        orders = log.orders()
    in_force = {order.command.id for order in orders.standing(time.time()) if order.is_confirmed}
    for name, order in orders.by_id.items():
        command, standing = order.command, {"state": order.state, "in_force": name in in_force}
        if as_json:
            print(json.dumps(command.model_dump(exclude_defaults=True) | standing))
        else:
            when, mark = format_time(int(command.given)), "in force" * (name in in_force)
            line = f"{name}  {when}  {order.state:9}  {mark:8}  {command}  {command.note}"
            print(printable(line.rstrip()))


def _report(orders: list[Order], prints_ids: bool = False) -> int:
    """Return the exit status: 1 if the commands are recorded but have not taken effect yet."""
    states = {
        "confirmed": "in effect",
        "not found": "its key has no model any more",
        "waiting": "recorded, but not yet in effect, as workers have not confirmed it",
    }
    for order in orders:
        if prints_ids:
            print(order.command.id)
        print(printable(f"{states[order.state]}: {order.command}"), file=sys.stderr)
    return int(not orders[-1].is_confirmed)
