"""`make soak [KILLS=100]`: kill workers under load, and compare every result with `score`."""

import random
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.broker import crashes
from tests.broker.deployment import Deployment
from tests.broker.server import Broker
from tests.broker.traffic import BY_PUMP, Traffic, readings

KILLS = [crashes.kill_at_random, crashes.kill_in_checkpoint, crashes.kill_in_restore]


def main(kills=100, seed=0):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as name, Broker(folder := Path(name)) as broker:
        pipeline = Deployment(broker.address, folder, 4, events=BY_PUMP, kafka=crashes.HASTY)
        with closing(pipeline):
            with Traffic(pipeline, readings(pumps=200)) as traffic:
                for number in range(1, kills + 1):
                    # Half of the time another worker is there to take over.
                    if number % 10 == 1:
                        companion = pipeline.start()
                    elif number % 10 == 6:
                        companion.stop()
                    kill, client = rng.choice(KILLS), rng.choice(["kafka-python", "confluent"])
                    pipeline.environment["STREAMGEN_KAFKA__CLIENT"] = client
                    kill(pipeline, pipeline.start(), rng)
                    print(f"{number}: {kill.__name__}, {client}", flush=True)
                pipeline.start().wait_to_score()
            pipeline.assert_exactly_once(traffic.sent)
            pipeline.workers.clear()  # their logs matter only after a failure
    print(f"{len(traffic.sent):,} events, {kills} kills: each result is there once, and exact")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
