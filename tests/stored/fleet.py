"""The stream behind `fleet-vN.bin`: repartitioned, with windows, peers and an incident."""

import random

from tests.kafka.simulation import KAFKA, Simulation, save_all

START = 1_736_121_600
SECTIONS = {"events": {"key": "host", "time": "t", "peers": True}, "window": "1m"}
#: It is stored half-way through the window at minute 110, ten minutes into h0's fault.
STORED = 60 * 110 + 30


def events():
    """Six hosts, each with ten requests a minute. It is stored, so its seed never moves."""
    rng = random.Random(0)
    for second in range(60 * 180):
        host, is_slow = second % 6, 60 * 100 <= second < 60 * 120
        latency = rng.gauss(50, 5) * (4 if is_slow and host == 0 else 1)
        route = "/pay" if rng.random() < 0.3 else "/"
        yield {"t": START + second, "host": f"h{host}", "route": route, "latency": latency}


def simulation():
    return Simulation(kafka=KAFKA | {"input_is_keyed": False}, **SECTIONS)


def records():
    """Return the state topic, the repartition topic, and the offsets topic."""
    stored, past = simulation(), list(events())[:STORED]
    stored.commit(past[:-200], save_all)
    stored.commit(past[-200:])
    return {
        "state": sorted(stored.compacted_state().items(), key=lambda item: item[0] == b"head"),
        "events": stored.records[-300:],
        "offsets": list(dict(stored.written["p-offsets"]).items()),
    }
