"""Which keys depend on which, directly or through others, by the setting `depends_on`."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from streamgen.core.patterns import matcher

_Claim: TypeAlias = tuple[bool, float]


class Dependencies:
    """A name is a key or a pattern of keys.

    >>> graph = Dependencies({"web-*": ["api"], "api": ["db"]})
    >>> graph.leads("web-3", "db"), graph.leads("db", "web-3"), graph.leads("web-3", "web-4")
    (True, False, False)
    """

    def __init__(self, depends_on: Mapping[str, Sequence[str]]) -> None:
        self._direct = depends_on
        names = dict.fromkeys([*depends_on, *(n for each in depends_on.values() for n in each)])
        self._tests = {name: matcher((name,)) for name in names}
        self.names = functools.lru_cache(maxsize=65_536)(self._names)
        self.needs = functools.lru_cache(maxsize=65_536)(self._needs)

    def leads(self, user: str | None, used: str | None) -> bool:
        """Say whether the key `user` depends on the key `used`."""
        return not self.needs(user).isdisjoint(self.names(used))

    def inherit(
        self, keys: Sequence[str | None], claims: Sequence[_Claim]
    ) -> list[tuple[_Claim, int]]:
        """Give each key the best claim of itself and its dependants, and count those."""
        best, users = dict[str, _Claim](), Counter[str]()
        for key, claim in zip(keys, claims, strict=True):
            for name in self.needs(key):
                best[name] = max(best.get(name, claim), claim)
                users[name] += 1
        return [
            (
                max([claim, *(best[name] for name in self.names(key) if name in best)]),
                max((users[name] for name in self.names(key)), default=0),
            )
            for key, claim in zip(keys, claims, strict=True)
        ]

    def _names(self, key: str | None) -> tuple[str, ...]:
        """Return the names that stand for a key."""
        return tuple(name for name, matches in self._tests.items() if matches(key or ""))

    def _needs(self, key: str | None) -> frozenset[str]:
        """Return the names of all that a key depends on."""
        found, waiting = set[str](), list(self.names(key))
        while waiting:
            for name in set(self._direct.get(waiting.pop(), ())) - found:
                found.add(name)
                # A pattern leads on through each name that it covers, and a name through patterns.
                waiting += [*self.names(name), *filter(self._tests[name], self._direct)]
        return frozenset(found)
