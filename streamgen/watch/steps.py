"""What moves an operator on. The store keeps the steps since its checkpoint, to take them again."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from streamgen.pipeline.events.batches import Batch
from streamgen.pipeline.incidents.commands import Command
from streamgen.pipeline.keys.silence import Tick
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output


class Events(NamedTuple):
    """`arrived` is the time by the wall clock, for a source whose time that may move on."""

    batch: Batch
    sources: Sequence[dict[str, Any]]
    arrived: float | None = None


class Idle(NamedTuple):
    """Nothing has come for a further `seconds`. `outage` names this stop."""

    seconds: float
    outage: str


Step: TypeAlias = Events | Idle | Tick | Command


def take_step(step: Step, operator: Operator) -> Iterator[Output]:
    if isinstance(step, Command):
        operator.obey(step)
        yield operator.state.take_output()
    elif isinstance(step, Events):
        places = operator.places(step.sources)
        arrivals = None if step.arrived is None else [step.arrived] * len(step.batch)
        yield from operator.run(step.batch, places._replace(arrivals=arrivals))
        if step.arrived is not None and (clock := operator.clock(0)):
            clock.watermark.note_arrival(step.arrived, step.arrived)
    elif isinstance(step, Tick):
        yield from operator.tick(step)
    elif (clock := operator.clock(0)) and (notice := clock.tick(*step)):
        yield from operator.tick(notice)
