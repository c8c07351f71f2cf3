"""Reading the pipeline file that a command is given."""

import sys
from pathlib import Path

from streamgen.core.errors import ConfigError
from streamgen.pipeline.config import PipelineConfig, parse_config


def read_pipeline(path: Path) -> PipelineConfig:
    """Return the settings in the file at `path`."""
    try:
        config = parse_config(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    if ":" in config.model.type:  # a factory's module may lie beside the file
        sys.path.append(str(path.resolve().parent))
    return config
