"""A partition's watch for keys that stop reporting, and the records that it writes."""

from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.state import snapshots
from streamgen.kafka.state.snapshots import Changes
from streamgen.pipeline.keys.silence import SilenceWatch
from streamgen.pipeline.road import Road


def report_silences(
    watch: SilenceWatch, road: Road, origin: int, position: int, outgoing: Outgoing
) -> Changes:
    """Alert for each key that has gone silent, and return what keeps it from alerting twice."""
    changes: Changes = {}
    for silence in watch.silences(
        origin, lambda key, now: road.planned.covers(key, now, now, position)
    ):
        key = silence["key"]
        changes |= snapshots.silence_record(key, watch.rhythms[key].last)
        if road.report_silence(silence):
            outgoing.alert(key.encode(), silence, origin)
            outgoing.tally["silences"] += 1
    return changes
