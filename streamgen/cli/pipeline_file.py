"""Reading the pipeline file that a command is given."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from streamgen.core.errors import ConfigError, StreamgenError
from streamgen.pipeline.config.settings import PipelineConfig, parse_config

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


@contextlib.contextmanager
def secretive_pipeline(path: Path) -> Iterator[PipelineConfig]:
    """Yield the settings, and blank their secrets in any error raised meanwhile."""
    config = read_pipeline(path)
    try:
        yield config
    except StreamgenError as error:
        raise StreamgenError(config.redact(str(error))) from None


def is_pipeline(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


@contextlib.contextmanager
def open_log(path: Path) -> Iterator["Log"]:
    """Yield the place where a pipeline's incidents and commands live."""
    from streamgen.kafka.admin.commanding import KafkaLog

    with secretive_pipeline(path) as config:
        yield KafkaLog(config)
