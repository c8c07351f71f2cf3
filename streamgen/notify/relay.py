"""Carrying incidents from the topic to one receiver, through crashes and outages."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

from streamgen.kafka.admin.incident_log import read_changes
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import Assignment, Client, Interrupted, Member, Partition
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.kafka.topics.reading import topic_ends
from streamgen.notify.dispatcher import Dispatcher
from streamgen.notify.feed import Feed
from streamgen.notify.grouping import Grouping
from streamgen.notify.journal import Journal, create_journal
from streamgen.notify.metrics import Status
from streamgen.notify.receiver import Pending, Receiver
from streamgen.pipeline.config.settings import PipelineConfig

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.5


class Relay:
    """Of all the relays to one receiver, the one that is assigned its journal does the work.

    The journal's topic, the consumer group and the transactional id have the same name.
    """

    def __init__(
        self,
        config: PipelineConfig,
        title: str,
        kind: Callable[[PipelineConfig, Pending], Receiver],
        stopping: threading.Event,
    ) -> None:
        self._config, self.title, self._kind, self._stopping = config, title, kind, stopping
        self.status = Status()
        self._incidents = topic_names(config).incidents
        self._name = f"{config.name}-notify-{title}"
        self._journal = Partition(self._name, 0)
        self._came_before_the_topic = False
        # The receiver as it was when Kafka last answered, and when that was.
        self._last: tuple[Receiver, float] | None = None
        kind(config, Pending())  # a wrong setting fails now, even on a relay that stands by

    def run(self) -> None:
        """Work until told to stop. Only a failure that needs a person raises."""
        while not self._stopping.is_set():
            try:
                with closing(connect(kafka_settings(self._config))) as client:
                    if self._wait_for_incidents(client):
                        self._take_part(client)
            except Interrupted as error:
                log.warning("%s; reconnecting", error)
                self.status.note("away")
                self._deliver_without_kafka()
                self._stopping.wait(_WAIT_SECONDS)

    def _wait_for_incidents(self, client: Client) -> bool:
        while not client.partition_count(self._incidents):
            self.status.note("away")
            if not self._came_before_the_topic:
                log.warning("there is no topic %s yet: start `streamgen run`", self._incidents)
                self._came_before_the_topic = True
            if self._stopping.wait(_WAIT_SECONDS):
                return False
        return True

    def _take_part(self, client: Client) -> None:
        create_journal(client, self._config, self._name)
        with closing(client.member(self._name, [self._name])) as member:
            standing_by = None
            while not self._stopping.is_set():
                member.poll(_WAIT_SECONDS / 2, 1)
                if (assignment := member.assignment) is None:
                    self.status.note("away")
                    self._deliver_without_kafka()
                elif self._journal in assignment.partitions:
                    self._lead(client, member, assignment)
                else:
                    self.status.note("standing by")
                    if assignment is not standing_by:
                        standing_by, self._last = assignment, None
                        log.info("standing by: another notifier tells the %s", self.title)

    def _lead(self, client: Client, member: Member, assignment: Assignment) -> None:
        with (
            # First, since it settles any transaction that the last leader left open.
            closing(client.writer(self._name)) as writer,
            closing(client.reader(self._name)) as reader,
        ):
            journal = Journal(self._journal, writer, assignment)
            journal.restore(client)
            receiver = self._kind(self._config, journal.pending)
            dispatcher, offsets = self._recall(client, journal, receiver)
            feed = Feed(client, reader, self._incidents, offsets)
            journal.save(feed.offsets)
            self._came_before_the_topic = False
            log.info("ready to tell the %s", self.title)
            while member.assignment is assignment and not self._stopping.is_set():
                changes = feed.poll()
                if not (is_behind := feed.is_catching_up):
                    self._last = receiver, time.monotonic()
                dispatcher.turn(changes, lambda: journal.save(feed.offsets), is_behind)
                self.status.note("leading", receiver.is_failing)
                member.poll(0, 1)

    def _recall(
        self, client: Client, journal: Journal, receiver: Receiver
    ) -> tuple[Dispatcher, dict[int, int]]:
        """Read the changes up to where news begins. A first start takes up the open incidents."""
        is_new = journal.offsets is None and self._came_before_the_topic
        ends = {} if is_new else topic_ends(client, self._incidents)
        if (saved := journal.offsets) is not None:
            ends = {at: min(end, saved.get(at.number, 0)) for at, end in ends.items()}
        history = [change for change, _ in read_changes(client, self._name, ends)]
        grouping = Grouping(self._config, journal.groups, history)
        if not journal.has_groups:
            grouping.keep_recorded_groups(history)
        dispatcher = Dispatcher(grouping, receiver)
        if saved is not None:
            return dispatcher, saved
        dispatcher.begin(history)
        return dispatcher, {at.number: end for at, end in ends.items()}

    def _deliver_without_kafka(self) -> None:
        """Keep open alerts from expiring, once this is more than a rebalance."""
        if self._last is not None:
            receiver, since = self._last
            if time.monotonic() > since + self._config.notify.resend:
                receiver.deliver()
            self.status.note("away", receiver.is_failing)
