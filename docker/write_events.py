"""Write the demo's events to a file for the replayer: write_events.py PATH [STEPS]."""

import gzip
import json
import sys
from itertools import chain, islice

from streamgen.cli.demo.events import steps


def main(path: str, count: str = "15000") -> None:
    with gzip.open(path, "wt") as stream:
        for event in chain.from_iterable(islice(steps(), int(count))):
            print(json.dumps(event), file=stream)


if __name__ == "__main__":
    main(*sys.argv[1:])
