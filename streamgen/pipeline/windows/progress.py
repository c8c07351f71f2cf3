"""How far one table's windows have closed."""

from dataclasses import dataclass, field

from streamgen.core.errors import BadInput
from streamgen.pipeline.windows.clock import Outage


class Untimely(BadInput):
    """An event whose window has closed, or lies too far ahead to be held open."""


@dataclass(slots=True)
class Progress:
    """Windows before the number `closed` take no more events.

    They are reported in order, and by key within each. `reached` is the first that has not been.
    """

    closed: int | None = None
    reached: tuple[int, str] | None = None
    outages: list[Outage] = field(default_factory=list)

    @property
    def is_behind(self) -> bool:
        return self.closed is not None and self.reached != (self.closed, "")
