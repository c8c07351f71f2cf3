"""A stretch of a source's past, which gives a backtest the same events each time."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Protocol

from streamgen.cli.runs.file_run import FileRun
from streamgen.cli.terminal import StopGuard
from streamgen.core.errors import ConfigError
from streamgen.files import EventFile, ReadOptions
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output
from streamgen.watch.sources.prometheus.source import PrometheusSource
from streamgen.watch.steps import take_step
from streamgen.watch.store.database import Database, is_store


class Past(Protocol):
    def fraction_done(self) -> float | None: ...

    def feed(self, operator: Operator, observe: Callable[[Output], object]) -> list[str]:
        """Take it through an operator, as its settings say. Return what was left out."""


def past_of(config: PipelineConfig, store: Path, since: float) -> Past:
    if config.kafka:
        from streamgen.kafka.admin.past import TopicPast

        return TopicPast(config, since)
    if config.prometheus.queries:
        return _PrometheusPast(config, since)
    if is_store(store) and (position := Database(store).get("position") or {}).get("path"):
        return _FilePast(Path(position["path"]), ReadOptions(**position["options"]))
    raise ConfigError("it has no source: set kafka or prometheus, or name the store of a file")


class _PrometheusPast:
    def __init__(self, config: PipelineConfig, since: float) -> None:
        self._source = PrometheusSource(config)
        self._source.check()
        self._since, self._until = since, self._source.latest()

    def fraction_done(self) -> float | None:
        return self._source.health.fraction

    def feed(self, operator: Operator, observe: Callable[[Output], object]) -> list[str]:
        self._source = source = PrometheusSource(operator.config)
        position = {"next": self._since, "last": None, "live": self._until + 1.0}
        for delivery in source.catch_up(position, self._until):
            for step in delivery.steps:
                for output in take_step(step, operator):
                    observe(output)
        return list(source.health.gaps.values())


class _FilePast:
    """All that the file holds now."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        self._run: FileRun | None = None

    def fraction_done(self) -> float | None:
        return self._run.fraction_done() if self._run else 0.0

    def feed(self, operator: Operator, observe: Callable[[Output], object]) -> list[str]:
        with closing(EventFile(self._path, operator.config, self._options)) as file:
            self._run = FileRun(file, operator)
            self._run.score([observe], StopGuard(), write=None)
        return list(self._run.summary.cautions(operator))
