"""A shard with lists for topics, so that it can be crashed at every commit in a second or two."""

import json

from streamgen.kafka.clients.interface import Partition
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.repartition.forwarder import Forwarder
from streamgen.kafka.state.shard import Shard
from streamgen.kafka.state.snapshots import StoredPartition
from streamgen.kafka.topics.names import topic_names
from streamgen.kafka.topics.survey import Topology
from streamgen.pipeline.config.settings import build_config
from tests.broker.traffic import BY_PUMP

KAFKA = {"bootstrap_servers": "unused", "input": "in", "output": "out", "input_is_keyed": True}


class Simulation:
    """`written` holds each topic's committed (key, value) pairs."""

    def __init__(self, value_limit=1 << 20, inputs=1, **sections):
        self._settings = {"name": "p", "kafka": KAFKA, "events": BY_PUMP} | sections
        self.config = build_config(self._settings)
        names = topic_names(self.config)
        counts, limits = (dict.fromkeys(names.written, size) for size in (1, value_limit))
        self.topology = Topology(names, counts | {names.input: inputs}, limits, can_replay=True)
        self.records, self.written = [], {topic: [] for topic in names.written}
        self.shard, self._polled = Shard(self.config, 0, 1), 0
        self._forwarder, self._forwarded = None, 0

    def commit(self, events, save=lambda shard: None, key=None):
        """Score `events` in one transaction, as far as they fit in one."""
        outgoing = Outgoing(self.topology)
        messages = [(key, json.dumps(event).encode(), None) for event in events]
        if self.topology.names.repartition:
            messages = self.forward(messages, outgoing)
        return self.score(messages, outgoing, save)

    def score(self, messages, outgoing, save):
        start = len(self.records)
        self.records += [
            (at, key, value, 0, None) for at, (key, value, _) in enumerate(messages, start)
        ]
        shard = self.shard
        shard.process(self.records[self._polled :], outgoing)
        self._polled = len(self.records)
        if not shard.is_busy:
            shard.offset = self._polled
        save(shard)
        return self._write(outgoing)

    def obey(self, command):
        while self.shard.is_busy:
            self.commit([])
        self.shard.obey(command, self.shard.commands_from, outgoing := Outgoing(self.topology))
        self._write(outgoing)

    def tick(self, notice):
        self.shard.tick(notice, outgoing := Outgoing(self.topology))
        return self._write(outgoing)

    def forward(self, messages, outgoing):
        at, start = Partition("in", 0), self._forwarded
        records = [(n, key, value, 0, None) for n, (key, value, _) in enumerate(messages, start)]
        self._forwarded += len(records)
        self._forwarder = self._forwarder or self.forwarder({at: start})
        self._forwarder.forward({at: records}, {at: self._forwarded}, outgoing, 0.0)
        self._forwarder.checkpoint({at: self._forwarded}, outgoing)
        return outgoing.outbox.pop(Partition("p-repartition", 0), [])

    def forwarder(self, starts, now=0.0):
        """Return one that takes over from what has been committed."""
        stored = dict(self.written[self.topology.names.offsets]).items()
        return Forwarder(self.config, self.topology, starts, stored, now)

    def _write(self, outgoing):
        self.shard.checkpoint(outgoing)
        for partition, messages in outgoing.outbox.items():
            self.written[partition.topic] += [(key, value) for key, value, _ in messages]
        return outgoing.counts()

    def crash(self, **sections):
        """Restore as a new worker would, whose settings have `sections` in place of the old."""
        self._settings |= sections
        self.config = build_config(self._settings)
        self.shard = Shard(self.config, 0, 1)
        state = StoredPartition(self.shard.state_partition)
        state.add([(0, key, value, 0, None) for key, value in self.written["p-state"]])
        head = state.head()
        self.shard.recall(state, head)
        for key in state.keys():  # noqa: SIM118 - not a dict
            self.shard.load(state, key)
        self.shard.replay(self.records[head.replay_from : head.offset])
        self.shard.finish_restore(state, head)
        self._polled = head.offset
        assert len(self.shard.operator.table.entries) == head.keys
        for must_commit in self.shard.adopt() if self.shard.is_outdated else ():
            if must_commit:
                self._write(Outgoing(self.topology))

    def compacted_state(self):
        return {key: value for key, value in dict(self.written["p-state"]).items() if value}

    def values(self, topic):
        return [json.loads(value) for _, value in self.written[topic]]


def save_all(shard):
    while shard.operator.table.unsaved:
        shard.save_oldest()
