"""Asking every query for a range of steps, as far as Prometheus can answer at once."""

import re
from typing import Any, NamedTuple

from streamgen.core.errors import ConfigError
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.watch.sources.prometheus.api import MOST_STEPS, Answer, Api, Unavailable
from streamgen.watch.sources.prometheus.samples import Samples, Series

#: One process serves about so many entities. `keys.limit` sets another limit.
MOST_SERIES = 50_000
#: A range is cut to hold about so many samples, which bounds the memory of both sides.
_SAMPLES_A_RANGE, _MOST_CELLS = 250_000, 4_000_000
_QUANTILES = {"p50": 0.5, "p99": 0.99}
# Such a query may select several metrics with the same labels.
_SELECTS_NAMES = re.compile(r"__name__|^[\s(]*\{")
# Scraped back under their series' own labels, these would be judged in turn, and multiply.
_OWN_METRICS = {"streamgen_score", "streamgen_expected_low", "streamgen_expected_high"}


class Range(NamedTuple):
    samples: Samples
    steps: int
    #: By query: how many series had a number, why that may not be all, and why it gave none.
    sizes: dict[str, int]
    warnings: dict[str, str]
    faults: dict[str, str]


class Queries:
    def __init__(self, config: PipelineConfig) -> None:
        self.api, self._step = Api(config.prometheus), config.prometheus.step
        self._queries, self._limit = config.prometheus.queries, config.keys.limit or MOST_SERIES
        #: For each query that has turned out to give histograms: whether they are native ones.
        self._histograms: dict[str, bool] = {}
        self._most_steps, self._steps_that_fit = 1, MOST_STEPS

    def check(self, skips_faults: bool = False) -> None:
        """Refuse a query that cannot be read, or that gives too much."""
        self.api.query("0", 0, 0)  # which also reads its clock
        found = self._fetch(self.api.now() // 1.0, 1, skips_faults)
        if len(found.samples) > self._limit:
            largest = max(found.sizes, key=found.sizes.__getitem__)
            raise ConfigError(
                f"too many series: the queries give {len(found.samples):,} sets of labels, and the "
                f"limit is {self._limit:,}. Aggregate {largest} with `sum by (...)`, or raise "
                "keys.limit"
            )

    def fetch(self, start: float, count: int, skips_faults: bool) -> Range:
        """Return at least one of `count` steps.

        With `skips_faults`, a query that cannot be worked out for the first step is left out.
        """
        count = min(count, self._most_steps, self._steps_that_fit)
        while True:
            try:
                found = self._fetch(start, count, skips_faults and count == 1)
            except Unavailable as error:
                if count == 1 or not error.is_heavy:
                    raise
                count = self._steps_that_fit = count // 2
            else:
                self._steps_that_fit = min(self._steps_that_fit * 5 // 4 + 1, MOST_STEPS)
                return found

    def _fetch(self, start: float, count: int, skips_faults: bool) -> Range:
        end, found = start + (count - 1) * self._step, dict[str, list[Series]]()
        warnings, faults = dict[str, str](), dict[str, str]()
        for name in self._queries:
            try:
                found[name], warning = self._series(name, start, end)
            except Unavailable as error:
                if not (skips_faults and error.status == 422):
                    error.args = (f"the query {name}: {error}",) if error.status else error.args
                    raise
                found[name], warning, faults[name] = [], None, str(error)
            warnings |= {name: warning} if warning else {}
        series = [one for own in found.values() for one in own]
        if count > 1 and count * len(series) > _MOST_CELLS:
            raise Unavailable("the range has too many series", is_heavy=True)
        try:
            samples = Samples(series, start, self._step, count)
            sizes = {name: sum(map(_has_number, own)) for name, own in found.items()}
        except (ValueError, TypeError, LookupError, AttributeError):
            raise Unavailable(f"{self.api.name} gave samples that cannot be read") from None
        # An empty stretch says nothing of what follows it.
        fitting = (
            _SAMPLES_A_RANGE // len(series) if series else 4 * max(count, self._most_steps // 4)
        )
        self._most_steps = min(max(fitting, 2), MOST_STEPS)
        return Range(samples, count, sizes, warnings, faults)

    def _series(self, name: str, start: float, end: float) -> tuple[list[Series], str | None]:
        query = self._queries[name]
        if name not in self._histograms:
            answer = self.api.query(query, start, end)
            if not (bucket := next(filter(_is_histogram, answer.series), None)):
                return _read(name, answer, bool(_SELECTS_NAMES.search(query))), answer.warning
            if _SELECTS_NAMES.search(query):  # one of many metrics, whose sum and count remain
                rest = [own for own in answer.series if "le" not in own["metric"]]
                return _read(name, answer._replace(series=rest), True), answer.warning
            # A recording rule's name has a colon, and may well hold rates.
            if (metric := bucket["metric"].get("__name__")) and ":" not in metric:
                raise ConfigError(
                    f"the query {name} gives a histogram's totals since its process began: "
                    f"ask for rate({metric}[5m])"
                )
            self._histograms[name] = "histograms" in bucket
        parts = {own: f"histogram_quantile({q}, {query}\n)" for own, q in _QUANTILES.items()}
        parts |= {"count": f"histogram_count({query}\n)"} if self._histograms[name] else {}
        answers = {own: self.api.query(part, start, end) for own, part in parts.items()}
        series = [one for own, answer in answers.items() for one in _read(f"{name}.{own}", answer)]
        return series, next(filter(None, (own.warning for own in answers.values())), None)


def _has_number(series: Series) -> bool:
    return any(value != "NaN" for _, value in series.points)


def _is_histogram(series: dict[str, Any]) -> bool:
    return "histograms" in series or series["metric"].get("le") == "+Inf"


def _read(name: str, answer: Answer, has_names: bool = False) -> list[Series]:
    def field(labels: dict[str, str]) -> str:
        return f"{name}.{labels['__name__']}" if has_names and "__name__" in labels else name

    foreign = (own for own in answer.series if own["metric"].get("__name__") not in _OWN_METRICS)
    each = ((own["metric"], own.get("values")) for own in foreign)
    return [Series(field(labels), tuple(labels.items()), own) for labels, own in each if own]
