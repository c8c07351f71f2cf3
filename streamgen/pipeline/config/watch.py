"""The sections that only `streamgen watch` reads. docs/watch.md explains each setting."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from streamgen.core.durations import DAY, MINUTE
from streamgen.pipeline.config.addresses import BaseUrl, Token
from streamgen.pipeline.config.section import Duration, Settings

#: The fields that a Prometheus event has besides its queries'.
KEY, TIME = "series", "time"

_NAMED = re.compile(r"\s*([A-Za-z_][\w.]*)\s*=(?![=~])(.*)", re.DOTALL)
# What stands around a metric's name: texts, matchers, ranges, lists of labels, and functions.
_NO_METRIC = re.compile(
    r"""(["'`]).*?\1|\{.*?\}|\[.*?\]|\b(by|without|on|ignoring|group_left|group_right)\s*\(.*?\)"""
    r"|[\w:]+\s*(?=\(|by\b|without\b)|\b(and|or|unless|by|without|bool|offset|group_left|group_right)\b",
    re.DOTALL,
)


def name_queries(queries: list[str]) -> dict[str, str]:
    """Name each query as it says with `name=`, or else after its first metric.

    >>> list(name_queries(["sum by (job) (rate(hits_total[5m]))", "errors=up == 0", "up", "up*2"]))
    ['hits_total', 'errors', 'up', 'up_2']
    """
    named: dict[str, str] = {}
    for query in queries:
        if given := _NAMED.fullmatch(query):
            first, query = given[1], given[2].strip()
        else:
            metric = re.search(r"\b[A-Za-z_][\w:]*", _NO_METRIC.sub(" ", query))
            first = metric[0] if metric and metric[0] not in (KEY, TIME) else "value"
        names = (first if n == 1 else f"{first}_{n}" for n in range(1, len(named) + 2))
        named[next(name for name in names if name not in named)] = query
    return named


def _queries(given: Any) -> Any:
    given = [given] if isinstance(given, str) else given or {}
    is_list = isinstance(given, list) and all(isinstance(query, str) for query in given)
    return name_queries(given) if is_list else given


def _usable(queries: dict[str, str]) -> dict[str, str]:
    for name, query in queries.items():
        if name in (KEY, TIME, ""):
            raise ValueError(f"a query cannot be named {name!r}")
        if not query.strip():
            raise ValueError(f"the query {name} is empty")
    return queries


class PrometheusSettings(Settings):
    """A server, and what to ask it."""

    url: BaseUrl | None = None
    queries: Annotated[dict[str, str], BeforeValidator(_queries), AfterValidator(_usable)] = Field(
        {}
    )
    step: Annotated[Duration, Field(ge=1.0)] = MINUTE
    history: Duration = 14.0 * DAY
    delay: Duration | None = None
    tenant: Annotated[str, Field(pattern=r"^[!-~]+$")] | None = None
    token: Token | None = None
    username: str | None = None
    password: SecretStr | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.queries and self.url is None:
            raise ValueError("queries need the server's url")
        if self.step % 1.0:
            raise ValueError("step should be whole seconds")
        return self


class StoreSettings(Settings):
    """Where `watch` keeps its state, and how much of the past."""

    folder: str | None = None
    retention: Duration = 30.0 * DAY
    gigabytes: Annotated[float, Field(gt=0)] = 2.0
