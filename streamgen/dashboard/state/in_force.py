"""The mutes, accepts and verdicts that operators have given."""

from collections.abc import Iterable
from typing import Any

from streamgen.core.patterns import matcher
from streamgen.pipeline.incidents.commands import Command, Confirmation, Order, Orders

_KEYS_NAMED = 3


class InForce:
    """Results say which events were muted. These say what will be, and can be taken back."""

    def __init__(self) -> None:
        self._orders, self._records = Orders(), 0

    def add(self, record: Command | Confirmation) -> None:
        self._orders.add(record)
        self._records += 1

    def state_of(self, command: str) -> str | None:
        order = self._orders.by_id.get(command)
        return order.state if order else None

    def summary(self, now: float) -> dict[str, Any]:
        """Return the number of mutes, and a stamp that changes whenever `view` would."""
        standing = self._orders.standing(now)
        mutes = [own for own in standing if own.command.action == "mute"]
        begun = _together(own for own in mutes if own.command.start <= now)
        return {"mutes": len(begun), "orders": f"{self._records}-{len(standing)}"}

    def view(self, now: float) -> dict[str, Any]:
        """Return what is in force, newest first, and what people have said of each incident."""
        standing = self._orders.standing(now)
        given = [own.command for own in self._orders.by_id.values() if own.state != "not found"]
        accepts = {own.target: "undone" for own in given if own.action == "accept"}
        verdicts = {}
        for order in standing:
            if order.command.action == "accept":
                accepts[order.command.target] = order.state
            elif order.command.action == "feedback":
                verdicts[order.command.target] = order.command.verdict
        rows = list(map(_row, reversed(_together(standing))))
        return {"rows": rows, "accepts": [*accepts.items()], "verdicts": [*verdicts.items()]}

    def about(self, key: str | None, now: float) -> list[dict[str, Any]]:
        """Return the rows that bear on one key."""

        def bears(order: Order) -> object:
            own = order.command
            return matcher(own.keys)(key or "") if own.action == "mute" else own.key == key

        each = reversed(_together(self._orders.standing(now)))
        return [_row(orders) for orders in each if any(map(bears, orders))]


def _together(orders: Iterable[Order]) -> list[list[Order]]:
    """Gather the commands that one request for a whole problem was split into."""
    groups: dict[object, list[Order]] = {}
    for order in orders:
        own = order.command
        is_split = own.problem and own.action != "feedback"
        name = (own.problem, own.action, own.until) if is_split else own.id
        groups.setdefault(name, []).append(order)
    return list(groups.values())


def _row(orders: list[Order]) -> dict[str, Any]:
    first, commands = orders[0].command, [order.command for order in orders]
    keys = list(dict.fromkeys(key for own in commands for key in own.keys or [own.key]))
    return {
        "id": first.problem if len(orders) > 1 else first.id,
        "action": first.action,
        "verdict": first.verdict,
        "keys": keys[:_KEYS_NAMED],
        "key_count": len(keys),
        "incident": first.target,
        "problem": first.problem,
        "given": 1000 * first.given,
        "start": 1000 * first.start,
        "until": 1000 * first.until,
        "note": first.note,
        "is_waiting": not all(order.is_confirmed for order in orders),
    }
