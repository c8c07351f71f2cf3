"""Reading the pipeline file that a command is given."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from streamgen.core.errors import ConfigError
from streamgen.pipeline.config.settings import PipelineConfig, parse_config, redacting_errors

if TYPE_CHECKING:
    from streamgen.pipeline.desk import Log


def read_pipeline(path: Path, flags_follow: bool = False) -> PipelineConfig:
    """Return the settings in the file at `path`."""
    try:
        config = parse_config(path.read_bytes(), flags_follow)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    if ":" in config.model.type:  # a factory's module may lie beside the file
        sys.path.append(str(path.resolve().parent))
    return config


def open_pipeline(path: Path) -> contextlib.AbstractContextManager[PipelineConfig]:
    """Read the settings, for a block whose errors must not show their secrets."""
    return redacting_errors(read_pipeline(path))


def is_pipeline(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def store_of(path: Path, config: PipelineConfig) -> Path:
    """Return the folder in which `watch` keeps a pipeline's state."""
    return path.parent / Path(config.store.folder or f"{path.stem}.store").expanduser()


@contextlib.contextmanager
def open_log(path: Path) -> Iterator["Log"]:
    """Yield the place where the incidents and commands of a pipeline, or of a store, live."""
    config = None if path.is_dir() else read_pipeline(path, flags_follow=True)
    log: Log
    if config and config.kafka:
        from streamgen.kafka.admin.commanding import KafkaLog

        log = KafkaLog(config)
    else:
        from streamgen.watch.store.database import Database
        from streamgen.watch.store.log import StoreLog

        log = StoreLog(Database(store_of(path, config) if config else path), config)
    with redacting_errors(log.config):
        yield log
