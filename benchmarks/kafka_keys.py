"""A worker with 100,000 warm one-field time series, beside one with 100."""

import statistics
import sys
import time

from benchmarks.kafka_parts.rig import peak_memory, processor_seconds, rig, seconds_an_event, warm
from tests.broker.waiting import wait_for

FEW, MANY = 100, 100_000
# Snapshots reach their steady rate only once a worker has its longest replay behind it.
EVENTS, SETTLING_RUNS, PAIRS = 200_000, 4, 3


def restored(pipeline, after):
    """Start a worker, and report what it takes from its assignment until it is ready."""
    worker = pipeline.start().wait_to_say("assigned")
    started, used = time.monotonic(), processor_seconds(worker.process)
    wait_for(lambda: worker.said("ready"), "the restore", seconds=900, pause=0.1)
    print(
        f"{MANY:,} keys restored after {after}: {time.monotonic() - started:.0f} s "
        f"({processor_seconds(worker.process) - used:.0f} s of processor time), "
        f"{peak_memory(worker.process) / 1e9:.2f} GB",
        flush=True,
    )
    return worker


def main(client="kafka-python"):
    kafka = {"client": client, "input_is_keyed": True}
    with rig() as (deploy, _), deploy(**kafka) as few, deploy(**kafka) as many:
        small, large = warm(few, FEW, 1), warm(many, MANY, 1)
        worker = restored(many, "a clean stop")
        runs = [(many, worker.process, large, EVENTS), (few, few.start().process, small, EVENTS)]
        seconds_an_event(*runs[1])
        for _ in range(SETTLING_RUNS):
            seconds_an_event(*runs[0])
        times = [[seconds_an_event(*run) for run in runs] for _ in range(PAIRS)]
        at_many, at_few = (1e6 * statistics.median(side) for side in zip(*times, strict=True))
        ratio = statistics.median(first / second for first, second in times)
        print(f"{at_many:.1f} µs an event; with {FEW} keys: {at_few:.1f} µs; {ratio:.1f}x the cost")
        print(f"Peak memory: {peak_memory(worker.process) / 1e9:.2f} GB", flush=True)
        worker.kill()
        restored(many, "kill -9, with the longest replay")


if __name__ == "__main__":
    main(*sys.argv[1:])
