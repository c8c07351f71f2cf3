"""`make soak [KILLS=100]`: kill workers and brokers, and compare every result with `score`."""

import random
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from confluent_kafka.admin import AdminClient

from tests.broker import crashes
from tests.broker.deployment import Deployment
from tests.broker.server import Broker, three_brokers
from tests.broker.traffic import BY_PUMP, Traffic, readings
from tests.broker.waiting import PATIENCE, wait_for

KILLS = [crashes.kill_at_random, crashes.kill_in_checkpoint, crashes.kill_in_restore]


def kill_workers(kills, rng):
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


def kill_brokers():
    """Each broker goes in turn, and so each leader, each coordinator and the controller."""
    with tempfile.TemporaryDirectory() as name, three_brokers(folder := Path(name)) as brokers:
        pipeline = Deployment(",".join(b.address for b in brokers), folder, 0, events=BY_PUMP)
        topics = pipeline.topics
        topics.create(pipeline.input, 6, {"min.insync.replicas": "2"}, copies=3)

        def scored():
            return sum(worker.metric("events_total") for worker in pipeline.workers)

        def score_on():
            target = scored() + 2_000
            wait_for(lambda: scored() >= target, "the workers to score", pause=0.5)

        def is_in_sync():
            names = AdminClient(topics.settings).list_topics(timeout=PATIENCE).topics.values()
            return all(len(p.isrs) == 3 for topic in names for p in topic.partitions.values())

        with closing(pipeline):
            with Traffic(pipeline, readings(pumps=200)) as traffic:
                for client in ("confluent", "kafka-python", "confluent"):
                    pipeline.environment["STREAMGEN_KAFKA__CLIENT"] = client
                    pipeline.start()
                score_on()
                for number, broker in enumerate(brokers, 1):
                    broker.stop()
                    score_on()
                    broker.start()
                    wait_for(is_in_sync, "the broker to catch up", pause=0.5)
                    print(f"broker {number}: scoring went on without it", flush=True)
            pipeline.assert_exactly_once(traffic.sent)
            pipeline.workers.clear()
    print(f"{len(traffic.sent):,} events, 3 brokers killed: each result is there once, and exact")


def main(kills=100, seed=0):
    kill_brokers()
    kill_workers(kills, random.Random(seed))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
