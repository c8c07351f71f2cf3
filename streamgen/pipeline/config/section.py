"""What every section of the pipeline file has in common."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, model_validator

from streamgen.core.durations import parse_duration


class Settings(BaseModel):
    """A section of the pipeline file. Unknown settings are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_section(cls, given: Any) -> Any:
        """A heading with nothing under it means the defaults."""
        return {} if given is None else given


def listed(given: Any) -> Any:
    return (given,) if isinstance(given, str) else () if given is None else given


def _duration_or_zero(given: Any) -> float:
    return 0.0 if re.fullmatch(r"0(\.0*)?[smhd]?", str(given)) else parse_duration(given)


Duration = Annotated[float, BeforeValidator(parse_duration)]
DurationOrZero = Annotated[float, BeforeValidator(_duration_or_zero)]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
_NAMES: TypeAdapter[tuple[str, ...]] = TypeAdapter(Names, config=Settings.model_config)


def _one_or_more(given: Any) -> str | tuple[str, ...] | None:
    """A list of one is that name, so that both spellings fit the same stored state."""
    names = _NAMES.validate_python((given,) if isinstance(given, int | float) else given)
    return names if len(names) > 1 else next(iter(names), None)


OneOrMoreNames = Annotated[str | tuple[str, ...] | None, BeforeValidator(_one_or_more)]
