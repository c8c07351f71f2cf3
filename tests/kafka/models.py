"""Users' own models, for tests."""

import random

from river import base


class Hoarder(base.AnomalyDetector):
    """As large as its last event says, in bytes that do not compress. It chokes on a negative."""

    def __init__(self):
        self.hoard, self.seen = b"", 0

    def score_one(self, x):
        return self.seen + sum(self.hoard[::1000])

    def learn_one(self, x):
        self.seen += 1
        self.hoard = random.Random(self.seen).randbytes(int(x["size"]))


class Faltering(Hoarder):
    """It raises `fault`, while there is one, whatever the event."""

    fault = None

    def score_one(self, x):
        if Faltering.fault and self.seen >= 5:
            raise Faltering.fault
        return self.seen
