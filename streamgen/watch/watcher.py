"""Taking a source through the operator into the store, one commit after another."""

import logging
import queue
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from streamgen.core.durations import HOUR
from streamgen.pipeline.incidents.commands import Command, Confirmation
from streamgen.pipeline.incidents.ledger import Incident
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output
from streamgen.watch.paging import begin_paging, paged_up_to
from streamgen.watch.sources import outage
from streamgen.watch.sources.source import Delivery, Source
from streamgen.watch.steps import Events, Idle, Step, take_step
from streamgen.watch.store.checkpoints import restore, save_checkpoint, save_steps, start_afresh
from streamgen.watch.store.log import StoreLog
from streamgen.watch.store.results import ResultWriter, forget_results

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
# Models are saved once a restart would have to learn so many events for each, and so many in all.
_EVENTS_A_MODEL, _LEAST_EVENTS = 50, 20_000
#: Taking a stored step again costs as much as so many events, besides its own.
_COST_OF_A_STEP = 10
#: While a backlog is read, commits take about this share of the time, and come at most so often.
_SHARE_OF_TIME, _LEAST_SECONDS = 0.05, 1.0


class Watcher:
    """Results, incidents, confirmations, the position and the models' steps commit together."""

    def __init__(self, store: StoreLog, source: Source) -> None:
        config, database = store.config, store.database
        self.source, self.operator = source, Operator(config)
        #: Held while the models change.
        self.lock = threading.Lock()
        self.events, self.is_behind, self.committed_at = 0, True, time.time()
        #: All that the source had at some moment has been committed.
        self.has_caught_up = False
        self._config, self._database, self._log = config, database, store
        if not database.has("begun"):  # so a mistyped key or query can be put right
            start_afresh(database)
        has_replayed = restore(database, self.operator)
        self._position, self._obeyed = database.get("position"), database.get("obeyed") or 0
        self._is_history = database.get("history") is None
        self._results, self._changes = ResultWriter(), list[Incident]()
        self._confirmations: list[Confirmation] = []
        # The steps since the last commit, or None once a checkpoint is due; and their events.
        self._steps: list[Step] | None = None if has_replayed else []
        self._unsaved, self._has_news = 0, True
        self._commit_due = self._tidy_due = 0.0
        self._heard_at, recorded = time.monotonic(), self._log.open_incidents()
        self._outage = outage.SourceOutage(recorded)
        self._reconcile({own["id"]: own for own in recorded if own["kind"] != outage.KIND})

    def run(self, stopping: threading.Event) -> None:
        """Work until told to stop, or until the source fails for good."""
        deliveries: queue.Queue[Delivery | Exception] = queue.Queue(maxsize=4)
        # A daemon, as nothing can wake a read of a pipe.
        threading.Thread(target=self._read, args=(deliveries, stopping), daemon=True).start()
        failure = None
        while not (stopping.is_set() or failure):
            self._obey()
            with suppress(queue.Empty):
                delivery = deliveries.get(timeout=0.0 if self._confirmations else _LOOK_SECONDS)
                if isinstance(delivery, Exception):
                    failure = delivery
                else:
                    self._take(delivery)
            self._tick_if_idle()
            self._check_source()
            if self._has_news and self._is_commit_due():
                self._commit()
            self.has_caught_up |= not (self.is_behind or self._has_news)
        if self._unsaved or self._has_news:  # so that the next start has nothing to replay
            self._steps = None
            self._commit()
        if failure:
            raise failure

    def _read(
        self, deliveries: "queue.Queue[Delivery | Exception]", stopping: threading.Event
    ) -> None:
        try:
            self.source.read(self._position, deliveries.put, stopping)
        except Exception as error:
            deliveries.put(error)

    def _is_commit_due(self) -> bool:
        if self._confirmations or time.monotonic() >= self._commit_due:
            return True
        is_waiting = not self.is_behind or self.source.health.problem is not None
        return is_waiting and not 0.0 <= time.time() - self.committed_at < _LOOK_SECONDS / 2.0

    def _take(self, delivery: Delivery) -> None:
        # Where the history begins must outlive a crash.
        if self._position is None and not delivery.steps:
            self._position = delivery.position
            self._commit()
        if self._is_history and not delivery.is_history:
            self._commit(ends_history=True)
            log.info("learned the past: %s events of %s entities", *self._counts())
        for step in delivery.steps:
            self._step(step)
            self._heard_at = time.monotonic()
        self._has_news |= delivery.position != self._position
        self._position, self.is_behind = delivery.position, delivery.is_behind

    def _step(self, step: Step) -> None:
        with self.lock:
            if isinstance(step, Command):
                place = {"partition": 0, "partitions": 1, "offset": self.operator.state.position}
                found = self.operator.obey(step)
                self._confirmations.append(Confirmation(confirms=step.id, found=found, **place))
                self._keep([self.operator.state.take_output()])
            else:
                self._keep(take_step(step, self.operator))
        size = len(step.batch) if isinstance(step, Events) else 0
        self.events += size
        self._unsaved += size + _COST_OF_A_STEP
        self._has_news = True
        if self._unsaved > max(_EVENTS_A_MODEL * len(self.operator.table), _LEAST_EVENTS):
            self._steps = None
        if self._steps is not None:
            self._steps.append(step)

    def _keep(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._results.add(output.results)
            self._changes += output.changes
            if output.refused:
                count, first = len(output.refused), next(iter(output.refused.values()))
                self.source.health.gaps["refused"] = f"Some events are not judged: {first}."
                log.warning("%s events were not judged: %s", f"{count:,}", first)

    def _obey(self) -> None:
        for number, record in self._log.commands_after(self._obeyed):
            self._obeyed = number
            if isinstance(record, Command):
                self._step(record)

    def _tick_if_idle(self) -> None:
        """A live file that stops moves on by the wall clock, so that its keys are missed."""
        clock, now = self.operator.clock(0), time.monotonic()
        if self.is_behind or not (self.source.is_timed_by_arrival and clock and clock.is_live):
            self._heard_at = now
        elif clock.is_due(idle := now - self._heard_at):
            self._step(Idle(idle, str(self.operator.state.position)))
            self._heard_at = now

    def _check_source(self) -> None:
        problem = self.source.health.problem
        if change := self._outage.change(problem and self._config.redact(problem), self.is_behind):
            self._changes.append(change)
            self._has_news = True

    def _reconcile(self, recorded: dict[str, Incident]) -> None:
        """Steps that are taken again under other settings may open or end other incidents."""
        live = {incident["id"]: incident for incident in self.operator.state.tracker.open_records()}
        self._changes += [own for name, own in live.items() if name not in recorded]
        self._changes += [
            own | {"status": "resolved", "end": own["time"]}
            for name, own in recorded.items()
            if name not in live
        ]

    def _commit(self, ends_history: bool = False) -> None:
        database, began = self._database, time.monotonic()
        with database.transaction():
            if self._steps is None or not database.has("checkpoint"):
                with self.lock:
                    save_checkpoint(database, self.operator)
                self._unsaved = 0
            else:
                save_steps(database, self._steps)
            self._results.write(database)
            self._log.add_changes(self._changes, self._is_history)
            self._log.add_commands(self._confirmations)
            database.put("position", self._position)
            database.put("obeyed", self._obeyed)
            if len(self.operator.table) or self._changes:
                database.put("begun", True)
            if ends_history:
                database.put("history", self._log.last_change())
                begin_paging(self._log)
            if began >= self._tidy_due or self._steps is None:
                self._tidy()
        self._steps, self._changes, self._confirmations, self._has_news = [], [], [], False
        self._is_history &= not ends_history
        now, self.committed_at = time.monotonic(), time.time()
        self._commit_due = now + max((now - began) / _SHARE_OF_TIME, _LEAST_SECONDS)

    def _tidy(self) -> None:
        settings, self._tidy_due = self._config.store, time.monotonic() + HOUR
        self._log.keep_settings()
        forget_results(self._database, time.time() - settings.retention, settings.gigabytes * 1e9)
        self._log.forget_incidents(time.time() - settings.retention, paged_up_to(self._log))

    def _counts(self) -> tuple[str, str]:
        entries = self.operator.table.entries
        return f"{sum(entry.seen for entry in entries.values()):,}", f"{len(entries):,}"
