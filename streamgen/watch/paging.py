"""Carrying the store's incidents to one receiver. Its unfinished work is in the store too."""

import threading

import orjson

from streamgen.notify.grouping import Grouping
from streamgen.notify.receiver import Pending
from streamgen.notify.receivers import receivers
from streamgen.pipeline.incidents.ledger import Ledger
from streamgen.watch.store.log import StoreLog

_LOOK_SECONDS, _CHANGES_AT_ONCE = 0.25, 1_000
# It keeps its row's number, and so its place in a webhook's queue.
_UPSERT = (
    "INSERT INTO pending VALUES (?, ?, ?) "
    "ON CONFLICT (receiver, name) DO UPDATE SET entry = excluded.entry"
)


def begin_paging(log: StoreLog) -> None:
    """Have each receiver start here: with the incidents that are open, and then all news."""
    for title in receivers(log.config):
        log.database.put(f"paged to {title}", [log.last_change(), False])


def paged_up_to(log: StoreLog) -> int:
    """Return the number of the last change that every receiver has taken."""
    places = (log.database.get(f"paged to {title}") for title in receivers(log.config))
    return min((int(place[0]) for place in places if place), default=log.last_change())


class Pager:
    """It waits until the first history has been learned."""

    def __init__(self, log: StoreLog, title: str) -> None:
        self._log, self.title, config = log, title, log.config
        self._pending, self._groups = Pending(), Pending()
        self._receiver = receivers(config)[title](config, self._pending)

    @property
    def is_failing(self) -> bool:
        return self._receiver.is_failing

    def run(self, stopping: threading.Event) -> None:
        while not self._log.database.has("history"):
            if stopping.wait(_LOOK_SECONDS):
                return
        grouping, number = self._recall()
        while not stopping.is_set():
            news = self._log.changes_after(number, _CHANGES_AT_ONCE)
            for change in grouping.take([change for _, change, _ in news]):
                self._receiver.take(change)
            number = news[-1][0] if news else number
            self._save(number, has_moved=bool(news))  # first, or a crash could orphan an alert
            if len(news) < _CHANGES_AT_ONCE:
                self._receiver.deliver()
                self._save(number, has_moved=False)
                stopping.wait(_LOOK_SECONDS)

    def _recall(self) -> tuple[Grouping, int]:
        log, database = self._log, self._log.database
        for name, part in self._parts().items():
            asked = "SELECT name, entry FROM pending WHERE receiver = ? ORDER BY rowid"
            part.entries |= {own: orjson.loads(entry) for own, entry in database.rows(asked, name)}
        number, has_begun = database.get(f"paged to {self.title}") or (log.last_change(), False)
        history = [change for at, change, _ in log.changes_after(0) if at <= number]
        grouping = Grouping(log.config, self._groups, history)
        if not has_begun:
            for incident in grouping.label(Ledger((own, None) for own in history).open()):
                self._receiver.take(incident)
            self._save(number, has_moved=True)
        return grouping, number

    def _parts(self) -> dict[str, Pending]:
        return {self.title: self._pending, f"{self.title} groups": self._groups}

    def _save(self, number: int, has_moved: bool) -> None:
        if not (has_moved or self._pending.unsaved or self._groups.unsaved):
            return
        with (database := self._log.database).transaction():
            database.put(f"paged to {self.title}", [number, True])
            for receiver, part in self._parts().items():
                for name, entry in part.unsaved.items():
                    if entry is None:
                        asked = "DELETE FROM pending WHERE receiver = ? AND name = ?"
                        database.rows(asked, receiver, name)
                    else:
                        row = receiver, name, orjson.dumps(entry)
                        database.rows(_UPSERT, *row)
                part.unsaved.clear()
