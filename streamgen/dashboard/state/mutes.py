"""The mutes that operators have given."""

from typing import Any

from streamgen.core.patterns import matcher
from streamgen.pipeline.incidents.commands import Command


class Mutes:
    """Results say which events were muted. These say what will be, and can be ended."""

    def __init__(self) -> None:
        self._commands: dict[str | None, Command] = {}

    def add(self, command: Command) -> None:
        if command.action == "mute":
            self._commands[command.id] = command
        elif command.action == "unmute":
            self._commands.pop(command.target, None)

    def standing(self, now: float) -> list[Command]:
        """Return those that have not run out."""
        self._commands = {name: c for name, c in self._commands.items() if c.until > now}
        return list(self._commands.values())

    def view(self, key: str | None, now: float) -> list[dict[str, Any]]:
        return [
            {"id": c.id, "start": 1000 * c.start, "until": 1000 * c.until}
            | {"keys": c.keys, "note": c.note}
            for c in self.standing(now)
            if matcher(c.keys)(key or "")
        ]
