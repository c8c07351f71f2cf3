"""Where settings come from: YAML, and then the environment."""

import re
from typing import Any

import yaml
from pydantic import BaseModel

from streamgen.core.errors import ConfigError

_PREFIX, _DELIMITER = "STREAMGEN_", "__"
_TOKEN_IN_QUERY = re.compile(r"[?&][\w-]*(token|key|secret|password|sig|signature|code)=", re.I)


class _Loader(yaml.SafeLoader):
    """Refuses a setting given twice, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for name in (name for name, _ in node.value if isinstance(name, yaml.ScalarNode)):
            if name.value in seen:
                raise ConfigError(f"line {name.start_mark.line + 1}: {name.value} is set twice")
            seen.add(name.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-4 as text, for want of a decimal point.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def read_settings(text: bytes | str, schema: type[BaseModel]) -> dict[str, Any]:
    """Return the settings in `text`, overridden by variables such as STREAMGEN_METRICS__PORT."""
    settings = _read_yaml(text)
    _refuse_secrets(settings, ())
    overrides = _read_environment(schema)
    if "kafka" not in settings:  # a password in the shell must not trouble a file-only pipeline
        overrides.pop("kafka", None)
    return _merged(settings, overrides)


def variable(*path: str) -> str:
    """Return the environment variable for a setting.

    >>> variable("kafka", "sasl", "password")
    'STREAMGEN_KAFKA__SASL__PASSWORD'
    """
    return _PREFIX + _DELIMITER.join(path).upper().replace(".", "_")


def is_secret(name: str) -> bool:
    """Say whether a setting or a client's option holds a secret."""
    return bool(re.search(r"(password|passphrase|secret|key[._]pem|bearer[._]config)$", name))


def _read_yaml(text: bytes | str) -> dict[str, Any]:
    try:
        settings = yaml.load(text, _Loader)
    except ConfigError:
        raise
    except yaml.MarkedYAMLError as error:  # its own message spans lines, and quotes the file
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ConfigError(f"{line}not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"not valid YAML: {str(error).splitlines()[0]}") from None
    if settings is None:
        raise ConfigError("the pipeline file is empty; it holds settings, such as 'name: pumps'")
    if not isinstance(settings, dict):
        raise ConfigError("a pipeline file holds settings, such as 'name: pumps'")
    return settings


def _refuse_secrets(section: dict[Any, Any], path: tuple[str, ...]) -> None:
    """Look two levels deep in `kafka`, and one in the others: deeper names are the user's own."""
    for name, value in section.items():
        here = (*path, str(name))
        if isinstance(value, dict) and (
            here in (("model",), ("notify",), ("prometheus",))
            or (here[0] == "kafka" and not here[2:])
        ):
            _refuse_secrets(value, here)
        elif is_secret(str(name)) or _is_token(here, value):
            raise ConfigError(
                f"{'.'.join(here)} is a secret: take it out of the file, and set {variable(*here)}"
            )


def _is_token(path: tuple[str, ...], value: Any) -> bool:
    """A webhook's address may stand in the file, unless it plainly holds a token."""
    if path == ("notify", "webhook"):
        return bool(_TOKEN_IN_QUERY.search(str(value)))
    return path[0] in ("notify", "prometheus") and path[-1].endswith("token")


def _read_environment(schema: type[BaseModel]) -> dict[str, Any]:
    from pydantic_settings import EnvSettingsSource, SettingsError  # slow to import

    try:
        return EnvSettingsSource(
            schema,  # type: ignore[arg-type]
            env_prefix=_PREFIX,
            env_nested_delimiter=_DELIMITER,
            env_ignore_empty=True,
        )()
    except SettingsError as error:
        raise ConfigError(f"a {_PREFIX} variable cannot be read: {error}") from None


def _merged(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = dict(settings)
    for name, value in overrides.items():
        both_sections = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = _merged(merged[name], value) if both_sections else value
    return merged
