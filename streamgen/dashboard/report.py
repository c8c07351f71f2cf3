"""The dashboard's page for a finished run, as one file that needs no server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamgen.dashboard.board import MAX_INCIDENTS, WHOLE_FILE, Board
from streamgen.dashboard.page import render_page, require_extra
from streamgen.files.write.atomic import replacing

# The leading entities get detailed charts even when there are hundreds.
_POINTS_IN_ALL, _LEADING, _LEADING_POINTS = 30_000, 10, 1_500


@contextmanager
def open_report(path: Path, title: str) -> Iterator[Board]:
    """Yield a board to `add` results to, and write its page to `path` when the block ends.

    `add(result, labelled=True)` shades the event as one that the user's labels call anomalous.
    """
    require_extra("plotly")
    board = Board(title, WHOLE_FILE)
    with replacing(path) as stream:
        yield board
        overview = board.overview(limit=MAX_INCIDENTS)
        keys = dict.fromkeys(row["key"] for row in overview["entities"] + overview["incidents"])
        entities = [
            board.entity(key, max(_POINTS_IN_ALL // len(keys), _LEADING_POINTS * (rank < _LEADING)))
            for rank, key in enumerate(keys)
        ]
        data = {"overview": overview, "entities": list(filter(None, entities))}
        stream.write(render_page(data).encode())
