"""Each module measures streamgen beside a peer: `python -m benchmarks.NAME`."""
