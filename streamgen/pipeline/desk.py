"""What whoever is on call asks of a pipeline, wherever its incidents and commands live."""

import glob
import re
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, Protocol

from streamgen.core.errors import ConfigError
from streamgen.core.wording import main_reasons
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.commands import MOST_PATTERNS, Command, Order, Orders, new_command
from streamgen.pipeline.incidents.ledger import Incident, Ledger, verdict_on
from streamgen.pipeline.problems.problem import PREFIX, Problem
from streamgen.pipeline.problems.problems import Problems

_LATEST = 1e11  # a time that can still be spelled
_PROBLEM_ID = re.compile(PREFIX + "[0-9a-f]{16}")


class Log(Protocol):
    """Where a pipeline's incidents and commands live."""

    config: PipelineConfig

    def changes(self) -> Iterable[tuple[Incident, float]]:
        """Return every change to an incident, and when it was written, in that order."""

    def orders(self) -> Orders:
        """Return every command that was given."""

    def give(self, commands: Sequence[Command]) -> list[Order]:
        """Record commands. While the pipeline runs, wait until it has applied them."""


class Desk:
    """Serves one request, as it reads the log only once. A problem's id stands for all of it.

    A command that is confirmed, and found nothing to act on, raises.
    """

    def __init__(self, log: Log) -> None:
        self._log, self._name = log, log.config.name

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self._changes)

    @cached_property
    def problems(self) -> Problems:
        return Problems.of((change for change, _ in self._changes), self._log.config.depends_on)

    @cached_property
    def _changes(self) -> list[tuple[Incident, float]]:
        return list(self._log.changes())

    def mute(
        self, patterns: Sequence[str], seconds: float, start: float | None = None, note: str = ""
    ) -> list[Order]:
        start = start or time.time()
        own = {"start": start, "until": min(start + seconds, _LATEST), "note": note}
        problems = {name: problem for name in patterns if (problem := self._problem(name))}
        plain = [name for name in patterns if name not in problems]
        commands = [new_command("mute", keys=plain, **own)] if plain else []
        for name, problem in problems.items():
            # Escaped, or a key such as "*" would mute all the others.
            keys = list(dict.fromkeys(glob.escape(one.key or "") for one in problem.members))
            commands += [
                new_command("mute", keys=keys[at : at + MOST_PATTERNS], problem=name, **own)
                for at in range(0, len(keys), MOST_PATTERNS)
            ]
        return self._give(commands, "")

    def accept(self, name: str, note: str = "") -> list[Order]:
        """Call an incident, or all of a problem's, normal. It need not be open any more."""
        problem = self._problem(name)
        names = [member.id for member in problem.members] if problem else [name]
        commands = [
            new_command(
                "accept",
                key=incident["key"],
                target=incident["id"],
                problem=name if problem else None,
                reasons=main_reasons(incident),
                note=note,
            )
            for incident in map(self._incident, names)
        ]
        return self._give(commands, f"the key {commands[0].key!r} has no model any more")

    def feedback(
        self, name: str, verdict: Literal["noise", "useful"], note: str = ""
    ) -> list[Order]:
        """A verdict on a problem is one on its origin."""
        problem = self._problem(name)
        incident = self._incident(problem.ranked[0].id if problem else name)
        parts = verdict_on(incident, verdict) | {"problem": name if problem else None, "note": note}
        return self._give([new_command("feedback", **parts)], "")

    def unmute(self, name: str) -> list[Order]:
        each = (order.command for order in self._log.orders().by_id.values())
        mutes = [own for own in each if own.action == "mute" and name in (own.id, own.problem)]
        missing = f"{self._name} has no mute {name!r:.60}; `streamgen commands` lists them"
        return self._give(list(map(_reversal, mutes)), missing)

    def undo(self, name: str) -> list[Order]:
        """Take back a command, or all that were given for a problem."""
        each = (order.command for order in self._log.orders().standing(time.time()))
        chosen = [own for own in each if name in (own.id, own.problem)]
        missing = (
            f"{self._name} has no verdict, accept or mute {name!r:.60} in force; "
            "`streamgen commands` lists them"
        )
        return self._give(list(map(_reversal, chosen)), missing)

    def reset(self, key: str | None) -> list[Order]:
        missing = f"the pipeline {self._name} has no model for the key {key!r}"
        return self._give([new_command("reset", key=key)], missing)

    def _give(self, commands: list[Command], missing: str) -> list[Order]:
        orders = self._log.give(commands) if commands else []
        if all(order.state == "not found" for order in orders):
            raise ConfigError(missing)
        return orders

    def _incident(self, name: str) -> Incident:
        if (incident := self.ledger.get(name)) is None:
            raise ConfigError(
                f"{self._name} has no incident {name!r:.60}; `streamgen incidents` lists them"
            )
        return incident

    def _problem(self, name: str) -> Problem | None:
        """Return the problem that `name` is the id of, if it has the form of one."""
        if not _PROBLEM_ID.fullmatch(name):
            return None
        if (problem := self.problems.get(name)) is None:
            raise ConfigError(
                f"{self._name} has no problem {name}; `streamgen problems` lists them"
            )
        return problem


def _reversal(command: Command) -> Command:
    if command.action == "mute":
        return new_command("unmute", target=command.id)
    if command.action == "feedback":
        return new_command("undo", target=command.id, verdict=command.verdict)
    return new_command("undo", target=command.id, key=command.key, reasons=command.reasons)
