"""Finding the events inside a record, as `events.unwrap` asks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.conditions import Conditions, PassedOver

_ABSENT = object()


class Unwrapper:
    """Follows a dotted path, through every element of any array on the way.

    Of the objects around an event only the fields that have a role, are tested or are included are
    kept, and only where the event has none of its own.
    """

    def __init__(self, config: PipelineConfig) -> None:
        events = config.events
        self._path = str(events.unwrap)
        self._inherited = [*events.role_fields, *events.where, *config.results.include]
        self._conditions = Conditions(events.where)

    def __call__(self, record: Mapping[str, Any]) -> list[dict[str, Any] | BadInput]:
        """Return each event, or what is wrong with it. Raises if the path leads nowhere."""
        return list(self._descend(record, self._path, {}))

    def _descend(
        self, node: Any, path: str, inherited: dict[str, Any]
    ) -> Iterator[dict[str, Any] | BadInput]:
        if not path:
            for item in node if isinstance(node, list) else [node]:
                yield self._event(item, inherited)
        elif isinstance(node, list):
            for item in node:
                yield from self._descend(item, path, inherited)
        else:
            inner, rest = _step(node, path)
            here = self._path.removesuffix(path)
            around = {
                name: value
                for name in self._inherited
                if (value := _find(node, name.removeprefix(here))) is not _ABSENT
            }
            if inner is _ABSENT:
                raise self._fault(f"the record has no {self._path} to unwrap", inherited | around)
            yield from self._descend(inner, rest, inherited | around)

    def _event(self, item: Any, inherited: dict[str, Any]) -> dict[str, Any] | BadInput:
        if isinstance(item, list):
            item = {str(index): value for index, value in enumerate(item)}
        if not isinstance(item, dict):
            fault = f"{self._path} should hold objects or arrays, not {item!r:.60}"
            return self._fault(fault, inherited)
        return {n: v for n, v in inherited.items() if _find(item, n) is _ABSENT} | item

    def _fault(self, reason: str, around: dict[str, Any]) -> BadInput:
        """A record that `events.where` leaves out, such as a deletion, need hold no event."""
        try:
            self._conditions.check(around)
        except PassedOver as passed:
            return passed
        return BadInput(reason)


def _step(node: Any, path: str) -> tuple[Any, str]:
    """Return what the start of `path` names, and the rest of it. A name may hold dots."""
    if isinstance(node, Mapping):
        parts: Sequence[str] = path.split(".")
        for count in range(len(parts), 0, -1):
            if (name := ".".join(parts[:count])) in node:
                return node[name], ".".join(parts[count:])
    return _ABSENT, ""


def _find(node: Any, path: str) -> Any:
    while path:
        node, path = _step(node, path)
    return node
