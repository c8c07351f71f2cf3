"""One entity's templates, and how many lines each has had over time, in bounded memory."""

import math
from collections import Counter
from typing import Any

from streamgen.dashboard.state.reading import Record

_MOST_STRETCHES, _MOST_KEPT, _MOST_SHOWN, _LONGEST_TEXT = 48, 400, 100, 320
#: A template is new while it has been there for under this share of what is shown.
_NEW_SHARE = 0.1


class TemplateCounts:
    """Each stretch has as many results. When there are too many, neighbours are merged."""

    def __init__(self) -> None:
        self._stretches: list[tuple[float, Counter[tuple[str, str]]]] = []
        self._length, self._results, self._last = 1, 0, 0.0
        #: By field and id: its text, and the place where it first came.
        self._known: dict[tuple[str, str], tuple[str, float]] = {}

    def add(self, result: Record, x: float, is_timed: bool) -> None:
        """Take a result that has `templates` or `template_counts`. A malformed one raises."""
        counts = {(name, str(own)): 1 for name, own in result.get("templates", {}).items()}
        for name, each in result.get("template_counts", {}).items():
            counts |= {(name, own): int(count) for own, count in each.items()}
        for name, each in result.get("template_texts", {}).items():
            for own, told in each.items():
                first = x - 1000 * float(told["age"]) if is_timed else x
                first = self._known.pop((name, own), ("", first))[1]
                self._known[name, own] = str(told["text"])[:_LONGEST_TEXT], first
        if len(self._known) > _MOST_KEPT:  # those that were last spelled out longest ago
            self._known = dict(list(self._known.items())[-_MOST_KEPT * 3 // 4 :])
            for _, own in self._stretches:
                for gone in own.keys() - self._known.keys():
                    del own[gone]
        if self._results % self._length == 0:
            if len(self._stretches) == _MOST_STRETCHES:
                pairs = zip(self._stretches[::2], self._stretches[1::2], strict=True)
                self._stretches = [(start, a + b) for (start, a), (_, b) in pairs]
                self._length, self._results = 2 * self._length, 0
            self._stretches.append((x, Counter()))
        self._stretches[-1][1].update(
            {name: n for name, n in counts.items() if name in self._known}
        )
        self._results, self._last = self._results + 1, x

    def view(self) -> dict[str, Any]:
        """Return the new templates, newest first, and then the commonest."""
        start = self._stretches[0][0] if self._stretches else math.inf
        since = self._last - _NEW_SHARE * (self._last - start)
        rows: list[dict[str, Any]] = [
            {"field": name[0], "id": name[1], "text": text, "first": first, "is_new": first > since}
            | {"counts": [own[name] for _, own in self._stretches]}
            for name, (text, first) in self._known.items()
        ]
        rows.sort(key=lambda row: (row["is_new"] * row["first"], sum(row["counts"])), reverse=True)
        return {"span": [start, self._last], "rows": rows[:_MOST_SHOWN], "count": len(rows)}
