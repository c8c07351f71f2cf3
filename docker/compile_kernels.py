"""Compile the default model's kernels into the cache, so that no container has to."""

from itertools import islice

from streamgen.cli.demo.source import CONFIG, steps
from streamgen.kafka.worker.run import warm_up
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.models.kinds import model_kind
from streamgen.pipeline.operator import Operator


def main() -> None:
    warm_up(CONFIG, model_kind(CONFIG))  # it has peers, and a limit that is foreseen
    keyed = {"key": "sensor", "time": "time"}
    others = {"events": keyed}, {"events": {"key": "sensor"}}, {"events": keyed, "window": "1h"}
    for config in (CONFIG, *map(build_config, others)):
        events = [event for own in islice(steps(), 1_000) for event in own]
        list(Operator(config).feed(events))


if __name__ == "__main__":
    main()
