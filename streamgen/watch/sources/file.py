"""A file that grows and is rotated, or standard input."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from streamgen.core.errors import BadInput, ConfigError
from streamgen.files import EventFile, ReadOptions
from streamgen.files.read.growing import GrowingSource, Rotated, SequelSource
from streamgen.files.read.json_records import spans_lines
from streamgen.files.read.ordering import Steps
from streamgen.files.read.parts import Part, read_parts
from streamgen.files.read.source import DeadEnd, Source
from streamgen.files.read.table.delimited import DelimitedReader
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.conditions import PassedOver
from streamgen.pipeline.events.decoding import EventDecoder
from streamgen.watch.sources.rotation import (
    GZIP,
    HEAD_BYTES,
    first_bytes,
    has_head,
    head_of,
    missed_files,
)
from streamgen.watch.sources.source import Deliver, Delivery, Health, Position
from streamgen.watch.steps import Events

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_QUIET_SECONDS = 1.0
#: A pipe with a backlog brings at least so many rows a second.
_BACKLOG_ROWS = 5_000
_FAULTS_LOGGED = 20
_START: Position = {
    "head": None,
    "rows": 0,
    "last": None,
    "header": b"",
    "units": {},
    "live": False,
}


class FileSource:
    """Its position has a file's `head`, which finds it under any name, and its `rows` so far.

    It also has a table's `header`, and the key and time of the `last` event.
    """

    is_timed_by_arrival = True

    def __init__(self, path: Path, config: PipelineConfig, options: ReadOptions) -> None:
        self._path, self._config, self._options = path, config, options
        self._is_pipe = str(path) == "-" or (path.exists() and not path.is_file())
        self.title, self.health = "standard input" if str(path) == "-" else path.name, Health()
        self._decode, self._faults, self._order = EventDecoder(config).decode, 0, Steps()
        self._unreadable: str | None = None

    def check(self) -> None:
        if not (self._is_pipe or os.access(self._path, os.R_OK)):
            raise ConfigError(
                f"cannot read {self._path}: there is no such file, or it is not yours"
            )

    def read(self, position: Position | None, deliver: Deliver, stopping: threading.Event) -> None:
        position = position or _START
        if "head" not in position:
            raise ConfigError("the store has watched Prometheus: give a file another --store")
        self._position: Position = position | {
            "path": None if self._is_pipe else str(self._path.absolute()),
            "options": asdict(self._options),
        }
        self._deliver, self._stopping = deliver, stopping
        if self._is_pipe:
            self._read_pipe()
            return
        while not stopping.is_set():
            try:
                self._read_missed()
            except FileNotFoundError:  # one was zipped or renamed meanwhile
                continue
            status, start = self._status(), first_bytes(self._path, unzip=False)
            # Parquet, gzip and a JSON document have an end, so they are read again if they change.
            text = start.decode("utf-8-sig", "ignore")
            grows = not (start.startswith((b"PAR1", GZIP)) or spans_lines(text))
            try:
                with suppress(Rotated):
                    if start:
                        self._read_file(self._path, grows, is_replaced=not grows)
            except (BadInput, ConfigError) as error:
                if not (self._position["head"] and self._position["live"]):  # as `score` would
                    raise
                if str(error) != self.health.problem:
                    log.warning("%s; trying again when it changes", error)
                self._unreadable = str(error)
            while not self._pause() and self._status() == status:
                pass
            while not grows and status != (status := self._status()):  # until it is written
                stopping.wait(_QUIET_SECONDS)

    def _read_pipe(self) -> None:
        """Its history ends once it brings less than could be read. After a restart, all is new."""
        lock, heard_at, waited, rows = threading.Lock(), math.inf, 0.0, 0

        def take(part: Part) -> None:
            nonlocal heard_at, waited, rows
            with lock:
                waited += max(time.monotonic() - heard_at, 0.0)
                rows += len(part.batch)
                if waited >= _QUIET_SECONDS:
                    if rows < _BACKLOG_ROWS * waited:
                        self._note_caught_up()
                    waited, rows = 0.0, 0
                self._take(part, is_behind=not self._position["live"])
                heard_at = time.monotonic()

        def end_history_on_a_pause() -> None:
            while not (self._position["live"] or self._stopping.wait(_LOOK_SECONDS)):
                with lock:
                    if time.monotonic() > heard_at + _QUIET_SECONDS:
                        self._note_caught_up()

        threading.Thread(target=end_history_on_a_pause, daemon=True).start()
        self._each_part(self._open(self._path, Source), take)
        self.health.gaps["end"] = f"{self.title.capitalize()} has ended."
        log.warning("%s has ended; the dashboard and any pages go on", self.title)
        with lock:
            self._note_caught_up()

    def _read_missed(self) -> None:
        for path in missed_files(self._path, self._position["head"]):
            try:
                self._read_file(path, grows=False)
            except (BadInput, ConfigError) as error:
                path.stat()  # raises if it has gone
                self.health.gaps["rotated"] = f"A rotated file was left out: {error}."
                log.warning("%s", self.health.gaps["rotated"])

    def _read_file(self, path: Path, grows: bool, is_replaced: bool = False) -> None:
        if has_head(path, self._position["head"]):
            skipped = self._position["rows"]
        else:
            skipped = self._rows_scored(path) if is_replaced else 0
        head = head_of(path)

        def take(part: Part) -> None:
            nonlocal head
            if head[0] < HEAD_BYTES and has_head(path, head):  # a longer one is surer
                head = head_of(path)
            # Where a zipped file is cut short, there may yet be a row.
            is_cut = isinstance(part.batch.marks.get(len(part.batch) - 1), DeadEnd)
            if part.places[-1] < skipped:
                return
            end = part.places[-1] + (not is_cut)
            if (done := skipped - part.places[0]) > 0:
                rows = range(done, len(part.batch))
                part = part.only([row for row in rows if row not in part.batch.marks])
            last = next(filter(None, reversed(_stamps(part))), self._position["last"])
            self._position = self._position | {"head": head, "rows": end, "last": last}
            self._take(part, is_behind=True)

        opener = partial(GrowingSource, pause=self._pause) if grows else SequelSource
        try:
            file = self._open(path, partial(opener, header=b""))
        except BadInput:
            if not self._position["header"]:
                raise
            file = self._open(path, partial(opener, header=self._position["header"]))
        self._position, self._unreadable = self._position | {"header": _header_of(file)}, None
        self._each_part(file, take)

    def _rows_scored(self, path: Path) -> int:
        """A document that is written afresh may repeat events, up to the last that was scored."""
        if (last := self._position["last"]) is None:
            return 0
        with closing(self._open(path, Source)) as file:
            parts = read_parts(file, self._decode, self._config.events.is_split)
            each = (pair for own in parts for pair in zip(own.places, _stamps(own), strict=True))
            ends = [place + 1 for place, stamp in each if stamp == tuple(last)]
        return rows if (rows := self._position["rows"]) in ends else max(ends, default=0)

    def _open(self, path: Path, opener: Callable[..., Source]) -> EventFile:
        options = replace(self._options, units=self._position["units"])
        return EventFile(path, self._config, options, opener=opener)

    def _each_part(self, file: EventFile, take: Callable[[Part], None]) -> None:
        with closing(file):
            for part in read_parts(file, self._decode, self._config.events.is_split):
                self._position = self._position | {"units": {**file.reader.units}}
                self.health.fraction = file.fraction_read()
                if len(part.batch):
                    take(part)

    def _take(self, part: Part, is_behind: bool) -> None:
        batch, is_live = part.batch, self._position["live"]
        for row, fault in sorted(batch.marks.items()):
            if not isinstance(fault, PassedOver):
                self._faults += 1
                told = f"line {part.lines[row]}: {fault}"
                self.health.gaps["faults"] = (
                    f"{self._faults:,} rows could not be read, last {told}."
                )
                if self._faults <= _FAULTS_LOGGED or self._faults.bit_count() == 1:
                    log.warning("%s, %s", self.title, told)
        batch.marks = dict.fromkeys(batch.marks)
        if not (is_live or self._config.window or "order" in self.health.gaps):
            self._check_order(part)
        events = Events(batch, part.sources(), time.time())
        self._deliver(
            Delivery([events] if len(batch) else [], self._position, not is_live, is_behind)
        )

    def _check_order(self, part: Part) -> None:
        for key, at in zip(part.batch.keys[:200], part.batch.times, strict=False):
            self._order.add(key, at)
        if self._order.total >= 20 and self._order.are_disordered:
            self.health.gaps["order"] = "The times run backwards: sort the file, or use `score`."
            log.warning("%s", self.health.gaps["order"])

    def _note_caught_up(self) -> None:
        """Say that all there is has been read, which ends the first history."""
        self._position = self._position | {"live": True}
        self._deliver(Delivery([], self._position, is_history=False, is_behind=False))

    def _pause(self) -> bool:
        gone = f"the file {self.title} has been deleted or moved"
        self.health.problem = gone if self._status() is None else self._unreadable
        self._note_caught_up()
        return self._stopping.wait(_LOOK_SECONDS)

    def _status(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def _stamps(part: Part) -> list[tuple[Any, float] | None]:
    """Return each row's key and time, if it is an event that has a time."""
    batch = part.batch
    each = enumerate(zip(batch.keys, batch.times, strict=True))
    return [None if own[1] is None or row in batch.marks else own for row, own in each]


def _header_of(file: EventFile) -> bytes:
    if not isinstance(file.reader, DelimitedReader):
        return b""
    with file.source.binary(preview=True) as stream:
        return b"".join(islice(stream, file.reader.header_line))[: file.source.limit]
