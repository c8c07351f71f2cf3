"""The store's folder, its tables, and its small named values."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamgen.core.errors import ConfigError, SnapshotError, StreamgenError
from streamgen.core.storage.packing import pack, unpack

_FILE, _VERSION = "store.sqlite", 1
#: A checkpoint of very many models holds the database for a while.
_WAIT_SECONDS = 120.0
_TABLES = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE models (key BLOB NOT NULL, seen INTEGER, last INTEGER, snapshot BLOB NOT NULL);
CREATE TABLE steps (number INTEGER PRIMARY KEY, steps BLOB NOT NULL);
CREATE TABLE changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    incident TEXT, is_open INTEGER, written REAL, dated REAL, record BLOB NOT NULL
);
CREATE INDEX changes_by_incident ON changes (incident);
CREATE TABLE commands (number INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB NOT NULL);
CREATE TABLE results (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    bucket INTEGER, low REAL, high REAL, written REAL, count INTEGER, size INTEGER, lines BLOB
);
CREATE INDEX results_by_place ON results (bucket, high, low);
CREATE TABLE pending (receiver TEXT, name TEXT, entry BLOB, UNIQUE (receiver, name))
"""


def lock_path(folder: Path) -> Path:
    """Return what a process locks for as long as it watches into this folder."""
    return folder / _FILE


def is_store(folder: Path) -> bool:
    return (folder / _FILE).is_file()


class Database:
    """Each thread has its own connection. Only with `create` is a store made."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder, self._own = folder, threading.local()
        if not (create or is_store(folder)):
            raise ConfigError(f"{folder} is no store: `streamgen watch --store` makes one")
        self._check(create)

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._own, "connection"):
            path = self.folder / _FILE
            self._own.connection = sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)
        connection: sqlite3.Connection = self._own.connection
        return connection

    def close(self) -> None:
        """Close this thread's connection. Those of other threads end with them."""
        self._connection.close()

    def rows(self, statement: str, *values: object) -> list[Any]:
        with self._faults():
            return self._connection.execute(statement, values).fetchall()

    def each_row(self, statement: str, *values: object) -> Iterator[Any]:
        """`rows`, for more than should be held at once."""
        with self._faults():
            yield from self._connection.execute(statement, values)

    def write_many(self, statement: str, rows: Any) -> None:
        with self._faults():
            self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        self.rows("BEGIN IMMEDIATE" if writes else "BEGIN")
        try:
            yield
        except BaseException:
            self._connection.rollback()
            raise
        self.rows("COMMIT")

    def get(self, name: str) -> Any:
        found = self.rows("SELECT value FROM facts WHERE name = ?", name)
        return unpack(found[0][0]) if found else None

    def has(self, name: str) -> bool:
        return bool(self.rows("SELECT 1 FROM facts WHERE name = ?", name))

    def put(self, name: str, value: object) -> None:
        self.rows("REPLACE INTO facts VALUES (?, ?)", name, pack(value))

    def _check(self, create: bool) -> None:
        if create:
            self.rows("PRAGMA journal_mode = WAL")
            self.rows("PRAGMA journal_size_limit = 67108864")
            with self.transaction():
                if not self.rows("SELECT 1 FROM sqlite_master"):
                    for statement in _TABLES.split(";"):
                        self.rows(statement)
                    self.rows(f"PRAGMA user_version = {_VERSION}")
        if (version := self.rows("PRAGMA user_version")[0][0]) != _VERSION:
            why = "needs a newer streamgen" if version else "is not ready, or is not streamgen's"
            raise SnapshotError(f"the store in {self.folder} {why}")

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StreamgenError(f"the store in {self.folder}: {error}") from None
