"""A file of results, and perhaps one of incidents, followed as they grow."""

import re
import threading
from codecs import BOM_UTF8
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from streamgen.core.errors import BadInput, ConfigError
from streamgen.dashboard.sources.following import Lines, follow_lines
from streamgen.dashboard.sources.source import Found, Source
from streamgen.dashboard.state.board import WHOLE_FILE, Board

_IDLE_SECONDS = 0.1
_MOST_FOUND = 200_000
# Every writer of JSON spells such a key alike, so other lines need not be parsed.
_PLAIN_KEY = re.compile(r"[\w .:-]+", re.ASCII)


class _Block(NamedTuple):
    """The bytes from `start` to `end` hold results whose places are from `low` to `high`."""

    start: int
    end: int
    low: float
    high: float


class FileSource(Source):
    def __init__(self, path: Path, incidents: Path | None = None) -> None:
        _check(path, b'"p_value":', "results", "-o results.jsonl")
        if incidents:
            _check(incidents, b'"status":', "incidents", "--incidents incidents.jsonl")
        super().__init__(Board(path.name, WHOLE_FILE, has_log=incidents is not None))
        self._path, self._incidents = path, incidents
        self._blocks: list[_Block] = []
        self.board.condition.loading = True

    def run(self, stopping: threading.Event) -> None:
        while True:
            self._follow(stopping)
            if stopping.is_set():
                return
            self._blocks, self.board.condition.loading = [], True
            self.board.clear()

    def results(self, key: str | None, start: float, end: float, written: float | None) -> Found:
        spelled = f'"{key}"'.encode() if key and _PLAIN_KEY.fullmatch(key) else b""
        found = Found()
        try:
            with self._path.open("rb") as stream:
                for block in [b for b in self._blocks if b.low <= end and b.high >= start]:
                    if len(found.lines) > _MOST_FOUND:
                        found.gap = "Only the first results of this span were read. Zoom in."
                        break
                    stream.seek(block.start)
                    lines = stream.read(block.end - block.start).removeprefix(BOM_UTF8).split(b"\n")
                    found.lines += [line for line in lines if spelled in line]
        except OSError as error:
            found.gap = f"Cannot read {self._path.name}: {error.strerror}."
        return found

    def _follow(self, stopping: threading.Event) -> None:
        """Return once either file is no longer the one that was read."""
        board, condition = self.board, self.board.condition
        changes = follow_lines(self._incidents) if self._incidents else repeat(Lines())
        for results, incidents in zip(follow_lines(self._path), changes, strict=False):
            board.add_change_lines((line, None) for line in incidents.lines)
            if results.lines:
                bounds = board.add_lines(results.lines)
                self._blocks.append(_Block(results.start, results.end, *bounds))
            condition.problem = results.problem or incidents.problem
            is_idle = results.is_idle and incidents.is_idle
            if is_idle:
                cut = "The file ends within a line: it was cut short, or is still being written."
                condition.gaps = [cut] if results.is_cut or incidents.is_cut else []
                condition.loading = False
            if stopping.wait(_IDLE_SECONDS if is_idle else 0):
                return


def _check(path: Path, mark: bytes, what: str, flags: str) -> None:
    if path.exists() and not path.is_file():
        raise ConfigError(f"cannot read {path}: it is not a regular file")
    with closing(follow_lines(path)) as batches:
        first = next(batches, Lines())
    if first.problem:
        raise ConfigError(first.problem)
    if first.lines and not any(mark in line and b"{" in line[:8] for line in first.lines[:100]):
        raise BadInput(
            f"{path} does not hold {what} as JSON Lines; "
            f"make them with: streamgen score FILE {flags}"
        )
