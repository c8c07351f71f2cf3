"""Which incidents belong together: those of peers that changed at once, and those of an outage."""

import json
from collections.abc import Mapping
from typing import Any

from streamgen.core.durations import HOUR, MINUTE
from streamgen.core.values import figure_of
from streamgen.pipeline.side_state import SideState

# Incidents are together if each follows the last this closely: a time, and some of a key's gaps.
_TOGETHER, _TOGETHER_GAPS = 10.0 * MINUTE, 3.0
#: A new value, such as a version, may take this long to reach the next peer.
_ROLLOUT = 6.0 * HOUR
_MOST_GROUPS = 10_000
# One shift is a level to one key, and a sudden change to the next.
_SAME_AS = {"change": "level", "time of day": "level", "date": "level"}


class Grouping:
    """The latest group for each cause, with the time that it was last joined."""

    def __init__(self, side: SideState) -> None:
        self._latest = side.section("grouping", tuple, lambda data: (str(data[0]), float(data[1])))

    def among_peers(
        self, own: str, peers: str, reason: Mapping[str, Any], time: float, pace: float
    ) -> str:
        """Return the group of the incident `own`, which is its id if no peer has had the like."""
        aspect, value, expected = reason["aspect"], figure_of(reason), reason.get("expected")
        cause = [peers, reason.get("field")]
        if isinstance(value, str) or aspect == "new category":  # which a window names in its field
            cause.append(value if isinstance(value, str) else None)
            return self._join(own, cause, time, max(_ROLLOUT, _TOGETHER_GAPS * pace))
        is_up = value is not None and expected is not None and value > expected
        is_up &= aspect in ("level", *_SAME_AS)
        cause += [_SAME_AS.get(aspect, aspect), is_up]
        return self._join(own, cause, time, max(_TOGETHER, _TOGETHER_GAPS * pace))

    def in_outage(self, own: str, outage: str, time: float) -> str:
        """Return the id of the first incident of `outage`."""
        return self._join(own, [outage], time, float("inf"))

    def _join(self, own: str, cause: list[Any], time: float, reach: float) -> str:
        name, known = json.dumps(cause), self._latest.items
        group, last = known.get(name, (own, time))
        if abs(time - last) > reach:
            group = own
        self._latest.put(name, (group, time))
        if len(known) > _MOST_GROUPS:
            for old in sorted(known, key=lambda old: (known[old][1], old))[: _MOST_GROUPS // 2]:
                self._latest.drop(old)
        return group
