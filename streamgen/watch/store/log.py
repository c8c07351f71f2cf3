"""The store's incidents and commands."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from streamgen.core.errors import ConfigError
from streamgen.files.write.locks import is_locked
from streamgen.pipeline.config.settings import PipelineConfig, parse_config, plain_settings
from streamgen.pipeline.incidents.commands import (
    Command,
    Confirmation,
    Order,
    Orders,
    await_confirmations,
    read_record,
    spell_record,
)
from streamgen.pipeline.incidents.ledger import Incident, event_time, is_open
from streamgen.pipeline.results import encode_result
from streamgen.watch.store.database import Database, lock_path

_LOOK_SECONDS = 0.05
_LATEST = "SELECT max(number) FROM changes GROUP BY incident"


class StoreLog:
    """See `pipeline.desk.Log`. By default its settings are those that `watch` last ran with."""

    def __init__(self, database: Database, config: PipelineConfig | None = None) -> None:
        self.database = database
        if config is None:
            if (settings := database.get("settings")) is None:
                raise ConfigError(f"the store in {database.folder} is still empty")
            config = parse_config(settings)
        self.config = config

    def changes(self) -> list[tuple[Incident, float]]:
        """A change in the first history counts as written when it happened."""
        return [(change, dated) for _, change, dated in self.changes_after(0)]

    def orders(self) -> Orders:
        return Orders(record for _, record in self.commands_after(0))

    def give(self, commands: Sequence[Command]) -> list[Order]:
        with self.database.transaction():
            number = self.database.rows("SELECT max(number) FROM commands")[0][0] or 0
            self.add_commands(commands)
        return await_confirmations(commands, self._poll_commands(number))

    def _poll_commands(self, number: int) -> Iterator[list[Command | Confirmation]]:
        """Yield the records after `number` again and again, while `watch` runs."""
        while True:
            # Asked first, so that what a watcher confirmed just before it stopped is still read.
            is_watched = is_locked(lock_path(self.database.folder))
            yield [record for _, record in self.commands_after(number)]
            if not is_watched:
                return
            time.sleep(_LOOK_SECONDS)

    def keep_settings(self) -> None:
        self.database.put("settings", orjson.dumps(plain_settings(self.config)))

    def changes_after(self, number: int, most: int = -1) -> list[tuple[int, Incident, float]]:
        asked = "SELECT number, record, dated FROM changes WHERE number > ? ORDER BY number LIMIT ?"
        return [
            (n, orjson.loads(own), at) for n, own, at in self.database.rows(asked, number, most)
        ]

    def last_change(self) -> int:
        return int(self.database.rows("SELECT max(number) FROM changes")[0][0] or 0)

    def open_incidents(self) -> list[Incident]:
        asked = f"SELECT record FROM changes WHERE is_open AND number IN ({_LATEST})"
        return [orjson.loads(record) for (record,) in self.database.rows(asked)]

    def add_changes(self, changes: Iterable[Incident], is_history: bool) -> None:
        def row(change: Incident) -> tuple[Any, ...]:
            dated = min(event_time(change, "time") or now, now) if is_history else now
            return change["id"], is_open(change), now, dated, encode_result(change)

        now, statement = time.time(), "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)"
        self.database.write_many(statement, map(row, changes))

    def forget_incidents(self, before: float, up_to: int) -> None:
        """Delete the incidents whose end was written before a time, and is not after `up_to`."""
        self.database.rows(
            "DELETE FROM changes WHERE incident IN (SELECT incident FROM changes WHERE NOT is_open"
            f" AND written < ? AND number <= ? AND number IN ({_LATEST}))",
            before,
            up_to,
        )

    def commands_after(self, number: int) -> list[tuple[int, Command | Confirmation]]:
        asked = "SELECT number, record FROM commands WHERE number > ? ORDER BY number"
        each = ((n, read_record(text)) for n, text in self.database.rows(asked, number))
        return [(n, record) for n, record in each if record]

    def add_commands(self, records: Iterable[Command | Confirmation]) -> None:
        rows = ((spell_record(record),) for record in records)
        self.database.write_many("INSERT INTO commands VALUES (NULL, ?)", rows)
