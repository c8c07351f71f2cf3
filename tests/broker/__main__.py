"""`make broker`: a throwaway broker on 127.0.0.1:9092, in the foreground."""

import contextlib
import signal
import socket
import sys
import tempfile
from pathlib import Path

from tests.broker.server import IMPATIENT, Broker, missing_tools

PORT = 9092


def main():
    if reason := missing_tools():
        sys.exit(reason)
    try:
        socket.create_server(("127.0.0.1", PORT)).close()
    except OSError as error:
        sys.exit(f"cannot listen on 127.0.0.1:{PORT}: {error.strerror}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Apache Kafka. The first run fetches its jars with Maven.", flush=True)
    # People expect a first `send` to make its topic, as it does on a broker with Kafka's defaults.
    settings = IMPATIENT | {"auto.create.topics.enable": "true"}
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder), PORT, settings=settings) as broker,
    ):
        print(
            f"Kafka is ready on {broker.address}. Ctrl-C stops it, and drops its data.", flush=True
        )
        broker.wait()


if __name__ == "__main__":
    main()
