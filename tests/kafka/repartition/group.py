"""One to three simulated workers that forward three input partitions to one shard."""

import json
from bisect import bisect_right

from streamgen.kafka.clients.interface import Partition
from streamgen.kafka.records.outgoing import Outgoing
from tests.kafka.simulation import KAFKA, Simulation

INPUTS = [Partition("in", number) for number in range(3)]


class Group:
    """Each turn, one worker reads a random amount, and hears some of the others' reports.

    Any commit may be followed by a crash and a rebalance. `log` holds each event after its
    partition and the second at which it is sent.
    """

    def __init__(self, log, rng, is_live, **sections):
        self.simulation = Simulation(inputs=3, kafka=KAFKA | {"input_is_keyed": False}, **sections)
        self.rng, self.now, self.most_held = rng, 0.0 if is_live else 1e6, 0
        self.log = {at: [own[1:] for own in log if own[0] == at.number] for at in INPUTS}
        self.positions = dict.fromkeys(INPUTS, 0)
        self.rebalance()

    def rebalance(self):
        owners = {at: self.rng.randrange(3) for at in INPUTS}
        shares = [{at: self.positions[at] for at in INPUTS if owners[at] == n} for n in range(3)]
        forwarders = [self.simulation.forwarder(share, self.now) for share in shares if share]
        self.owners = {at: own for own in forwarders for at in own.partitions}
        self.heard = dict.fromkeys(forwarders, len(self.simulation.written["p-offsets"]))
        for forwarder in forwarders:
            forwarder.expect(self.ends(), self.now)

    def ends(self):
        return {at: bisect_right(own, self.now, key=lambda e: e[0]) for at, own in self.log.items()}

    def run(self):
        rng, quiet = self.rng, 0
        while quiet < 30:
            self.now += rng.choice([0.1, 0.5, 2, 6, 20, 20, 400])
            self.commit(rng.choices(INPUTS, (1, 3, 6))[0])
            is_read = all(self.positions[at] == len(self.log[at]) for at in INPUTS)
            is_over = is_read and not any(own.is_waiting for own in self.heard)
            quiet = quiet + 1 if is_over else 0
            if rng.random() < 0.03:
                self.simulation.crash()
                self.rebalance()
        while self.simulation.shard.is_busy:
            self.commit(INPUTS[0])
        return self.simulation

    def commit(self, at):
        rng, forwarder, ends, polled = self.rng, self.owners[at], self.ends(), {}
        if at not in forwarder.far_ahead():
            end = min(self.positions[at] + rng.choice([1, 30, 700]), ends[at])
            polled[at] = [self.record(at, n) for n in range(self.positions[at], end)]
            self.positions[at] = end
        if forwarder.needs_ends(self.now):
            forwarder.expect(ends, self.now)
        news = self.simulation.written["p-offsets"][self.heard[forwarder] :]
        forwarder.hear(news := news[: rng.choice([0, 2, 1_000, 1_000])], self.now)
        self.heard[forwarder] += len(news)
        outgoing = Outgoing(self.simulation.topology)
        forwarder.forward(polled, self.positions, outgoing, self.now)
        forwarder.checkpoint({own: self.positions[own] for own in forwarder.partitions}, outgoing)
        messages = outgoing.outbox.pop(Partition("p-repartition", 0), [])
        self.simulation.score(messages, outgoing, save_one)
        held = self.simulation.shard._merger._held.values()
        self.most_held = max(self.most_held, sum(map(len, held)))

    def record(self, at, offset):
        sent, event = self.log[at][offset]
        return offset, None, json.dumps(event).encode(), int(1000 * sent), None


def save_one(shard):
    if shard.operator.table.unsaved:
        shard.save_oldest()
