"""The demo's events, as a source for `watch`."""

import threading
from collections.abc import Iterator
from itertools import islice
from typing import Any

from streamgen.cli.demo import events
from streamgen.cli.demo.boosters import boosters
from streamgen.cli.demo.log_lines import log_lines
from streamgen.cli.demo.services import DEPENDS_ON, LIMITS, services
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.events.batches import Table
from streamgen.pipeline.events.decoding import EventDecoder
from streamgen.watch.sources.source import Deliver, Delivery, Health, Position
from streamgen.watch.steps import Events

CONFIG = build_config(
    {
        "events": {"key": "sensor", "time": "time", "peers": "group"},
        "model": {"limits": LIMITS},
        "depends_on": DEPENDS_ON,
    }
)


def steps() -> Iterator[list[dict[str, Any]]]:
    """Yield all the readings of each quarter of an hour. Only the boosters have peers."""
    for number, readings in enumerate(events.steps()):
        now = readings[0]["time"]
        readings += [*services(number, now), *log_lines(number, now)]
        alone = [own | {"group": own["sensor"]} for own in readings]
        yield [*alone, *(own | {"group": "boosters"} for own in boosters(number, now))]


class DemoSource:
    """Its history comes at once, so that the page opens on a problem."""

    title, is_timed_by_arrival = "Demo", False

    def __init__(self) -> None:
        self.health = Health()

    def check(self) -> None:
        """It is always there."""

    def read(self, position: Position | None, deliver: Deliver, stopping: threading.Event) -> None:
        decode, each = EventDecoder(CONFIG).decode, steps()

        def send(readings: list[dict[str, Any]], is_history: bool) -> None:
            batch = Events(decode(Table.of_records(readings)), [{}] * len(readings))
            deliver(Delivery([batch], {}, is_history, is_behind=False))

        send([own for step in islice(each, events.HISTORY_STEPS) for own in step], is_history=True)
        while not stopping.wait(events.SECONDS_A_STEP):
            send(next(each), is_history=False)
