"""Several workers that share the repartition step, on the real broker."""

import json
import time
from unittest import mock

import pytest

from streamgen.kafka.repartition import interleaver
from streamgen.kafka.repartition.by_timestamp import BACKLOG_SECONDS
from tests.broker.deployment import by_key
from tests.broker.traffic import BY_PUMP, readings
from tests.broker.waiting import PATIENCE, wait_for
from tests.kafka.inline import command, running
from tests.pipeline.streams import START

pytestmark = [pytest.mark.broker]


def start_sharing(pipeline, count, partitions_each):
    workers = [pipeline.start() for _ in range(count)]

    def share_the_work():
        shares = ["".join(worker.said("assigned")[-1:]) for worker in workers]
        is_ready = all(worker.get("/readyz")[0] == 200 for worker in workers)
        return is_ready and {share.count("repartition") for share in shares} == {partitions_each}

    wait_for(share_the_work, "every worker to have partitions", pause=0.2)
    return workers


def send_spread(pipeline, events, partitions):
    """Put every key's events in all partitions."""
    producer = pipeline.topics.producer()
    for index, event in enumerate(events):
        producer.produce(pipeline.input, json.dumps(event), partition=index % partitions)
    assert producer.flush(PATIENCE) == 0


def send_a_backlog(pipeline, events, partitions):
    for worker in pipeline.workers:
        worker.freeze()
    send_spread(pipeline, events, partitions)
    time.sleep(BACKLOG_SECONDS)
    for worker in pipeline.workers:
        worker.thaw()


@pytest.mark.parametrize("window", [None, "1h"])
def test_three_workers_each_forward_a_third_and_stay_exact_through_a_kill(deploy, window):
    kafka = {"client": "confluent", "session_timeout": 6}
    pipeline = deploy(partitions=6, events=BY_PUMP, kafka=kafka, window=window)
    workers, events = start_sharing(pipeline, 3, 2), list(readings(24_000, pumps=7))

    def forwarded():
        return [worker.metric("forwarded_events_total") for worker in workers]

    send_a_backlog(pipeline, events[:12_000], 6)
    wait_for(lambda: sum(forwarded()) == 12_000, "the first half", pause=0.2)
    assert forwarded() == [4_000] * 3
    send_a_backlog(pipeline, events[12_000:], 6)
    time.sleep(0.1)
    next(worker for worker in workers if "-in[0]" in worker.said("assigned")[-1]).kill()
    expected = pipeline.score(events)
    expected = expected[: -2 * 7] if window else expected  # the last windows stay open
    results = pipeline.results(len(expected))
    assert by_key([r for r in results if r["time"] <= expected[-1]["time"]]) == by_key(expected)


def test_a_backlog_keeps_its_order_over_both_clients_and_live_events_wait_for_a_worker(deploy):
    pipeline, events = deploy(partitions=4, events=BY_PUMP), list(readings(6_000, pumps=5))
    first = pipeline.start()
    pipeline.environment["STREAMGEN_KAFKA__CLIENT"] = "confluent"
    start_sharing(pipeline, 1, 2)
    first.wait_to_say("ready")
    send_a_backlog(pipeline, events[:5_960], 4)
    pipeline.results(5_960)
    first.freeze()
    send_spread(pipeline, events[5_960:5_964], 4)  # of four keys, so their order is no matter
    time.sleep(4 * BACKLOG_SECONDS + 1)
    send_spread(pipeline, events[5_964:], 4)
    time.sleep(BACKLOG_SECONDS)
    first.thaw()
    assert by_key(pipeline.results(6_000)) == by_key(pipeline.score(events))


def test_an_export_and_a_seeding_lose_no_event_that_was_held(deploy, tmp_path):
    pipeline, state = deploy(partitions=2, events=BY_PUMP, window="1m"), tmp_path / "all.state"
    events = [{"pump": f"p{n % 5}", "t": START + n / 10, "v": 1} for n in range(3_000)]
    with mock.patch.object(interleaver, "_LINGER_SECONDS", 1e6), running(pipeline):
        send_spread(pipeline, events[:1_000], 2)
        pipeline.topics.read(regrouped := f"{pipeline.name}-repartition", 1_000)
        wait_for(lambda: not pipeline.topics.lag(pipeline.name, regrouped), "them to be held")
    command(pipeline, "state", "export", "PIPELINE", state)
    pipeline.topics.admin("delete_topics", [topic := f"{pipeline.name}-state"])
    wait_for(lambda: not pipeline.topics.partitions(topic), "the topic to go", pause=0.2)
    command(pipeline, "state", "seed", "PIPELINE", state)
    send_spread(pipeline, events[1_000:], 2)
    with running(pipeline):
        results = pipeline.results(4 * 5)
    assert {result["measures"]["count"] for result in results} == {120}
    assert min(result["time"] for result in results) == "2025-01-06T00:00:00+00:00"
