"""A user's rules on which departures of a field matter, and how much."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

from streamgen.anomaly.findings import CRITICAL
from streamgen.core.errors import ConfigError
from streamgen.core.sizes import Size, read_size

_SIGNS = {"up": 1.0, "down": -1.0, "both": 0.0}


class Rule(NamedTuple):
    """All that is set for one field of one key."""

    direction: str = "both"
    min_size: Size = Size()
    #: The seconds that a departure must last, and the highest level of severity that it may have.
    lasts: float = 0.0
    ceiling: int = CRITICAL
    #: Turns what the model judges into the field's units, if they differ.
    to_units: Callable[[float], float] = float

    def admits(self, distance: float, expected: float) -> bool:
        """Say whether a value that lies `distance` above `expected` is of interest."""
        value, expected = self.to_units(expected + distance), self.to_units(expected)
        distance = distance if self.to_units is float else value - expected
        sign, (amount, is_share) = _SIGNS[self.direction], self.min_size
        least = amount * abs(expected) if is_share else amount
        return (not sign or sign * distance > 0.0) and abs(distance) >= least


#: Gives each of a key's fields its rule.
Rules: TypeAlias = Callable[[Hashable], Rule]


def rules_by_field(direction: Any, min_size: Any) -> dict[Hashable, Rule]:
    """Return the rule of each field that a detector's two settings name."""
    rules: dict[Hashable, Rule] = {}
    for field, way in _by_field("direction", direction).items():
        if not isinstance(way, str) or way not in _SIGNS:
            raise ConfigError(f"direction of {field} must be up, down or both, not {way!r}")
        rules[field] = Rule(way)
    for field, size in _by_field("min_size", min_size).items():
        try:
            rules[field] = rules.get(field, Rule())._replace(min_size=read_size(size))
        except ConfigError as error:
            raise ConfigError(f"min_size of {field} {error}") from None
    return rules


def _by_field(name: str, setting: Any) -> Mapping[Any, Any]:
    if not isinstance(setting, Mapping | None):
        raise ConfigError(f"{name} maps field names to their settings, not {setting!r}")
    return setting or {}
