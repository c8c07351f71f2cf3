"""A worker's processor time for each shape of event, as a ratio to flat JSON numbers.

It runs on a real broker, with confluent-kafka and `input_is_keyed`. Peers are always repartitioned,
and then so is the flat JSON. The arguments name the shapes to time, or else all that are JSON are.
"""

import itertools
import statistics
import sys

from benchmarks.kafka_parts.rig import rig, seconds_an_event
from benchmarks.shapes import BY_PUMP, SHAPES
from benchmarks.timing import Comparison

EVENTS, PAIRS = 40_000, 5


def timer(pipeline, shape):
    """Start a worker, warm its models, and return a function that gives its seconds an event."""
    pipeline.configure(**shape.sections)
    worker, stream, count = pipeline.start(), shape.make(), EVENTS * shape.scale

    def run():
        has_results = "window" not in shape.sections
        return seconds_an_event(pipeline, worker.process, stream, count, has_results)

    run()
    return run


def main(*names):
    usual = (name for name, own in SHAPES.items() if own.suffix == ".jsonl")
    usual = (name for name in usual if next(SHAPES[name].make()).keys() >= set(BY_PUMP.values()))
    with rig() as (deploy, _):
        for name in names or itertools.islice(usual, 1, None):
            kafka = {"client": "confluent", "input_is_keyed": name != "peers"}
            with deploy(**kafka) as pipeline, deploy(**kafka) as reference:
                own, flat = timer(pipeline, SHAPES[name]), timer(reference, SHAPES["flat JSON"])
                times = [(own(), flat()) for _ in range(PAIRS)]
            medians = map(statistics.median, zip(*times, strict=True))
            ratio = statistics.median(ours / theirs for ours, theirs in times)
            print(Comparison(*medians, ratio).line(name, "flat JSON"), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
