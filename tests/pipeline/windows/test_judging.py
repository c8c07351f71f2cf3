"""What is found in raw requests, and what is not."""

import numpy as np
import pytest
from scipy import stats

from streamgen.core.wording import explain
from streamgen.pipeline.windows.shares import _normal_score
from tests.pipeline.streams import Run, minute, requests
from tests.seeds import generator

WINDOWED = {"events": {"key": "service", "time": "t"}, "window": "1m"}
SPARSE = {"events": {"time": "t"}, "window": "5m"}
ONSET = 400


def first_alert(events):
    run = Run(events, **WINDOWED)
    assert sum(minute(alert) < ONSET for alert in run.alerts) <= 1
    alerts = [alert for alert in run.alerts if ONSET <= minute(alert) < ONSET + 15]
    assert alerts
    return alerts[0]


@pytest.mark.holds(0.7)
@pytest.mark.parametrize(
    ("fault", "measure", "mostly"),
    [
        ({"errors": lambda at, route: np.where(at < ONSET, 0.01, 0.08)}, "status=503", None),
        ({"errors": lambda at, route: np.where(at < ONSET, 0, 0.08)}, "status=503", None),
        (
            {"errors": lambda at, route: 0.003 + 0.9 * (at >= ONSET) * (route == "/pay")},
            "status=503",
            "route=/pay",
        ),
        (
            {"slow": lambda at, route: 1 + 5 * (at >= ONSET) * (route == "/search")},
            "latency.",
            "route=/search",
        ),
        ({"rate": lambda at: np.where(at < ONSET, 60, 30)}, "count", None),
        ({"rate": lambda at: np.where(at < ONSET, 60, 6)}, "count", None),
    ],
)
def test_a_fault_is_found_and_named(fault, measure, mostly):
    alert = first_alert(requests(ONSET + 20, **{"rate": 60} | fault))
    reason = alert["explanation"][0]
    assert reason["field"].startswith(measure)
    assert reason["value"] == alert["measures"][reason["field"]]
    assert reason.get("mostly") == mostly
    assert (f"mostly for {mostly}" in explain(alert)) == bool(mostly)


@pytest.mark.holds(0.9)
def test_a_mean_of_a_few_events_is_doubted_and_one_of_many_is_not():
    def judged(size):
        events = [event | {"route": "/"} for event in requests(200, rate=200)]
        last = [events[0] | {"t": events[-1]["t"] + 60, "latency": 130.0}] * size
        return Run(events + last, **WINDOWED).results[-1]  # whose count is partial, and not judged

    few, many = judged(2), judged(200)
    assert few["p_value"] > 0.01
    assert many["alert"]
    widths = [np.ptp(result["ranges"]["latency.mean"][1:]) for result in (few, many)]
    assert widths[0] > 8 * widths[1]


@pytest.mark.parametrize(
    "rate",
    [pytest.param(rate, marks=pytest.mark.holds(share)) for rate, share in ((2, 0.35), (25, 0.7))],
)
def test_normal_traffic_is_calibrated_however_its_rate_swings(rate):
    events = requests(3_000, rate=lambda at: rate * (1 + 0.9 * np.sin(at / 9.55)))
    run = Run(events, **WINDOWED)
    p_values = np.array([result["p_value"] for result in run.results[500:]])
    assert (p_values < 0.01).mean() < 0.02
    assert len(run.alerts) <= 1


@pytest.mark.parametrize(("events", "chance"), [(1, 0.3), (40, 0.002), (900, 0.1)])
@pytest.mark.holds(0.9)
def test_a_counts_score_is_standard_normal_at_any_size(events, chance):
    rng = generator()
    draws = zip(rng.binomial(events, chance, 3_000).tolist(), rng.random(3_000), strict=True)
    assert (
        stats.kstest([_normal_score(k, events, chance, u) for k, u in draws], "norm").pvalue > 0.01
    )


def test_lone_failures_of_a_quiet_service_are_no_alert_and_an_hour_of_them_is():
    onset, false_alerts = 6 * 1_440, []
    for seed in range(3):
        events = requests(
            onset + 60, seed, rate=0.5, errors=lambda at, route: np.where(at < onset, 0.02, 1)
        )
        run = Run([{"t": e["t"], "status": e["status"]} for e in events], **SPARSE)
        false_alerts += [explain(alert) for alert in run.alerts if minute(alert) < onset]
        assert any(minute(result) >= onset and result["anomalous"] for result in run.results)
    assert len(false_alerts) <= 3
    assert not any("fell to 0%" in words for words in false_alerts)
