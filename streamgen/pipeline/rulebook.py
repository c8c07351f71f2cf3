"""The rule of each key's field: `model`'s settings, and then each of `rules` that matches."""

import functools
import math
from collections.abc import Hashable

from streamgen.anomaly.findings import SEVERITIES
from streamgen.anomaly.rules import Rule, Rules, rules_by_field
from streamgen.core.patterns import matcher
from streamgen.core.sizes import read_size
from streamgen.pipeline.config.on_call import RuleSettings
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.config.window import MEASURED


class Rulebook:
    """A pattern for a field also matches a window's measures of it."""

    def __init__(self, config: PipelineConfig) -> None:
        extra = (config.model.model_extra or {}) if config.model.type == "detector" else {}
        self._first = rules_by_field(extra.get("direction"), extra.get("min_size"))
        self._rules, self._has_windows = config.rules, config.window is not None
        self._rule = functools.lru_cache(maxsize=4_096)(self._combine)

    def of(self, key: str | None) -> Rules | None:
        """Return a key's rules, or None if nothing is set for any key."""
        return functools.partial(self._rule, key) if self._first or self._rules else None

    def _combine(self, key: str | None, field: Hashable) -> Rule:
        rule, name = self._first.get(field, Rule()), "" if field is None else str(field)
        names = {name, MEASURED.sub("", name)} if self._has_windows else {name}
        for own in self._rules:
            if matcher(own.keys)(key or "") and any(map(matcher(own.fields), names)):
                rule = _amended(rule, own)
        return rule._replace(to_units=_share) if self._has_windows and "=" in name else rule


def _share(signal: float) -> float:
    """A window's share is judged as the arcsine of its root."""
    return math.sin(min(max(signal, 0.0), math.pi / 2.0)) ** 2


def _amended(rule: Rule, own: RuleSettings) -> Rule:
    return Rule(
        own.direction or rule.direction,
        rule.min_size if own.min_size is None else read_size(own.min_size),
        rule.lasts if own.lasts is None else own.lasts,
        rule.ceiling if own.severity is None else SEVERITIES.index(own.severity),
    )
