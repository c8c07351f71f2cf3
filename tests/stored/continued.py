"""What pump-0 of the fixtures does next, and how a model that knows it must answer."""

import numpy as np

from streamgen.core.storage.packing import FORMAT_VERSION
from tests.broker.traffic import readings

VERSIONS = range(1, FORMAT_VERSION + 1)


def next_events():
    """Twenty ordinary events, and then a fault."""
    events = [
        event | {"mode": "wash" if i % 7 == 0 else "run", "is_manned": i % 3 == 0}
        for i, event in enumerate(readings(442, pumps=2))
        if i >= 400 and event["pump"] == "pump-0"
    ]
    events[-1]["flow"] += 10
    return events


def assert_goes_on_alike(restored, unbroken):
    """Compare results after a restore with those of a model that saw the stored events itself."""
    assert not any(result["warming_up"] for result in restored)
    assert [result["alert"] for result in restored] == [False] * 20 + [True]
    assert restored[-1]["explanation"][0]["field"] == "flow"
    fits = [np.mean([r["log_likelihood"] for r in run[:20]]) for run in (restored, unbroken)]
    assert abs(fits[0] - fits[1]) < 0.5
