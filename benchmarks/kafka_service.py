"""Latency, the state topic's bytes and takeover after a crash, with default settings.

1,000 warm time series of two fields send an event a second each.
"""

import json
import random
import time
from contextlib import closing

import numpy as np

from benchmarks.kafka_parts.rig import rig, warm
from tests.broker.crashes import freeze_in_checkpoint
from tests.broker.traffic import Traffic
from tests.broker.waiting import wait_for

KEYS, FIELDS = 1_000, 2
SETTLING_SECONDS, MEASURED_SECONDS = 12, 25
TAKEOVERS = 3


def stamped(stream):
    for event in stream:
        yield event | {"sent": round(time.time(), 4)}


def latencies(reader, seconds):
    """Return the times from `produce` to a read_committed reader, for the next `seconds`."""
    found, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        if (message := reader.poll(0.01)) and not message.error():
            found.append(time.time() - json.loads(message.value())["input"]["sent"])
    return found


def topic_bytes(data, topic):
    return sum(path.stat().st_size for path in data.glob(f"{topic}-[0-9]*/*.log"))


def steady_state(deploy, data, label, **kafka):
    with deploy(**kafka) as pipeline:
        pipeline.configure(events={"ignore": ["sent"]}, results={"include": ["sent"]})
        stream, topics = warm(pipeline, KEYS, FIELDS), (f"{pipeline.name}-state", pipeline.input)
        pipeline.start().wait_to_say("ready")
        with (
            closing(pipeline.topics.reader(pipeline.output)) as reader,
            Traffic(pipeline, stamped(stream), KEYS),
        ):
            latencies(reader, SETTLING_SECONDS)
            before = np.array([topic_bytes(data, topic) for topic in topics])
            found = latencies(reader, MEASURED_SECONDS)
            state, sent = [topic_bytes(data, topic) for topic in topics] - before
    median, p99 = 1000 * np.quantile(found, [0.5, 0.99])
    print(
        f"{label}, {len(found) / MEASURED_SECONDS:,.0f} events a second: latency {median:.0f} ms, "
        f"p99 {p99:.0f} ms; the state topic takes {state / sent:.1f}x the input's bytes",
        flush=True,
    )


def takeover(deploy):
    """Kill one of two workers in an open transaction, which is the slowest case."""
    waits, rng = [], random.Random(0)
    with deploy(client="confluent", input_is_keyed=True) as pipeline:
        stream, survivor = warm(pipeline, KEYS, FIELDS), pipeline.start()
        with Traffic(pipeline, stream, KEYS):
            for _ in range(TAKEOVERS):
                victim = pipeline.start().wait_to_score(5_000)
                survivor.wait_to_score()
                freeze_in_checkpoint(pipeline, victim, rng)
                victim.kill()
                killed_at = time.monotonic()
                wait_for(lambda: survivor.metric("keys") == KEYS, "the takeover", pause=0.1)
                survivor.wait_to_score()
                waits.append(time.monotonic() - killed_at)
    print(f"Takeover after kill -9, {KEYS:,} keys: {', '.join(f'{s:.1f}' for s in waits)} s")


def main():
    with rig() as (deploy, data):
        steady_state(deploy, data, "Repartitioned", client="confluent")
        steady_state(deploy, data, "Keyed input", client="confluent", input_is_keyed=True)
        steady_state(deploy, data, "Repartitioned, on kafka-python")
        takeover(deploy)


if __name__ == "__main__":
    main()
