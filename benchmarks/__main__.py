"""Run every speed benchmark, or those named. Each gets a process of its own."""

import subprocess
import sys

NAMES = (
    "startup",
    "detector",
    "cycles",
    "files",
    "fleet",
    "library",
    "kafka_throughput",
    "kafka_shapes",
    "kafka_codecs",
    "kafka_service",
    "kafka_keys",
    "dashboard",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark is called {unknown.pop()}; there are {', '.join(NAMES)}")
for name in sys.argv[1:] or NAMES:
    print(f"== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
