"""An operator in the store: all its models at one moment, and the steps that came after."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import zstandard

from streamgen.core.errors import SnapshotError
from streamgen.core.storage.packing import pack, unpack
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.state_file import StateFile, StoredModel
from streamgen.watch.steps import Step, take_step
from streamgen.watch.store.database import Database
from streamgen.watch.store.step_format import dump_steps, load_steps


def save_checkpoint(database: Database, operator: Operator) -> None:
    """Replace the checkpoint and the steps after it, within the caller's transaction."""
    state = StateFile.of(operator)
    each = zip(state.models, state.lasts, strict=True)
    rows = ((pack(key), seen, last, zstandard.compress(own, 1)) for (key, seen, own), last in each)
    database.rows("DELETE FROM models")
    database.rows("DELETE FROM steps")
    database.write_many("INSERT INTO models VALUES (?, ?, ?, ?)", rows)
    rest = replace(state, models=[], lasts=[]).to_bytes()
    database.put("checkpoint", [operator.state.position, rest])


def save_steps(database: Database, steps: Sequence[Step]) -> None:
    if steps:
        database.rows("INSERT INTO steps (steps) VALUES (?)", dump_steps(steps))


def start_afresh(database: Database) -> None:
    """Forget the settings and the position of a store that has learned nothing. Commands stay."""
    with database.transaction():
        database.rows("DELETE FROM facts")
        database.rows("DELETE FROM steps")


def restore(database: Database, operator: Operator) -> bool:
    """Bring a new operator to the last commit. Say whether steps had to be taken again."""
    has_replayed = False
    with database.transaction(writes=False):
        try:
            _load_checkpoint(database, operator)
            for step in _steps(database):
                has_replayed = True
                for _ in take_step(step, operator):  # its output was stored with it
                    pass
        except zstandard.ZstdError as error:
            raise SnapshotError(f"the store in {database.folder} is damaged: {error}") from None
    return has_replayed


def _load_checkpoint(database: Database, operator: Operator) -> None:
    if (checkpoint := database.get("checkpoint")) is None:
        return
    position, state = checkpoint[0], StateFile.from_bytes(checkpoint[1])
    for key, seen, last, snapshot in database.each_row("SELECT * FROM models ORDER BY rowid"):
        state.models.append(StoredModel(unpack(key), seen, zstandard.decompress(snapshot)))
        state.lasts.append(last)
    state.load_into(operator, position, f"the store in {database.folder}", "another --store")


def _steps(database: Database) -> Iterator[Step]:
    for (data,) in database.each_row("SELECT steps FROM steps ORDER BY number"):
        yield from load_steps(data)
