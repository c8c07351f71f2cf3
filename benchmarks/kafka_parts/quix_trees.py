"""Quix Streams, exactly once and grouped by key, with river's HalfSpaceTrees held in memory."""

import sys
from collections import defaultdict

from quixstreams import Application
from river import anomaly, preprocessing

MODES = dict.fromkeys(["mode=run", "mode=idle", "mode=wash"], 0.0)
models = defaultdict(lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0))


def score(event):
    key, time = event.pop("pump"), event.pop("t")
    event[f"mode={event.pop('mode')}"] = 1.0
    event = MODES | event
    value = models[key].score_one(event)
    models[key].learn_one(event)
    return {"key": key, "time": time, "score": value}


def main(broker, source, target, group):
    app = Application(
        broker_address=broker,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        loglevel="WARNING",
    )
    app.dataframe(app.topic(source)).group_by("pump").apply(score).to_topic(app.topic(target))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
