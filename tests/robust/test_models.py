"""The public classes, used as a user would."""

import math
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import streamgen
from streamgen import robust
from streamgen.core.durations import DAY, HOUR
from streamgen.core.errors import BadInput, ConfigError, SnapshotError
from streamgen.core.storage.packing import pack, unpack
from streamgen.pipeline.config.settings import build_config
from tests.library.test_snapshots import places, replaced
from tests.pipeline.driver import Driver
from tests.seeds import generator, shifted

NORMAL = generator().normal(size=500)


def normal(size):
    return generator().normal(size=size)


def fitted(values, **settings):
    model = robust.StudentT(**settings)
    for x in values:
        model.update(x)
    return model


@pytest.mark.parametrize("truth", [stats.norm(7, 2), stats.t(4), stats.lognorm(0.5)])
@pytest.mark.holds(0.7)
def test_student_intervals_cover_what_they_say(truth):
    model = fitted(truth.rvs(5_000, random_state=shifted(1)))
    assert truth.cdf(model.median) == pytest.approx(0.5, abs=0.03)
    assert_allclose(truth.cdf(model.interval(0.9)), [0.05, 0.95], atol=0.015)


@pytest.mark.parametrize("unit", [1e-60, 1e-6, 1e60])
@pytest.mark.parametrize("size", [3, 500])
def test_student_is_the_same_in_any_unit(unit, size):
    scaled, plain = fitted(unit * NORMAL[:size]), fitted(NORMAL[:size])
    assert_allclose(np.divide(scaled.interval(), unit), plain.interval(), rtol=1e-9)


@pytest.mark.parametrize("at", [0, 5, 100, 999])
@pytest.mark.holds(0.9)
def test_an_outlier_barely_moves_student(at):
    spoiled = fitted(np.insert(normal(1_000), at, 1e100))
    assert_allclose(spoiled.interval(0.9), fitted(normal(1_000)).interval(0.9), atol=0.12)


@pytest.mark.holds(0.9)
def test_student_survives_a_constant_start_and_a_stuck_value():
    assert fitted([5.0] * 100).interval() == pytest.approx((5, 5))
    model = fitted([*[0.0] * 1_000, *normal(1_000)])
    assert_allclose(model.interval(), [-1.96, 1.96], atol=0.35)
    for _ in range(20_000):
        model.update(0.0)
    assert_allclose(model.interval(), [-1.96, 1.96], atol=0.5)


@pytest.mark.holds(0.9)
def test_student_density_cdf_interval_and_draws_agree():
    model = fitted(np.exp(0.5 * normal(5_000)), seed=shifted())
    low, high = model.interval(0.9)
    assert high - model.median > 1.5 * (model.median - low)
    assert_allclose([model.cdf(x) for x in (-math.inf, low, high, math.inf)], [0, 0.05, 0.95, 1])
    edges = [-math.inf, low, model.median, high, math.inf]
    masses = [
        integrate.quad(lambda x: math.exp(model.log_pdf(x)), edges[k], edges[k + 1])[0]
        for k in range(4)
    ]
    assert sum(masses) == pytest.approx(1, abs=1e-4)
    assert_allclose(masses, [0.05, 0.45, 0.45, 0.05], atol=0.002)  # Wallace's error
    assert stats.kstest([model.cdf(x) for x in model.sample(2_000)], "uniform").pvalue > 0.01


def test_a_weight_equals_repetition_once_student_has_started():
    weighted, repeated = fitted(NORMAL[:100]), fitted([*NORMAL[:100], 1.5, 1.5, 1.5])
    weighted.update(1.5, w=3)
    assert weighted.interval() == repeated.interval()


def office(time):
    return 80.0 if 9 <= time % DAY / HOUR < 17 and (time // DAY + 3) % 7 < 5 else 20.0


def wave(time):
    return 100 + 20 * math.sin(2 * math.pi * time / DAY)


def follow(signal, days=42, pace=HOUR, unit=1.0):
    model = robust.Cycles()
    times = np.arange(0, days * DAY, pace).tolist()
    for time, noise in zip(times, generator().normal(size=len(times)), strict=True):
        model.update(unit * (signal(time) + noise), time)
    return model


def next_week(model, days=42):
    times = np.arange(days * DAY, (days + 7) * DAY, HOUR).tolist()
    return times, *np.array([model.predict(time) for time in times]).T


@pytest.mark.parametrize(
    ("signal", "pace", "unit"),
    [
        (office, HOUR, 1.0),
        (wave, 900.0, 1e-9),
        (lambda time: 5.0, HOUR, 1e9),
        (lambda time: wave(time) + 500 * (time > 22 * DAY), HOUR, 1.0),
        (lambda time: wave(time) + 1e6 * (40 * DAY < time < 40.2 * DAY), HOUR, 1.0),
    ],
    ids=["office hours", "wave", "no cycle", "new level", "incident"],
)
@pytest.mark.holds(0.9)
def test_cycles_predict_the_next_week(signal, pace, unit):
    times, centres, spreads = next_week(follow(signal, pace=pace, unit=unit))
    errors = centres / unit - [signal(time) for time in times]
    assert np.sqrt(np.mean(errors**2)) < 0.6  # of the noise
    assert np.median(spreads) / unit == pytest.approx(1, abs=0.2)


@pytest.mark.holds(0.9)
def test_cycles_learn_which_hours_are_noisy():
    model, rng = robust.Cycles(), generator()
    for time in range(0, 28 * 86_400, 600):
        model.update(rng.normal(0, 5 if 9 <= time % DAY / HOUR < 17 else 1), time)
    spreads = next_week(model, 28)[2].reshape(7, 24)
    assert np.median(spreads[:, 10:16]) == pytest.approx(5, rel=0.3)
    assert np.median(spreads[:, :8]) == pytest.approx(1, rel=0.3)


@pytest.mark.holds(0.9)
def test_cycles_keep_to_the_wall_clock_when_summer_time_begins():
    model, paris = robust.Cycles("Europe/Paris"), ZoneInfo("Europe/Paris")
    first = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
    for hour, noise in enumerate(normal(24 * 28)):
        time = datetime.fromtimestamp(first + hour * HOUR, paris)
        model.update(50 * (time.hour == 9) + noise, time)
    assert model.predict("2025-04-01T07:00Z").centre == pytest.approx(50, abs=3)
    assert model.predict("2025-04-01T08:00Z").centre == pytest.approx(0, abs=3)


@pytest.mark.parametrize(("power", "least"), [(0.7, 0.01), (1, 0.01), (2, 0.05)])
@pytest.mark.holds(0.7)
def test_tail_corrects_a_timid_or_bold_model(power, least):
    model = robust.Tail()
    assert model.calibrate(0.01) == pytest.approx(0.01)
    for p_value in generator().random(50_000) ** power:
        model.update(p_value)
    truths = np.array([1, 0.5, 0.1, least])
    assert_allclose([model.calibrate(p) for p in truths**power], truths, rtol=0.15)
    assert 0 <= model.calibrate(0.0) < 1e-100


USES = {
    robust.StudentT: (
        lambda model, k: model.update(NORMAL[k]),
        lambda model: (model.log_pdf(1.0), model.cdf(1.0), model.interval()),
    ),
    robust.Cycles: (
        lambda model, k: model.update(wave(k * HOUR) + NORMAL[k], k * HOUR),
        lambda model: model.predict(30 * DAY),
    ),
    robust.Tail: (
        lambda model, k: model.update(math.exp(-abs(NORMAL[k]))),
        lambda model: model.calibrate(0.01),
    ),
}
each_class = pytest.mark.parametrize("kind", [getattr(robust, name) for name in robust.__all__])


def trained(kind, size):
    model = kind()
    for k in range(size):
        USES[kind][0](model, k)
    return model


@each_class
@pytest.mark.parametrize("stop", [0, 5, 300])
def test_restoring_equals_never_stopping_and_asking_changes_nothing(kind, stop):
    (learn, ask), twin = USES[kind], streamgen.from_bytes(trained(kind, stop).to_bytes())
    for k in range(stop, 500):
        learn(twin, k)
        ask(twin)
    assert twin.to_bytes() == trained(kind, 500).to_bytes()


def test_draws_go_on_after_a_restore():
    model = fitted(NORMAL[:50], seed=shifted(3))
    first, twin = model.sample(), streamgen.from_bytes(model.to_bytes())
    assert twin.sample() == model.sample() != first


@each_class
@pytest.mark.parametrize("size", [5, 300])
def test_forged_state_is_refused_or_usable(kind, size):
    tree, rng = unpack(trained(kind, size).to_bytes()), generator()
    words = np.append(np.array([np.nan, np.inf, -1, 1e300, 0]).view(np.int64), [-1, 17, 2**62])
    forgeries, refused = [], 0
    for path, node in places(tree):
        forgeries += [(path, forged) for forged in (-1, 10**12, "x", (), np.nan)]
        for _ in range(100 * isinstance(node, bytes)):
            data = np.frombuffer(node, np.int64, len(node) // 8).copy()
            data[rng.integers(len(data), size=1 + len(data) // 20)] = rng.choice(words)
            forgeries.append((path, data.tobytes() + node[data.nbytes :]))
    for path, forged in forgeries:
        try:
            twin = streamgen.from_bytes(pack(replaced(tree, path, forged)))
        except SnapshotError:
            refused += 1
            continue
        with np.errstate(all="ignore"):
            for k in range(size, size + 30):
                USES[kind][0](twin, k)
        USES[kind][1](twin)
    assert 0 < refused < len(forgeries)


@pytest.mark.parametrize(
    ("kind", "method", "arguments", "message"),
    [
        (robust.StudentT, "update", ["high"], "x must be a number"),
        (robust.StudentT, "update", [1e101], "limited to"),
        (robust.StudentT, "update", [1, -1], "a weight must be"),
        (robust.StudentT, "cdf", [None], "x must be a number"),
        (robust.StudentT, "interval", [95], "between 0 and 1"),
        (robust.Cycles, "update", ["high", 0], "value must be a number"),
        (robust.Cycles, "update", [1, "noon"], "ISO 8601"),
        (robust.Cycles, "predict", [None], "time must be"),
        (robust.Tail, "update", [1.5], "from 0 to 1"),
        (robust.Tail, "calibrate", [math.nan], "from 0 to 1"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(kind, method, arguments, message):
    before = (model := trained(kind, 30)).to_bytes()
    with pytest.raises(BadInput, match=message):
        getattr(model, method)(*arguments)
    assert model.to_bytes() == before


@each_class
def test_missing_values_are_skipped(kind):
    before = (model := trained(kind, 30)).to_bytes()
    for missing in (None, math.nan, math.inf):
        model.update(missing, *[DAY] * (kind is robust.Cycles))
    assert model.to_bytes() == before


def test_bad_settings_and_early_questions_are_named():
    with pytest.raises(ConfigError, match="memory"):
        robust.StudentT(memory=0)
    with pytest.raises(ConfigError, match="unknown time zone"):
        robust.Cycles("Paris")
    for ask in (robust.StudentT().sample, lambda: robust.Cycles().predict(0)):
        with pytest.raises(BadInput, match="learned nothing"):
            ask()


@each_class
def test_a_pipeline_cannot_name_them(kind):
    with pytest.raises(ConfigError, match="is not a model that a pipeline can name"):
        Driver(build_config({"model": {"type": f"robust.{kind.__name__}"}}))


def test_importing_is_cheap():
    """numba itself imports the bare `scipy`, to check its version."""
    code = "import sys, streamgen.robust; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"river", "scipy.stats", "scipy.special", "scipy.linalg"} & set(modules)
