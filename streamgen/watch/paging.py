"""Carrying the store's incidents to one receiver. Its unfinished work is in the store too."""

import threading

import orjson

from streamgen.notify.dispatcher import Dispatcher
from streamgen.notify.grouping import Grouping
from streamgen.notify.receiver import Pending
from streamgen.notify.receivers import receivers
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
    """Tells the receiver named `title`, once the first history has been learned."""

    def __init__(self, log: StoreLog, title: str) -> None:
        self._log, self.title, config = log, title, log.config
        self._pending, self._groups = Pending(), Pending()
        self._receiver = receivers(config)[title](config, self._pending)
        #: The number of the last change that was taken, and what the store has for that.
        self._number = 0
        self._saved: int | None = None

    @property
    def is_failing(self) -> bool:
        return self._receiver.is_failing

    def run(self, stopping: threading.Event) -> None:
        while not self._log.database.has("history"):
            if stopping.wait(_LOOK_SECONDS):
                return
        dispatcher = self._recall()
        while not stopping.is_set():
            news = self._log.changes_after(self._number, _CHANGES_AT_ONCE)
            self._number = news[-1][0] if news else self._number
            is_behind = len(news) == _CHANGES_AT_ONCE
            dispatcher.turn([change for _, change, _ in news], self._save, is_behind)
            if not is_behind:
                stopping.wait(_LOOK_SECONDS)

    def _recall(self) -> Dispatcher:
        log, database = self._log, self._log.database
        for name, part in self._parts().items():
            asked = "SELECT name, entry FROM pending WHERE receiver = ? ORDER BY rowid"
            part.entries |= {own: orjson.loads(entry) for own, entry in database.rows(asked, name)}
        number, has_begun = database.get(f"paged to {self.title}") or (log.last_change(), False)
        history = [change for at, change, _ in log.changes_after(0) if at <= number]
        dispatcher = Dispatcher(Grouping(log.config, self._groups, history), self._receiver)
        self._number, self._saved = number, number if has_begun else None
        if not has_begun:
            dispatcher.begin(history)
            self._save()
        return dispatcher

    def _parts(self) -> dict[str, Pending]:
        return {self.title: self._pending, f"{self.title} groups": self._groups}

    def _save(self) -> None:
        if self._number == self._saved and not (self._pending.unsaved or self._groups.unsaved):
            return
        with (database := self._log.database).transaction():
            database.put(f"paged to {self.title}", [self._number, True])
            for receiver, part in self._parts().items():
                for name, entry in part.unsaved.items():
                    if entry is None:
                        asked = "DELETE FROM pending WHERE receiver = ? AND name = ?"
                        database.rows(asked, receiver, name)
                    else:
                        row = receiver, name, orjson.dumps(entry)
                        database.rows(_UPSERT, *row)
                part.unsaved.clear()
        self._saved = self._number
