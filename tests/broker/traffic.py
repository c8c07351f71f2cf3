"""Simulated events, and a producer that keeps sending them."""

import itertools
import json
import math
import random
import threading
import time

from tests.broker.waiting import PATIENCE

BY_PUMP = {"key": "pump", "time": "t"}


def readings(count=None, pumps=12, seed=0):
    """Yield events of pumps that each report once a minute, with a spike now and then."""
    rng = random.Random(seed)
    for index in itertools.islice(itertools.count(), count):
        minute, pump = divmod(index, pumps)
        flow = 10 + pump % 7 + math.sin(minute / 20) + rng.gauss(0, 0.3)
        pressure = flow / 5 + rng.gauss(0, 0.05) + (40 if rng.random() < 0.002 else 0)
        yield {
            "pump": f"pump-{pump}",
            "t": 1_736_121_600 + 60 * minute,
            "flow": round(flow, 4),
            "pressure": round(pressure, 4),
        }


class Traffic:
    """Sends `events` at about `rate` a second while it is entered. `sent` lists them."""

    def __init__(self, deployment, events=None, rate=400):
        self.sent = []
        self._topic, self._events, self._rate = deployment.input, events or readings(), rate
        self._failures = []
        self._producer = deployment.topics.producer(reconnect_backoff_max_ms=500)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._send)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        assert self._producer.flush(PATIENCE) == 0
        assert not self._failures

    def _note(self, error, _):
        if error:
            self._failures.append(error)

    def _send(self):
        started = time.monotonic()
        while not self._stopping.wait(started + len(self.sent) / self._rate - time.monotonic()):
            for event in itertools.islice(self._events, 10):
                value = json.dumps(event)
                self._producer.produce(self._topic, value, event["pump"], on_delivery=self._note)
                self.sent.append(event)
            self._producer.poll(0)
