from itertools import islice

from streamgen.cli.demo import events as demo_events
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.scorer import Scorer

REASONS = {
    "spike": ("pressure", {"level"}),
    "level shift": ("temperature", {"level"}),
    "frozen sensor": ("pressure", {"stuck"}),
    "broken relation": ("power", {"relation", "time of day"}),  # it is wrong for both
}


def test_each_fault_soon_raises_one_alert_with_its_own_reason():
    faults = list(islice(demo_events.faults(), len(REASONS)))
    scorer = Scorer(build_config({"events": {"key": "sensor", "time": "time"}}))
    alerts = [
        (step, result["key"], result["explanation"][0])
        for step, events in enumerate(islice(demo_events.steps(), faults[-1][0] + 40))
        for result in [scorer.score(event, {}) for event in events]
        if result["alert"] and result["key"] in demo_events.PUMPS
    ]
    assert len(alerts) <= len(faults) + 1  # twelve pumps for nine days are promised one false alert
    for due, pump, kind in faults:
        ((step, _, reason),) = (alert for alert in alerts if alert[1] == pump)
        assert reason["field"] == REASONS[kind][0]
        assert reason["aspect"] in REASONS[kind][1]
        assert 0 <= step - due < 20
