"""Without windows: keys whose events lie in every partition, through several forwarders."""

import json
import random

import pytest

from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.repartition import reports
from streamgen.kafka.repartition.merger import Merger
from streamgen.pipeline.results import encode_result
from tests.broker.deployment import by_key
from tests.broker.traffic import readings
from tests.kafka.repartition.group import INPUTS, Group
from tests.kafka.simulation import KAFKA, Simulation, save_all
from tests.pipeline.driver import Driver
from tests.seeds import shifted


def spread(events, rng):
    """One partition has a tenth of the events, and several events share each timestamp."""
    return [(rng.choices(range(3), (1, 4, 5))[0], n // 7, event) for n, event in enumerate(events)]


def scored(simulation, events):
    driver = Driver(simulation.config)
    return by_key([json.loads(encode_result(driver.score(event, {}))) for event in events])


@pytest.mark.parametrize("seed", range(4))
def test_a_backlog_is_scored_in_order_and_little_of_it_is_held(monkeypatch, seed):
    monkeypatch.setattr(reports, "MOST_HELD_BYTES", 50_000)
    rng, events = random.Random(shifted(seed)), list(readings(12_000, pumps=3))
    group = Group(spread(events, rng), rng, is_live=False)
    simulation = group.run()
    assert by_key(simulation.values("out")) == scored(simulation, events)
    assert all(change["kind"] != "silence" for change in simulation.values("p-incidents"))
    # Each of three partitions may be paused at the limit, and one read past it.
    assert group.most_held < 3 * (2 * 50_000 / reports.OVERHEAD_BYTES + 700)


def test_a_timestamp_far_ahead_delays_its_partition_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(reports, "MOST_HELD_BYTES", 50_000)
    rng, events = random.Random(shifted()), list(readings(6_000, pumps=3))
    group = Group([(n % 3, n, event) for n, event in enumerate(events)], rng, is_live=False)
    record = group.record
    group.record = lambda at, n: (*record(at, n)[:3], 2**42, None) if n == 500 else record(at, n)
    simulation = group.run()
    assert by_key(simulation.values("out")) == scored(simulation, events)


def test_live_events_wait_for_no_other_worker():
    events = list(readings(3, pumps=3))
    group = Group([(1, 5, event) for event in events], random.Random(0), is_live=True)
    simulation, at = group.simulation, INPUTS[1]
    forwarder, outgoing = simulation.forwarder({at: 0}), Outgoing(simulation.topology)
    forwarder.expect(dict.fromkeys(INPUTS, 0), 0.0)
    forwarder.forward({at: [group.record(at, n) for n in range(3)]}, {at: 3}, outgoing, 5.0)
    messages = outgoing.outbox.pop(("p-repartition", 0))
    assert simulation.score(messages, outgoing, lambda shard: None)["events"] == 3


def test_a_key_that_stops_twice_in_a_backlog_is_missed_twice():
    rng = random.Random(shifted())
    events = [
        event
        for n, event in enumerate(readings(1_200, pumps=4))
        if event["pump"] != "pump-0" or not (400 < n < 600 or n > 900)
    ]
    simulation = Group([(1, 0, event) for event in events], rng, is_live=False).run()
    silences = [own for own in simulation.values("p-alerts") if own.get("kind") == "silence"]
    assert [silence["key"] for silence in silences] == ["pump-0"] * 2


class Two:
    """Two forwarders and a shard, each of which moves only when it is told to."""

    def __init__(self, *ends):
        self.simulation = Simulation(
            inputs=3, kafka=KAFKA | {"input_is_keyed": False}, keys={"silence": False}
        )
        self.ends, self.positions, self.log = dict(zip(INPUTS, ends, strict=True)), {}, []
        self.first, self.second = self.take_over(0, 2), self.take_over(1)

    def take_over(self, *numbers):
        starts = {INPUTS[n]: self.positions.setdefault(INPUTS[n], 0) for n in numbers}
        (forwarder := self.simulation.forwarder(starts)).expect(self.ends, 0.0)
        return forwarder

    def forward(self, forwarder, number, timestamps):
        at, outgoing = INPUTS[number], Outgoing(self.simulation.topology)
        records = [
            (offset, None, b'{"pump": "p", "t": %d, "v": 1}' % stamp, stamp, None)
            for offset, stamp in enumerate(timestamps, self.positions[at])
        ]
        self.positions[at] += len(records)
        forwarder.hear(written := self.simulation.written["p-offsets"], 0.0)
        forwarder.forward({at: records}, self.positions, outgoing, 0.0)
        forwarder.checkpoint({at: self.positions[at]}, outgoing)
        written += [message[:2] for message in outgoing.outbox["p-offsets", 0]]
        self.log += outgoing.outbox["p-repartition", 0]


@pytest.mark.parametrize("is_taken_over", [False, True])
def test_a_sparse_partition_lets_a_dense_one_go_a_little_at_a_time(is_taken_over):
    two, merger = Two(10**6, 20, 0), Merger(by_time=False)
    two.forward(two.first, 0, range(20_000))
    two.forward(two.take_over(0, 1, 2) if is_taken_over else two.second, 1, range(0, 19_999, 1_000))
    sizes = [len(merger.take([(n, *own[:2], 0, None)])) for n, own in enumerate(two.log)]
    assert sum(sizes) > 18_000
    assert max(sizes) < 2.1 * reports.EVENTS_A_RELEASE


def test_a_restore_still_holds_an_event_that_waited_behind_a_later_one():
    two = Two(0, 1, 0)
    two.forward(two.first, 0, [2_000] * 1_000)
    two.forward(two.first, 0, [1_990])
    two.forward(two.second, 1, [1_995])
    two.forward(two.first, 0, [])
    simulation = two.simulation
    for part in two.log[:-1], two.log[-1:]:
        simulation.score(part, Outgoing(simulation.topology), save_all)
        simulation.crash()
    assert len(simulation.values("out")) == 1_002
