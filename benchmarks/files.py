"""`streamgen score` on JSON Lines, beside a bare loop that parses each line and writes it again.

100 time series of six fields. Each side is a process of its own, and its time on a tiny file is
taken off, so that start-up does not count.
"""

import itertools
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

from benchmarks.kafka_parts.rig import events
from benchmarks.timing import Comparison

KEYS, FIELDS, EVENTS, PAIRS = 100, 6, 300_000, 3
BARE_LOOP = """
import sys, orjson
with open(sys.argv[1], "rb") as lines, open(sys.argv[2], "wb") as out:
    for line in lines:
        out.write(orjson.dumps(orjson.loads(line)) + b"\\n")
"""


def seconds(*arguments):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    return used() - before


def main():
    with tempfile.TemporaryDirectory() as folder:
        large, tiny, out = (Path(folder, f"{name}.jsonl") for name in ("large", "tiny", "out"))
        lines = [orjson.dumps(e) + b"\n" for e in itertools.islice(events(KEYS, FIELDS), EVENTS)]
        large.write_bytes(b"".join(lines))
        tiny.write_bytes(b"".join(lines[:10]))
        for flags in ([], ["--window", "6h"]):
            score = ["-m", "streamgen", "score", "--key", "pump", "--time", "t", "-o", out, *flags]
            sides = (
                lambda path, score=score: seconds(*score, path),
                lambda path: seconds("-c", BARE_LOOP, path, out),
            )
            sides[0](tiny)
            times = [[(run(large) - run(tiny)) / EVENTS for run in sides] for _ in range(PAIRS)]
            medians = map(statistics.median, zip(*times, strict=True))
            ratio = statistics.median(own / bare for own, bare in times)
            line = Comparison(*medians, ratio).line(" ".join(["score", *flags]), "the bare loop")
            print(f"{line} its time", flush=True)


if __name__ == "__main__":
    main()
