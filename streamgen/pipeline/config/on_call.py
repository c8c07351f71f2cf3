"""The settings of planned work, of limits and of rules. docs/incidents.md explains each one."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, field_validator, model_validator

from streamgen.core.errors import ConfigError
from streamgen.core.sizes import read_size
from streamgen.core.times import parse_time
from streamgen.pipeline.config.section import Duration, DurationOrZero, Names, Settings

_CRON_FIELDS = 5


def _checked_time(given: Any) -> str:
    """Keep a time as text: one that names no zone is read in `events.timezone`, later."""
    text = given.isoformat() if isinstance(given, date) else str(given)
    if parse_time(text) is None:
        raise ValueError("should be a time such as 2025-03-01T22:00:00Z")
    return text


Time = Annotated[str, BeforeValidator(_checked_time)]


class Period(Settings):
    """Planned work: once, or whenever a cron expression says."""

    start: Time | None = Field(None, alias="from")
    until: Time | None = None
    cron: str | None = None
    lasts: Duration | None = None
    keys: Names = ("*",)

    @field_validator("cron")
    @classmethod
    def _readable(cls, given: str | None) -> str | None:
        from croniter import CroniterError, croniter  # slow to import

        try:
            if given is not None:
                if len(given.split()) != _CRON_FIELDS and not given.startswith("@"):
                    raise CroniterError
                croniter(given, 0).get_next()
        except CroniterError:
            raise ValueError(
                "should be a minute, hour, day, month and weekday that occur, as in '0 14 * * 1-5'"
            ) from None
        return given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.cron is None) != (self.lasts is None) or not (
            self.cron or (self.start and self.until)
        ):
            raise ValueError("a period needs from and until, or cron and lasts")
        start, until = parse_time(self.start), parse_time(self.until)
        if start is not None and until is not None and until <= start:
            raise ValueError("until should come after from")
        return self


class Limit(Settings):
    """Bounds on one field, whatever its model has learned."""

    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    within: Duration | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a limit needs min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min should not be above max")
        return self


def _checked_size(given: Any) -> Any:
    try:
        read_size(given)
    except ConfigError as error:
        raise ValueError(str(error)) from None
    return given


class RuleSettings(Settings):
    """What matters in some fields of some keys."""

    keys: Names = ("*",)
    fields: Names = ("*",)
    direction: Literal["up", "down", "both"] | None = None
    min_size: Annotated[float | str, BeforeValidator(_checked_size)] | None = None
    #: With 0, a later rule lifts an earlier one's wait.
    lasts: DurationOrZero | None = Field(None, alias="for")
    severity: Literal["warning", "critical"] | None = None

    @model_validator(mode="after")
    def _sets_something(self) -> Self:
        if (self.direction, self.min_size, self.lasts, self.severity) == (None,) * 4:
            raise ValueError("a rule needs direction, min_size, for or severity")
        if not (self.keys and self.fields):
            raise ValueError("an empty list matches nothing: leave it out to match all")
        return self
