"""A worker's processor time for an event, beside its peers, on a real broker.

100 time series of six numbers and a category, in events of about 200 bytes. Beside Quix Streams it
has default settings, so both repartition. Beside the bare loops it has `input_is_keyed`.
"""

import contextlib
import random
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.kafka_parts.rig import PARTITIONS, events, rig, seconds_an_event
from benchmarks.timing import Comparison

KEYS, FIELDS = 100, 6
EVENTS, PAIRS = 60_000, 7
# Processor time comes in ticks of 10 ms, so the cheaper work needs more events.
WINDOWED_EVENTS = 200_000
# `make peers` installs Quix Streams, with the releases that it pins.
PEERS_PYTHON = Path(__file__).parents[1] / ".venv" / "peers" / "bin" / "python"
ROWS = [
    ("kafka-python", None, "copy_loop", "a bare transactional JSON copy loop"),
    ("confluent", None, "quix_trees", "Quix Streams with group_by and HalfSpaceTrees"),
    ("confluent", "6h", "parse_loop", "a bare consume-and-parse loop"),
]


def with_category(stream):
    rng = random.Random(0)
    return (event | {"mode": rng.choice(["run", "run", "idle", "wash"])} for event in stream)


@contextlib.contextmanager
def peer_process(pipeline, module):
    pipeline.topics.create(pipeline.output, PARTITIONS)
    script = Path(__file__).with_name("kafka_parts") / f"{module}.py"
    address = pipeline.settings["kafka"]["bootstrap_servers"]
    python = PEERS_PYTHON if module == "quix_trees" else sys.executable
    command = [python, script, address, pipeline.input, pipeline.output, pipeline.name]
    with subprocess.Popen(command, cwd=pipeline.folder) as process:
        try:
            yield process
        finally:
            process.kill()


def compare(deploy, client, window, module):
    is_keyed = module != "quix_trees"
    with (
        deploy(window, client=client, input_is_keyed=is_keyed) as ours,
        deploy() as theirs,
        peer_process(theirs, module) as peer,
    ):
        sides = [(ours, ours.start().process), (theirs, peer)]
        count = WINDOWED_EVENTS if window else EVENTS
        runs = [(*side, with_category(events(KEYS, FIELDS)), count, not window) for side in sides]
        # The first pair holds the start-up and the models' warm-up.
        times = [[seconds_an_event(*run) for run in runs] for _ in range(1 + PAIRS)][1:]
    medians = map(statistics.median, zip(*times, strict=True))
    return Comparison(*medians, statistics.median(other / own for own, other in times))


def main(*modules):
    with rig() as (deploy, _):
        for client, window, module, peer in ROWS:
            if module in modules or not modules:
                comparison = compare(deploy, client, window, module)
                work = f"Worker on {client}{' with windows' if window else ''}"
                print(f"{comparison.line(work, peer)} ({comparison.ratio:.0%})", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
