"""Pydantic's findings, in words that say what to change."""

import difflib
import re
from collections.abc import Iterator
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

_PLAINER = {
    "missing": "is required",
    "model_type": "should be a section of settings, each as 'name: value'",
    "dict_type": "should be a section of settings, each as 'name: value'",
    "tuple_type": "should be a list, such as [a, b]",
    "string_type": "should be text; a word such as on or no needs quotes",
}


def explain(error: ValidationError, schema: type[BaseModel]) -> str:
    """Return every fault in one line. No value is quoted, as it might be a secret."""
    return "; ".join(_explain_one(fault, schema) for fault in error.errors())


def setting_names(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Yield the dotted name of every section and setting."""
    for name, field in schema.model_fields.items():
        yield prefix + (field.alias or name)
        if get_origin(field.annotation) is dict:  # its names are the user's
            continue
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from setting_names(kind, f"{prefix}{name}.")


def _explain_one(fault: ErrorDetails, schema: type[BaseModel]) -> str:
    name, kind = ".".join(map(str, fault["loc"])), fault["type"]
    name = re.sub(r"^(events\.(key|time))\.\d+$", r"\1", name)  # one name is read as a list
    if kind == "extra_forbidden":
        return f"{name} is not a setting{_suggestion(name, list(setting_names(schema)))}"
    if kind == "string_pattern_mismatch":
        if name.endswith(".url"):
            return f"{name} should start with https:// or http://, and hold no password"
        return f"{name} may hold only letters, digits, '.', '_' and '-'"
    if kind in _PLAINER:
        return f"{name} {_PLAINER[kind]}".strip()
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    separator = " " if message.startswith("should") else ": "
    return f"{name}{separator}{message}" if name else message


def _suggestion(name: str, known: list[str]) -> str:
    """Find the same setting in another section, or else a near spelling in this one."""
    section, _, own = name.rpartition(".")
    parts = {other: other.rpartition(".") for other in known}
    siblings = {last: other for other, (parent, _, last) in parts.items() if parent == section}
    elsewhere = [other for other, (_, _, last) in parts.items() if last == own]
    near = [siblings[last] for last in difflib.get_close_matches(own.lower(), siblings)]
    if guesses := elsewhere + near:
        return f" (did you mean {guesses[0]}?)"
    return f" (the choices there are {', '.join(siblings)})" if siblings else ""
