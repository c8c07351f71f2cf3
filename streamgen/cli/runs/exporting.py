"""`streamgen state export`: a pipeline's models, from its state topic or from its store."""

from pathlib import Path

from streamgen.cli.pipeline_file import open_log
from streamgen.core.errors import ConfigError
from streamgen.files import replacing
from streamgen.files.write.locks import locked
from streamgen.kafka.admin.inspection import inspecting_state
from streamgen.pipeline.models.kinds import model_kind
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.state_file import StateFile
from streamgen.watch.store.checkpoints import restore
from streamgen.watch.store.log import StoreLog


def export_state(source: Path, output: Path, key: str | None) -> None:
    """With a `key`, write only that model's snapshot. '' stands for events that have none."""
    with open_log(source) as log:
        if isinstance(log, StoreLog):
            data = _from_store(StoreLog(log.database), key)
        else:
            with inspecting_state(log.config) as state:
                data = state.export().to_bytes() if key is None else state.export_model(key or None)
    with locked(output), replacing(output) as stream:
        stream.write(data)


def _from_store(log: StoreLog, key: str | None) -> bytes:
    restore(log.database, operator := Operator(log.config))
    if key is None:
        state = StateFile.of(operator)
        # A mute names places in this store's log, which mean nothing in another.
        state.side = [item for item in state.side if item[0] != "mute"]
        return state.to_bytes()
    if (model := operator.model(key or None)) is None:
        raise ConfigError(f"the store has no model of its own for the key {key!r}")
    return model_kind(log.config).dump(model)
