"""An open window: its latest events as rows of an array, and a summary of those before."""

import functools
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Self, TypeAlias

import numpy as np

from streamgen.anomaly.driver.columns import Cells, code_of
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_FIELDS
from streamgen.pipeline.events.batches import Batch, Block
from streamgen.pipeline.logs.logbook import Lines
from streamgen.pipeline.windows.summary import Column, Summary, Wishes

# Rows are folded into the summary once they fill this much, and are at least so many.
_BLOCK_BYTES, _LEAST_ROWS = 32 << 10, 64
_LONGEST_TEXT = 80


class RowFormat:
    """A set of columns. It never changes, so windows share it."""

    def __init__(self, columns: tuple[Column, ...]) -> None:
        self.columns = columns
        self.places = {column: place for place, column in enumerate(columns)}
        self.block_rows = max(_BLOCK_BYTES // (8 * len(columns) or 1), _LEAST_ROWS)

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def of(columns: tuple[Column, ...]) -> "RowFormat":
        return RowFormat(columns)


#: Events that have values in just the columns of a format; and for each text column, its place
#: and the text of each of its codes.
_Piece: TypeAlias = tuple[RowFormat, Floats, list[tuple[int, dict[float, str]]]]


class Rows:
    """A batch's events, laid out as windows hold them."""

    def __init__(self, batch: Batch) -> None:
        self._pieces: list[_Piece] = []
        piece_of, place = np.zeros((2, len(batch)), np.int64)
        for block in batch.blocks:
            for rows, piece in _pieces(block):
                piece_of[rows], place[rows] = len(self._pieces), np.arange(len(rows))
                self._pieces.append(piece)
        self._piece_of, self._place = piece_of.tolist(), place.tolist()

    def of(self, rows: Sequence[int]) -> Iterator[_Piece]:
        """Yield the events `rows`, in order."""
        is_one = len(self._pieces) == 1
        for number, own in [(0, rows)] if is_one else groupby(rows, self._piece_of.__getitem__):
            form, matrix, texts = self._pieces[number]
            yield form, matrix.take(list(map(self._place.__getitem__, own)), axis=0), texts


def _pieces(block: Block) -> Iterator[tuple[Any, _Piece]]:
    columns: dict[Column, Floats] = {}
    texts: dict[Column, dict[Any, Any]] = {}
    for name, column in block.columns.items():
        columns[name, False], codes, own = Cells.of(column, _LONGEST_TEXT)
        if codes is not None and own is not None:
            columns[name, True] = codes
            texts[name, True] = {float(code_of(text)): text for text in set(own) if text}
    names, rows = sorted(columns), np.asarray(block.rows)
    matrix = np.array([columns[name] for name in names]).reshape(len(names), len(rows)).T
    is_present = np.isfinite(matrix)
    groups: Any = [np.arange(len(rows))]
    if (is_present != is_present[0]).any():
        kinds = np.unique(is_present, axis=0, return_inverse=True)[1]
        order = np.argsort(kinds, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
    for own_rows in groups:
        kept = np.flatnonzero(is_present[own_rows[0]])
        form = RowFormat.of(tuple(names[place] for place in kept))
        spelled = [(place, texts[name]) for name, place in form.places.items() if name[1]]
        yield rows[own_rows], (form, matrix[np.ix_(own_rows, kept)], spelled)


class OpenWindow:
    """One key's events in one window. Text is kept as its code, which `texts` spells."""

    __slots__ = ("format", "held", "latest", "lines", "rows", "summary", "texts")

    def __init__(self) -> None:
        self.format = RowFormat.of(())
        self.rows, self.held = bytearray(), 0
        self.texts: dict[float, str] = {}
        self.summary: Summary | None = None
        self.lines: Lines = {}
        #: The latest event's source, offset from UTC, entity and peers.
        self.latest: tuple[Any, ...] = ({}, 0.0, None, None)

    @property
    def nbytes(self) -> int:
        folded = 0 if self.summary is None else self.summary.nbytes
        lines = 500 * sum(map(len, self.lines.values()))
        return 400 + len(self.rows) + 120 * len(self.texts) + folded + lines

    def add(self, events: _Piece, wishes: Wishes) -> None:
        """Add events. Where they are folded does not depend on how many come at once."""
        form, matrix, texts = events
        while len(matrix):
            if form is not self.format and not form.places.keys() <= self.format.places.keys():
                if len(form.places.keys() | self.format.places.keys()) > MAX_FIELDS:
                    self._fold(wishes)
                self._widen(RowFormat.of(tuple(sorted({*form.columns, *self.format.columns}))))
            free = max(self.format.block_rows - self.held, 1)
            rows, matrix = matrix[:free], matrix[free:]
            self.rows += _laid_out(rows, form, self.format)
            self.held += len(rows)
            for place, spelled in texts:
                if not spelled.keys() <= self.texts.keys():
                    for code in set(rows[:, place].tolist()) - self.texts.keys():
                        self.texts[code] = spelled[code]
            if self.held >= self.format.block_rows:
                self._fold(wishes)

    def summarise(self, wishes: Wishes, is_last: bool = True) -> Summary:
        """Fold the rows into the summary, and return that."""
        summary = self.summary or Summary()
        summary.fold(self._matrix(), self.format.columns, self.texts, wishes, is_last)
        return summary

    def dump(self) -> dict[str, Any]:
        return {
            "columns": self.format.columns,
            "rows": bytes(self.rows),
            "held": self.held,
            "latest": self.latest,
            "texts": self.texts,
            "summary": self.summary and self.summary.dump(),
        } | ({"lines": self.lines} if self.lines else {})

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        window = cls()
        window.format = RowFormat.of(tuple((str(n), bool(t)) for n, t in stored["columns"]))
        window.rows, window.held = bytearray(stored["rows"]), int(stored["held"])
        window.summary = stored["summary"] and Summary.restored(stored["summary"])
        window.latest = tuple(stored["latest"])
        window.lines = {
            str(name): {str(form): [int(count), str(line)] for form, (count, line) in forms.items()}
            for name, forms in stored.get("lines", {}).items()
        }
        matrix, texts = window._matrix(), stored["texts"]  # which checks the size
        if isinstance(texts, list):  # in format version 2, a text's code was its place here
            codes = np.array([*map(code_of, texts), np.nan])
            matrix, is_text = matrix.copy(), [is_text for _, is_text in window.format.columns]
            matrix[:, is_text] = codes[np.nan_to_num(matrix[:, is_text], nan=-1).astype(int)]
            window.rows, texts = bytearray(matrix.tobytes()), dict(zip(codes, texts, strict=False))
        window.texts = {float(code): str(text) for code, text in texts.items()}
        return window

    def _matrix(self) -> Floats:
        return np.frombuffer(bytes(self.rows), "<f8").reshape(self.held, len(self.format.columns))

    def _fold(self, wishes: Wishes) -> None:
        """Start the next block with no columns, or names that keep changing would pile up."""
        self.summary = self.summarise(wishes, is_last=False)
        self.format, self.rows, self.held, self.texts = RowFormat.of(()), bytearray(), 0, {}

    def _widen(self, wider: RowFormat) -> None:
        if self.held:
            self.rows = bytearray(_laid_out(self._matrix(), self.format, wider))
        self.format = wider


def _laid_out(rows: Floats, form: RowFormat, wider: RowFormat) -> bytes:
    if form.columns != wider.columns:
        narrow, rows = rows, np.full((len(rows), len(wider.columns)), np.nan)
        rows[:, [wider.places[column] for column in form.columns]] = narrow
    return rows.astype("<f8", copy=False).tobytes()
