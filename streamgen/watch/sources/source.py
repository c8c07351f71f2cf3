"""What `watch` needs of a source."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from streamgen.watch.steps import Step

#: Where a source stands, as plain data.
Position: TypeAlias = dict[str, Any]


class Delivery(NamedTuple):
    """Some steps, and the position after them. With none, it only says how the source stands."""

    steps: list[Step]
    position: Position
    #: It is of the first history, whose ended incidents page nobody.
    is_history: bool
    #: More can be read at once.
    is_behind: bool


Deliver: TypeAlias = Callable[[Delivery], object]


@dataclass
class Health:
    """The source's thread sets it, and any other may read it."""

    #: Why nothing can be read just now.
    problem: str | None = None
    #: What goes unjudged, by its subject.
    gaps: dict[str, str] = field(default_factory=dict)
    #: How much of the backlog has been read, if that is known.
    fraction: float | None = None
    #: For Prometheus: the seconds between events, and the series in each query's last answer.
    step: float | None = None
    series: dict[str, int] = field(default_factory=dict)


class Source(Protocol):
    title: str
    health: Health
    #: A pause in it is an outage, which the wall clock must measure.
    is_timed_by_arrival: bool

    def check(self) -> None:
        """Refuse a source that cannot be read, before a store is made for it."""

    def read(self, position: Position | None, deliver: Deliver, stopping: threading.Event) -> None:
        """Deliver what comes after `position`, waiting for more. Only a lasting fault raises."""
