"""`make upgrade`: the last release's workers stop in mid-stream, and today's carry on; and back."""

import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from streamgen.core.times import parse_time
from tests.broker.deployment import Deployment
from tests.broker.traffic import BY_PUMP, readings
from tests.broker.waiting import wait_for
from tests.pipeline.streams import START, merged, requests

RELEASED = "c0c1552"
HOSTS, MINUTES, FAULT = 6, 420, range(300, 360)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which `python -m streamgen` is that release."""
    folder, root = tmp_path_factory.mktemp("released"), Path(__file__).parents[2]
    archive = subprocess.check_output(["git", "-C", root, "archive", RELEASED, "streamgen"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}


def host(number):
    def slow(at, route):
        return 1 + 9 * (number == 0) * (at >= FAULT.start) * (at < FAULT.stop)

    return requests(MINUTES, number, f"h{number}", rate=100, slow=slow)


def minute(time):
    return int(parse_time(time) - START) // 60


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_windows_peers_an_incident_and_a_backlog_carry_over(broker, tmp_path, released, client):
    events = merged(*map(host, range(HOSTS)))
    sections = {"events": {"key": "service", "time": "t", "peers": True}, "window": "1m"}
    with closing(Deployment(broker.address, tmp_path, 3, **sections)) as pipeline:
        topics, name, today = pipeline.topics, pipeline.name, pipeline.environment

        def send(first, last):
            pipeline.send((e for e in events if first <= minute(e["t"]) < last), "service")

        def changes():
            found = topics.read_json(f"{name}-incidents", 0)
            return [own for own in found if own["key"] == "h0" and minute(own["start"]) in FAULT]

        pipeline.environment = today | released
        old = [pipeline.start(), pipeline.start()]
        send(0, FAULT.start + 10)
        for worker in old:
            assert "warnings_total" not in worker.wait_to_say("ready").get("/metrics")[1]
        incident = wait_for(changes, "the incident", pause=1)[0]["id"]
        for worker in old:
            worker.stop()

        # An open transaction keeps the worker from reading what it forwards.
        blocker = topics.producer(transactional_id=f"blocker-{name}")
        blocker.init_transactions()
        blocker.begin_transaction()
        for number in range(3):
            blocker.produce(f"{name}-repartition", b"never committed", partition=number)
        blocker.flush()
        send(FAULT.start + 10, FAULT.stop - 10)
        last = pipeline.start()
        wait_for(lambda: not topics.lag(name, pipeline.input), "the input to be forwarded", pause=1)
        last.stop()
        blocker.abort_transaction()
        assert topics.lag(name, f"{name}-repartition") > 10_000
        assert changes()[-1]["end"] is None

        pipeline.configure(kafka={"client": client})
        pipeline.environment = today
        send(FAULT.stop - 10, MINUTES)
        new = [pipeline.start(), pipeline.start()]
        pipeline.results(HOSTS * (MINUTES - 3))
        for worker in new:
            worker.wait_to_say("ready").stop()

        results = [own for own in pipeline.results() if minute(own["time"]) < MINUTES - 3]
        counts = Counter((e["service"], minute(e["t"])) for e in events)
        found = [((own["key"], minute(own["time"])), own["measures"]["count"]) for own in results]
        assert sorted(found) == sorted(own for own in counts.items() if own[0][1] < MINUTES - 3)
        assert not any(own["warming_up"] for own in results if minute(own["time"]) > FAULT.start)
        assert {own["id"] for own in changes()} == {incident}
        assert [own["status"] for own in changes()].count("opened") == 1
        assert changes()[-1]["end"] is not None
        assert topics.read_json(f"{name}-dead-letters", 0) == []


@pytest.mark.parametrize("is_keyed", [True, False])
def test_the_last_release_goes_on_from_its_own_export(broker, tmp_path, released, is_keyed):
    events, state = list(readings(3_600)), tmp_path / "before.state"
    sections = {"events": BY_PUMP, "kafka": {"input_is_keyed": is_keyed}}
    with closing(Deployment(broker.address, tmp_path, 2, **sections)) as pipeline:
        today = pipeline.environment
        pipeline.environment = today | released
        pipeline.send(events[:2_400])
        pipeline.work_through(2_400)
        pipeline.command("state", "export", "PIPELINE", state)

        pipeline.environment = today
        pipeline.send(events[2_400:3_000])
        pipeline.work_through(3_000)

        pipeline.environment = today | released
        assert "newer streamgen" in pipeline.start().refusal()
        pipeline.output += "-again"
        kafka = {"output": pipeline.output} | ({} if is_keyed else {"start": "latest"})
        pipeline.configure(name=f"{pipeline.name}-again", kafka=kafka)
        pipeline.command("state", "seed", "PIPELINE", state)
        worker = pipeline.start().wait_to_say("ready")
        pipeline.send(events[3_000:])
        results = pipeline.results(count := 1_200 if is_keyed else 600)
        worker.stop()
        assert len(pipeline.results()) == count
        assert not any(result["warming_up"] for result in results)
