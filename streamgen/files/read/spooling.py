"""Keeping and sorting any number of items in bounded memory, by way of temporary files."""

import pickle
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_SPOOL_MEMORY = 4 << 20


class Spool:
    """Any number of items, kept in their order in a temporary file."""

    def __init__(self) -> None:
        self._file, self._count = tempfile.SpooledTemporaryFile(_SPOOL_MEMORY), 0  # noqa: SIM115

    def add(self, item: object) -> None:
        with _as_disk_fault():
            self._file.write(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def close(self) -> None:
        self._file.close()


class Sorter:
    """One stable sort of any number of items, by SQLite in a temporary file of its own."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE items (rank REAL, item BLOB)")

    def add(self, ranked: Iterable[tuple[float, object]]) -> None:
        rows = ((rank, pickle.dumps(item)) for rank, item in ranked)
        with _as_disk_fault():
            self._database.executemany("INSERT INTO items VALUES (?, ?)", rows)

    def __iter__(self) -> Iterator[Any]:
        with _as_disk_fault():
            rows: Iterable[tuple[bytes]] = self._database.execute(
                "SELECT item FROM items ORDER BY rank, rowid"
            )
            for (item,) in rows:
                yield pickle.loads(item)

    def close(self) -> None:
        self._database.close()


@contextmanager
def _as_disk_fault() -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise OSError(
            f"cannot keep the events in a temporary file, which TMPDIR places: {error}"
        ) from None
