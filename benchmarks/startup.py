"""Wall time from a command's start to its end: help, the first compilation, and a small file."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(arguments, cache, runs):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "streamgen", *arguments],
            env=os.environ | {"STREAMGEN_CACHE_DIR": cache},
            capture_output=True,
            check=True,
        )
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.csv")
        small.write_text(
            "t,v\n" + "".join(f"{1.7e9 + i:.0f},{i * 37 % 101}\n" for i in range(1000))
        )
        score = ["score", str(small), "--time", "t"]
        print(f"streamgen --help: {seconds(['--help'], folder, 5):.2f} s")
        print(f"1,000 rows, compiling first: {seconds(score, folder, 1):.1f} s")
        print(f"1,000 rows, with cached kernels: {seconds(score, folder, 5):.2f} s")


if __name__ == "__main__":
    main()
