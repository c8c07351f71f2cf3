"""A detector for each key inside a Quix Streams application, with its snapshots as the state.

    python pipelines/quix_streams.py 127.0.0.1:9092 pump-readings pump-scores

It takes the events of sensors.yaml, keyed by pump. Quix Streams keeps the state in step with the
offsets. Loading and saving a snapshot for every event is simple, but costs far more than the
scoring does; `streamgen run` keeps its models in memory instead.
"""

import sys
from dataclasses import asdict
from typing import Any

from quixstreams import Application, State

import streamgen
from streamgen import anomaly


def score(event: dict[str, Any], state: State) -> dict[str, Any]:
    """Judge the event by its pump's model, and then learn it."""
    snapshot = state.get_bytes("detector")
    detector = streamgen.from_bytes(snapshot) if snapshot else anomaly.Detector(time="timestamp")
    pump = event.pop("pump")
    result = detector.score_learn_one(event)
    state.set_bytes("detector", detector.to_bytes())
    reasons = [reason.record() for reason in result.explanation]
    return {"key": pump, **asdict(result), "explanation": reasons}


def main(broker: str, source: str, target: str) -> None:
    app = Application(
        broker_address=broker,
        consumer_group=f"quix-{target}",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
    )
    app.dataframe(app.topic(source)).apply(score, stateful=True).to_topic(app.topic(target))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
