"""Errors whose message is written for the user. Commands print them with no traceback."""


class StreamgenError(Exception):
    """The base of every error that names its cause."""


class BadInput(StreamgenError, ValueError):
    """A value, event or file that cannot be used. No model was changed by it."""


class ConfigError(StreamgenError, ValueError):
    """A wrong setting or argument."""


class SnapshotError(StreamgenError, ValueError):
    """Stored state that is damaged, foreign or from a newer release."""


def missing_extra(feature: str, extra: str) -> ConfigError:
    """Say how to add an extra. The bare name would fetch another project from PyPI."""
    return ConfigError(
        f'{feature} needs the {extra} extra: run pip install ".[{extra}]" in a clone, '
        f'or pip install "streamgen[{extra}] @ git+URL"'
    )
