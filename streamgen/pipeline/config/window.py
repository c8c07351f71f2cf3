"""The `window` section of the pipeline file. docs/windows.md explains each setting."""

import re
from typing import Annotated, Any

from pydantic import Field, field_validator, model_validator

from streamgen.pipeline.config.section import Duration, DurationOrZero, Names, Settings

_MEASURE = re.compile(r"mean|sum|min|max|distinct|shares|p(100|\d\d?(\.\d+)?)")
#: What follows a field's name in that of one of its measures.
MEASURED = re.compile(rf"=.*|\.({_MEASURE.pattern})$", re.DOTALL)
_LEAST_GRACE, _MOST_GRACE = 2.0, 60.0


class WindowSettings(Settings):
    """How each key's events are gathered before they are judged."""

    every: Annotated[Duration, Field(ge=0.1, le=366 * 86_400)]
    grace: DurationOrZero | None = None
    measures: dict[str, Names] = Field(default_factory=dict)

    @property
    def grace_seconds(self) -> float:
        """The grace in force."""
        if self.grace is None:
            return min(max(self.every / 2, _LEAST_GRACE), _MOST_GRACE)
        return self.grace

    @model_validator(mode="before")
    @classmethod
    def _size_alone(cls, given: Any) -> Any:
        return {"every": given} if isinstance(given, str | int | float) else given

    @field_validator("measures")
    @classmethod
    def _known(cls, given: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        for field, measures in given.items():
            if unknown := [name for name in measures if not _MEASURE.fullmatch(name)]:
                raise ValueError(
                    f"{unknown[0]!r} of {field} is no measure; the choices are mean, sum, min, "
                    "max, distinct, shares, and a percentile such as p99"
                )
        return given
