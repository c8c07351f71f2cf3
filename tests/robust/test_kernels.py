"""The kernels against SciPy, the calendar, simulation, and twins in plain Python."""

import math
from calendar import monthrange
from datetime import date, timedelta

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy import special, stats

from streamgen.robust.kernels import (
    calendar,
    clock,
    counts,
    joint,
    profiles,
    ranks,
    states,
    student,
    tail,
)
from tests.seeds import generator, shifted


def record(struct):
    return np.zeros(1, struct.dtype)[0]


def callable_from_python(routine):
    return njit(lambda *arguments: routine(*arguments))


normal_score = callable_from_python(student.normal_score)
quantile = callable_from_python(student.quantile)
log_height = callable_from_python(student.log_height)
surprise_of = callable_from_python(student.surprise_of)
learn_side = callable_from_python(student.learn_side)
count_score = callable_from_python(counts.count_score)
learn_tail = callable_from_python(tail.learn_tail)
calibrated = callable_from_python(tail.calibrated)
mix = callable_from_python(states.mix)
calendar_day = callable_from_python(calendar.calendar_day)
find_median = callable_from_python(profiles.find_median)
read_clock = callable_from_python(clock.read_clock)
learn_clock = callable_from_python(clock.learn_clock)
learn_rank = callable_from_python(ranks.learn_rank)
rank_surprise = callable_from_python(ranks.rank_surprise)
refresh = callable_from_python(joint.refresh)
judge_joint = callable_from_python(joint.judge_joint)
conditional = callable_from_python(joint.conditional)


def side_with(freedom):
    side = record(student.Side)
    side["shape"] = 1 / freedom
    return side


# Wallace's scores are too small far out in a heavy tail: at z = 6, p is 36, 6 and 1.2 times too
# large for the first three. Only a young side has 2 degrees of freedom.
@pytest.mark.parametrize(
    ("freedom", "tolerance"), [(2, 0.62), (1 / 0.3, 0.3), (12.5, 0.032), (1e3, 1e-5)]
)
def test_scores_and_quantiles_are_near_a_student_t(freedom, tolerance):
    side, z = side_with(freedom), np.linspace(0.1, 6, 60)
    t = stats.t.isf(stats.norm.sf(z), freedom)
    found = np.array([normal_score(side, x) for x in t])
    assert_allclose(found, z, atol=tolerance, rtol=0)
    assert_allclose([normal_score(side, -x) for x in t], -found)
    assert_allclose([quantile(side, x) for x in found], t, rtol=1e-9)


@pytest.mark.parametrize(("freedom", "tolerance"), [(2, 2e-3), (1 / 0.3, 2e-4), (12.5, 1e-6)])
def test_log_height_is_a_student_t_density(freedom, tolerance):
    side, t = side_with(freedom), np.array([0, 0.5, -2, 10, 1e6])
    found = [log_height(side, normal_score(side, x)) for x in t]
    assert_allclose(found, stats.t.logpdf(t, freedom), atol=tolerance, rtol=0)


def test_surprise_is_near_the_normal_tail():
    z = np.geomspace(1e-3, 100, 200)
    found, truth = np.array([surprise_of(-x) for x in z]), -stats.norm.logsf(z) - math.log(2)
    assert_allclose(found, truth, rtol=0.01)


def new_side():
    side = side_with(12.5)
    for name, value in {"scale": 1, "target": 1, "count": 1, "doubt": 0.5, "caution": 1}.items():
        side[name] = value
    return side


def plain_learn_side(side, x, weight, memory):
    """One step for independent values, with an ordinary caution."""
    n = 1 / min(side["shape"] + 2 * side["doubt"], 0.5)
    t2 = (x / side["scale"]) ** 2
    z2 = (n - 0.5) * math.log1p(t2 / n)
    run = side["run"] + 1 if z2 > 2.5**2 else 0
    weight /= max(run, 1)
    count = side["count"] + weight
    rate = min(weight * max(3 / (count + 3), 2 / memory), 0.75)
    expected_square = min((n + 1) / (n + t2) * x * x, 16 * side["scale"] ** 2)  # the E step
    target = (1 - rate) * side["target"] + rate * expected_square
    scale = math.sqrt(target)
    if scale > side["scale"]:
        scale = side["scale"] + min(rate + (50 / count) ** 2, 1) * (scale - side["scale"])
    excess = np.clip(z2, 4, 3.5**2) - 4 - 0.0795
    shape = np.clip(side["shape"] + weight * excess / 0.43 / (min(count, 4 * memory) + 300), 0, 0.3)
    seen = (1 / side["doubt"] - 1) * (1 - weight / memory) + weight
    return {
        "scale": scale,
        "target": target,
        "shape": shape,
        "count": count,
        "doubt": 1 / (1 + seen),
        "run": run,
    }


def teach(side, x, weight, memory):
    t = x / side["scale"]
    learn_side(side, 0.0, t, normal_score(side, t), weight, memory, 1.0)


def test_a_side_learns_as_its_twin_does():
    rng, side = generator(), new_side()
    twin = {name: side[name] for name in side.dtype.names}
    for x in np.insert(3 * rng.standard_t(4, 1_500), 700, [1e4] * 5):
        weight = rng.uniform(0.1, 2)
        teach(side, x, weight, 200.0)
        twin = plain_learn_side(twin, x, weight, 200.0)
        assert_allclose([side[name] for name in twin], list(twin.values()), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("freedom", [4, 10, 1e6])
@pytest.mark.holds(0.9)
def test_a_side_finds_the_true_scale_and_tail(freedom):
    side = new_side()
    for x in 30 * generator().standard_t(freedom, 30_000):
        teach(side, x, 1.0, 10_000.0)
    assert side["scale"] == pytest.approx(30, rel=0.05)
    assert side["shape"] == pytest.approx(1 / freedom, abs=0.05)


@pytest.mark.parametrize("mean", [0.05, 1, 7.4, 300])
@pytest.mark.parametrize(("shape", "tolerance"), [(0.1, 0.3), (1, 0.05), (10, 0.04), (1e9, 0.04)])
def test_count_scores_are_near_exact_tails(mean, shape, tolerance):
    truth = stats.poisson(mean) if shape == 1e9 else stats.nbinom(shape, shape / (shape + mean))
    ks = np.unique(truth.isf(stats.norm.sf(np.linspace(-5, 6, 100))))
    ks = ks[abs(ks + 0.5 - mean) > 0.02 * truth.std()]  # the next test has those at the mean
    found = np.array([count_score(k + 0.5, float(mean), float(shape)) for k in ks])
    assert_allclose(found, stats.norm.isf(truth.sf(ks)), atol=tolerance, rtol=0)


def test_count_scores_are_right_at_the_mean():
    truth = stats.norm.isf(stats.nbinom.sf(299, 1, 1 / 301))
    assert count_score(299.5, 300.0, 1.0) == pytest.approx(truth, abs=0.05)


def plain_life_table(surprises):
    edges = 0.5 * (0.2 * np.arange(41)) ** 2
    curve, hazard = [0.0], 1.0
    for k, width in enumerate(np.diff(edges)):
        reached, passed = np.sum(surprises >= edges[k]), np.sum(surprises >= edges[k + 1])
        prior = math.exp(-width * max(hazard, 1 + (edges[k] - curve[-1] - 1) / 2))
        chance = stats.beta.mean(passed + 150 * prior, reached - passed + 150 * (1 - prior))
        curve.append(curve[-1] - math.log(chance))
        hazard = np.clip(np.average([hazard, -math.log(chance) / width], 0, [150, reached]), 1, 2)
    return edges, curve


@pytest.mark.parametrize("boldness", [0.6, 1, 3])
def test_the_life_table_equals_its_twin(boldness):
    surprises, table = generator().exponential(boldness, 3_000), record(tail.Tail)
    table["fitted"] = 1e9  # puts off the fit, and so the fading, until the last value
    for surprise in surprises[:-1]:
        learn_tail(table, surprise, 1.0)
    table["fitted"] = 0
    learn_tail(table, surprises[-1], 1.0)
    grid = np.linspace(0, 32, 300)
    twin = np.interp(grid, *plain_life_table(surprises))
    assert_allclose([calibrated(table, x) for x in grid], twin, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("boldness", "most"), [(0.7, 1.1), (1, 1.1), (2, [1.1, 1.5, 3.5])])
@pytest.mark.holds(0.75)
def test_calibrated_p_values_are_near_uniform_in_simulation(boldness, most):
    """A bold model is only partly corrected far out, where the prior outweighs the counts."""
    table, found = record(tail.Tail), []
    for surprise in generator().exponential(boldness, 200_000).tolist():
        found.append(calibrated(table, surprise))
        learn_tail(table, surprise, 1.0)
    ratios = [np.mean(np.array(found[50_000:]) > -math.log(p)) / p for p in (0.1, 0.01, 0.001)]
    assert min(ratios) > 0.9
    np.testing.assert_array_less(ratios, most)


def test_states_mix_as_a_mixture_of_student_ts():
    known, main = record(states.States), side_with(10)
    known["weight"], known["established"] = 100, 2
    each = known["each"]
    each["centre"], each["weight"] = [20, 5, -30, 0], [20, 9, 5, 0]
    each["is_established"] = [1, 0, 1, 0]  # the candidate at 5 must not count
    each["side"]["scale"], each["side"]["shape"] = [2, 1, 0.1, 1], 0.1
    parts = {0: (0.2, 20, 2), 2: (0.05, -30, 0.5), states.MAIN: (0.75, 0, 1)}
    for x in np.linspace(-40, 40, 81):
        logs = {k: math.log(w) + stats.t.logpdf(x, 10, *at) for k, (w, *at) in parts.items()}
        best, z, total = mix(known, x, 0.5, normal_score(main, x), stats.t.logpdf(x, 10))
        assert best == max(logs, key=logs.get)
        assert z == pytest.approx(normal_score(main, (x - parts[best][1]) / parts[best][2]))
        assert total == pytest.approx(special.logsumexp(list(logs.values())), abs=1e-5)


def test_days_of_the_month_follow_the_calendar():
    """The last three days count from the month's end."""
    for days in range(-26_000, 48_000):  # 1898 to 2101
        day = date(1970, 1, 1) + timedelta(days)
        left = monthrange(day.year, day.month)[1] - day.day
        months = 12 * (day.year - 1970) + day.month - 1
        assert calendar_day(days) == 31 * months + (30 - left if left < 3 else day.day - 1), day
        assert calendar.weekday(86_400.0 * days) == day.weekday()


@pytest.mark.parametrize("visited", [1, 2, 31, 60])
def test_a_profile_finds_its_median_slot(visited):
    rng, profile, slots = (
        generator(visited),
        record(profiles.Profile),
        np.zeros(70, profiles.Slot.dtype),
    )
    slots["value"], known = rng.lognormal(3, 2, len(slots)), 5 + rng.permutation(60)[:visited]
    slots["visits"][[0, *known, -1]], profile["noise"] = 1, 0.08
    find_median(profile, slots, 5, 60)
    truth = np.quantile(slots["value"][known], 0.5, method="higher")
    assert profile["centre"] == pytest.approx(truth, abs=0.08 / profiles.VISITS)


def judged(missing):
    """Return a model, an event judged by it, its fit, and the same model's shape and marginals."""
    rng, width = generator(), 5
    root, mean, unit = rng.normal(size=(width, 9)), rng.normal(size=width), rng.uniform(1, 9, width)
    model = np.vstack([mean, unit, root @ root.T, np.zeros((width, width))])
    event, known = np.zeros((joint.EVENT_VECTORS + width, width)), record(joint.Joint)
    known["count"], shape = 1e9, root @ root.T * np.outer(unit, unit)
    shape *= 1 + 1e-6 * np.eye(width)  # the model's ridge
    refresh(known, model, event)
    x, fit = mean + 8 * unit * rng.normal(size=width), record(joint.Fit)
    x[missing] = np.nan
    event[joint.VALUE] = x
    judge_joint(known, model, event, fit)

    def log_pdf(fields):
        if not fields:
            return 0.0
        part = shape[np.ix_(fields, fields)]
        return stats.multivariate_t(mean[fields], part, df=joint.FREEDOM).logpdf(x[fields])

    return model, event, fit, shape, log_pdf


@pytest.mark.parametrize("missing", [[], [2], [0, 3], [0, 1, 3, 4]])
def test_the_joint_density_and_imputation_are_a_multivariate_t(missing):
    model, event, fit, shape, log_pdf = judged(missing)
    x, mean, unit = event[joint.VALUE], model[joint.MEAN], model[joint.UNIT]
    seen = [j for j in range(len(x)) if j not in missing]
    assert fit["log_density"] - np.log(unit[seen]).sum() == pytest.approx(log_pdf(seen), abs=1e-4)
    solved = np.linalg.solve(shape[np.ix_(seen, seen)], (x - mean)[seen])
    assert_allclose(event[joint.RESIDUAL] * unit, shape[:, seen] @ solved, rtol=1e-4)


@pytest.mark.parametrize("missing", [[], [0, 3]])
def test_a_conditional_is_the_ratio_of_two_marginals(missing):
    model, event, fit, shape, log_pdf = judged(missing)
    seen = [j for j in range(len(shape)) if j not in missing]
    for j in seen:
        gap, scale = conditional(model, event, fit, j)
        found = stats.t.logpdf(gap, joint.FREEDOM + len(seen) - 1, scale=scale)
        truth = log_pdf(seen) - log_pdf([i for i in seen if i != j])
        assert found == pytest.approx(truth, abs=1e-4)


def run_clock(times):
    known, tick, believed = record(clock.Clock), record(clock.Tick), []
    for time in np.asarray(times, float).tolist():
        read_clock(known, tick, time, time)
        learn_clock(known, tick)
        believed.append(bool(tick["is_believed"]))
    return known["pace"], believed


def test_the_pace_of_bursts_is_their_mean_gap():
    pace, believed = run_clock(np.cumsum(np.tile([581] + [1] * 19, 500)))
    assert pace == pytest.approx(30, rel=0.1)
    assert all(believed)


def test_an_outage_is_doubted_once_and_leaves_the_pace():
    pace, believed = run_clock(np.cumsum([60] * 3_000 + [3e6] + [60] * 10))
    assert pace == pytest.approx(60, rel=0.01)
    assert np.flatnonzero(np.logical_not(believed)).tolist() == [3_000]


@pytest.mark.parametrize("wrong", [0, 4e9])
def test_one_wrong_time_is_not_believed(wrong):
    pace, believed = run_clock(np.insert(1e9 + 60 * np.arange(500), 250, wrong))
    assert pace == pytest.approx(60)
    assert np.flatnonzero(np.logical_not(believed)).tolist() == [250]


@pytest.mark.parametrize("truth", [stats.norm(), stats.lognorm(1)])
@pytest.mark.holds(0.9)
def test_ranks_give_the_chance_of_a_score(truth):
    known, chances = record(ranks.Ranks), np.array([0.5, 0.1, 0.01])
    for x in truth.rvs(10_000, random_state=shifted()):
        learn_rank(known, x, 1.0)
    found = [math.exp(-rank_surprise(known, x)) for x in truth.isf(chances)]
    assert_allclose(found, chances, rtol=0.25)
