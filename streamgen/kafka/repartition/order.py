"""What a forwarder asks of the part that decides when its events may go."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from streamgen.kafka.records.envelope import Release
from streamgen.kafka.repartition.reports import Named, Report, Run
from streamgen.pipeline.windows.clock import Closing, StreamClock


class Order(Protocol):
    """`TimestampOrder` without windows, and `StreamTimeOrder` with them."""

    @property
    def clock(self) -> StreamClock | None:
        """The stream's clock, if this worker keeps it."""

    def hear(self, records: Named, now: float) -> None:
        """Take in records of the offsets topic."""

    def add(self, run: Run, now: float) -> None:
        """Note forwarded events."""

    def holds(self, origin: int) -> bool:
        """Say whether events of an origin wait for this worker, or hold it back."""

    def held_bytes(self, origin: int) -> int:
        """Return the size of what shards hold of one of this worker's origins."""

    def expect(self, ends: Mapping[int, int], looked_at: float) -> None:
        """Note the end offsets that the partitions had at a time, or later."""

    def needs_ends(self, now: float) -> bool:
        """Say whether events wait to hear where the partitions end."""

    def release(self, reports: Mapping[int, Report]) -> Iterator[Release | Closing]:
        """Yield what the shards are to be told, in order."""

    def report(self, origin: int, report: Report) -> Report:
        """Add what others need to know of an origin's held events."""

    def take_records(self) -> dict[bytes, Any]:
        """Return what else this commit must write to the offsets topic."""
