"""`Detector.predict_ahead`: the engine's forecasts of each signal, as forecasts of each field."""

from collections.abc import Hashable
from statistics import NormalDist

import numpy as np

from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.engine.predictors.predict import SEEDS
from streamgen.anomaly.engine.state import OFFSET, TIME
from streamgen.anomaly.result import Forecast
from streamgen.core.kernels import Floats

_RATE_SAMPLES = 256  # at which a running total's rate is read, on the way to a later time


def forecast_fields(model: Engine, times: Floats, level: float) -> list[dict[Hashable, Forecast]]:
    """Return each field's forecast, for each row of a time and its offset."""
    z = NormalDist().inv_cdf(0.5 + level / 2.0)
    forecasts: list[dict[Hashable, Forecast]] = [{} for _ in times]
    for j, (name, number) in enumerate(
        zip(model.columns.numbers, model.array("numbers"), strict=False)
    ):
        if number["predictor"]["seeded"] < SEEDS or number["field"]["is_ignored"]:
            continue
        if number["field"]["is_total"]:
            spans = [_forecast_total(model, j, time, z) for time in times]
        else:
            spans = model.forecast(j, times, z).tolist()
        for forecast, span in zip(forecasts, spans, strict=True):
            forecast[name] = Forecast(*span)
    return forecasts


def _forecast_total(model: Engine, j: int, time: Floats, z: float) -> list[float]:
    """Add up the rate from the last reading. Its errors partly cancel, unless they persist."""
    number, pace = model.array("numbers")[j], model.array("key")[0]["clock"]["pace"] or 1.0
    field, regime = number["field"], number["predictor"]["regimes"][0]
    elapsed = time[TIME] - field["last_time"]
    steps = max(abs(elapsed) / pace, 1.0)
    shares = np.linspace(0.0, 1.0, round(min(steps, _RATE_SAMPLES)) + 1)[1:]
    way = np.column_stack(
        [field["last_time"] + elapsed * shares, np.full_like(shares, time[OFFSET])]
    )
    rate, low, high = model.forecast(j, way, z).mean(axis=0)
    kept = np.clip(regime["carry"].sum(), 0.0, 0.999)
    stride = (1.0 + kept) / (1.0 - kept)
    # The level's own error never cancels: it rests on a limited past.
    share = min(np.sqrt(stride / steps + 3.0 * stride / min(regime["count"], 1_000.0)), 1.0)
    rates = rate + share * np.array([0.0, low - rate, high - rate])
    expected, *ends = (field["last_value"] + elapsed * rates).tolist()
    return [expected, *sorted(ends)]
