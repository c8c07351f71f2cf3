"""Writes the fixtures that prove that later releases open what this one stored.

Run `python -m tests.stored.generate` only for a format that has not been released.
"""

import json
from pathlib import Path

from streamgen.core.storage.packing import FORMAT_VERSION, pack
from streamgen.kafka.clients.interface import Partition
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.pipeline.config.settings import build_config
from tests.broker.traffic import BY_PUMP, readings
from tests.kafka.simulation import KAFKA, Simulation, save_all
from tests.pipeline.driver import Driver
from tests.stored import fleet, released

LATER = {"pump": "pump-0", "t": 1_736_133_600, "flow": 9.5, "pressure": 1.9}
SIGNED = {"type": "tests.kafka.models:Hoarder", "secret": "the fixture's secret"}


def stored_events():
    """Two pumps, of which the second falls silent."""
    return [
        event | {"mode": "wash" if i % 7 == 0 else "run", "is_manned": i % 3 == 0}
        for i, event in enumerate(readings(400, pumps=2))
        if event["pump"] == "pump-0" or i < 200
    ]


def state_file(history, **sections):
    driver = Driver(build_config(sections))
    for event in history:
        driver.score(event, {})
    return driver.to_bytes()


def kafka_records():
    simulation, events = Simulation(), stored_events()
    simulation.commit(events[:-10], save_all)
    simulation.commit(events[-10:])
    regrouping = Simulation(kafka=KAFKA | {"input_is_keyed": False}, inputs=3)
    source, outgoing = Partition("in", 2), Outgoing(regrouping.topology)
    forwarder = regrouping.forwarder({source: 7})
    forwarder.forward(
        {source: [(7, None, json.dumps(LATER).encode(), 1_000, None)]}, {source: 8}, outgoing, 0.0
    )
    forwarder.checkpoint({source: 8}, outgoing)
    return {
        "state": simulation.written["p-state"],
        "repartition": outgoing.outbox["p-repartition", 0][0][1],
        "offset": outgoing.outbox["p-offsets", 0][-1][1],
    }


if __name__ == "__main__":
    fixtures = {
        "state-file": state_file(stored_events(), events=BY_PUMP),
        "signed": state_file([{"size": 3}] * 5, model=SIGNED),
        "kafka": pack(kafka_records()),
        "fleet": pack(fleet.records()),
        "detectors": pack(released.snapshots()),
    }
    for name, data in fixtures.items():
        with (Path(__file__).parent / f"{name}-v{FORMAT_VERSION}.bin").open("xb") as file:
            file.write(data)
