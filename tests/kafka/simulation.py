"""A shard with lists for topics, so that it can be crashed at every commit in a second or two."""

import json

from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.state.shard import Shard
from streamgen.kafka.state.snapshots import StoredPartition
from streamgen.kafka.topics.names import topic_names
from streamgen.kafka.topics.survey import Topology
from streamgen.pipeline.config.settings import build_config
from tests.broker.traffic import BY_PUMP

KAFKA = {"bootstrap_servers": "unused", "input": "in", "output": "out", "input_is_keyed": True}


class Simulation:
    """`written` holds each topic's committed (key, value) pairs."""

    def __init__(self, value_limit=1 << 20, **sections):
        self._settings = {"name": "p", "kafka": KAFKA, "events": BY_PUMP} | sections
        self.config = build_config(self._settings)
        names = topic_names(self.config)
        counts, limits = (dict.fromkeys(names.written, size) for size in (1, value_limit))
        self.topology = Topology(names, counts, limits, can_replay=True)
        self.records, self.written = [], {topic: [] for topic in names.written}
        self.shard = Shard(self.config, 0, 1)

    def commit(self, events, save=lambda shard: None, key=None):
        outgoing, start = Outgoing(self.topology), len(self.records)
        values = enumerate((json.dumps(event).encode() for event in events), start)
        self.records += [(offset, key, value, 0, None) for offset, value in values]
        self.shard.process(self.records[start:], outgoing)
        self.shard.offset = len(self.records)
        save(self.shard)
        return self._write(outgoing)

    def _write(self, outgoing):
        self.shard.seal(outgoing)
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
        assert len(self.shard.road.table.entries) == head.keys
        for must_commit in self.shard.adopt() if self.shard.is_outdated else ():
            if must_commit:
                self._write(Outgoing(self.topology))

    def compacted_state(self):
        return {key: value for key, value in dict(self.written["p-state"]).items() if value}

    def values(self, topic):
        return [json.loads(value) for _, value in self.written[topic]]


def save_all(shard):
    while shard.unsaved:
        shard.save_oldest()
