"""What the default detector finds, and leaves alone, in independent records."""

import uuid

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streamgen.anomaly import Detector
from tests.anomaly.streams import alerts, noise, one_by_one, records, series
from tests.seeds import generator

pytestmark = pytest.mark.holds(0.9)


def trained(events, **settings):
    detector = Detector(**settings)
    false_alerts = sum(detector.score_learn_one(event).alert for event in events)
    assert false_alerts <= 2
    return detector


def top(result):
    assert result.anomalous
    return result.explanation[0].field, result.explanation[0].aspect


def test_a_broken_relation_is_explained_with_what_the_others_predict():
    detector = trained({"a": a, "b": 3 * a + 0.1 * e, "c": c} for a, e, c in noise(2000, 3))
    result = detector.explain_one({"a": 1.0, "b": 0.0, "c": 0.0})
    expected = {reason.field: reason.expected for reason in result.explanation}
    assert top(result)[1] == "relation"
    assert expected == pytest.approx({"a": 0.0, "b": 3.0}, abs=0.15)
    assert sum(reason.share for reason in result.explanation) == pytest.approx(1.0)


def test_a_wild_field_is_blamed_and_not_its_partner():
    detector = trained({"a": a, "b": a + 0.3 * e} for a, e in noise(2000, 2))
    result = detector.explain_one({"a": 0.5, "b": 400.0})
    assert [(reason.field, reason.aspect) for reason in result.explanation] == [("b", "level")]
    assert result.explanation[0].low < 0.5 < result.explanation[0].high < 10


def test_a_curved_relation():
    x = generator().uniform(-2, 2, 3000)
    detector = trained({"x": a, "y": a * a + 0.05 * e} for a, e in zip(x, noise(3000), strict=True))
    assert top(detector.explain_one({"x": 0.0, "y": 3.0}))[1] == "relation"


@pytest.mark.parametrize(("distance", "between"), [(24, 12), (1000, 25)])
def test_a_value_between_two_modes(distance, between):
    mode = generator(1).random(3000) < 0.3
    rows = noise(3000, 3) + np.outer(mode, [distance, 0, 0])
    detector = trained(dict(zip("abc", row, strict=True)) for row in rows)
    assert top(detector.explain_one({"a": between, "b": 0.0, "c": 0.0}))[0] == "a"
    assert not detector.explain_one({"a": distance, "b": 0.0, "c": 0.0}).anomalous


@pytest.mark.holds(0.7)
def test_a_combination_of_modes_that_never_occurs():
    corners = np.array([[0, 0], [20, 0], [0, 20]])[generator().integers(3, size=3000)]
    detector = trained({"a": a, "b": b} for a, b in corners + noise(3000, 2))
    assert detector.explain_one({"a": 20.0, "b": 20.0}).anomalous


def machine(n):
    rng = generator()
    for state in rng.choice(["idle", "run", "wash"], n).tolist():
        power = {"idle": 5, "run": 100, "wash": 40}[state]
        yield {"state": state, "door": state == "idle", "power": rng.normal(power, 0.05 * power)}


def test_a_number_that_is_wrong_for_its_category():
    result = trained(machine(3000)).explain_one({"state": "idle", "door": True, "power": 100.0})
    assert top(result) == ("power", "relation")
    assert result.explanation[0].expected == pytest.approx(5, abs=0.5)


def test_categories_that_never_occur_together():
    result = trained(machine(3000)).explain_one({"state": "run", "door": True})
    assert top(result)[1] == "relation"
    expected = {reason.field: reason.expected for reason in result.explanation}
    assert expected == {"state": "idle", "door": "false"}


def test_a_new_category():
    result = trained(machine(3000)).explain_one({"state": "fault", "door": False, "power": 40.0})
    assert top(result) == ("state", "new category")
    assert result.explanation[0].value == "fault"


def test_a_long_tail_of_categories_is_quiet():
    pages = generator().zipf(1.5, 6000)
    assert sum(r.alert for r in one_by_one({"page": f"/p{page}"} for page in pages)) <= 1


@pytest.mark.parametrize("time", [None, "t"])
def test_identifiers_raise_no_alerts_hide_none_and_take_bounded_memory(time):
    rng = generator()
    events = [
        {
            "t": 1.7e9 + 60 * i,
            "uuid": str(uuid.UUID(bytes=rng.bytes(16))),
            "hex": rng.bytes(3).hex(),
            "row": i + 1000 * (i > 2500),
            "text": f"user {rng.integers(1e6)} did {'x' * 500}",
            "v": rng.normal(),
        }
        for i in range(4000)
    ]
    detector, young = trained(events, time=time), trained(events[:1000], time=time)
    assert top(detector.explain_one({**events[-1], "v": 8.0}))[0] == "v"
    kinds = detector.field_kinds()
    assert {kinds[name] for name in ("uuid", "hex", "row", "text")} == {"identifier"}
    assert len(detector.to_bytes()) < 1.05 * len(young.to_bytes())


def test_stray_text_in_a_numeric_field_leaves_it_numeric():
    events = [{"v": "n/a" if i % 50 == 0 else f"{v:.4f}"} for i, v in enumerate(noise(2000))]
    detector = trained(events)
    assert detector.field_kinds() == {"v": "number"}
    assert top(detector.explain_one({"v": "9"})) == ("v", "level")


@pytest.mark.holds(0.5)
def test_a_skewed_field_neither_floods_nor_hides_its_neighbour():
    rows = noise(5000, 2)
    detector = trained({"latency": np.exp(3 + 0.8 * a), "load": b} for a, b in rows)
    assert top(detector.explain_one({"latency": 20.0, "load": 7.0}))[0] == "load"
    assert top(detector.explain_one({"latency": 5000.0, "load": 0.0}))[0] == "latency"


@pytest.mark.parametrize("run", [records, pytest.param(series, marks=pytest.mark.holds(0.55))])
@pytest.mark.parametrize("share", [0.02, 0.1])
def test_mostly_zero_values(run, share):
    rng = generator()
    values = rng.gamma(3, 10, 6000) * (rng.random(6000) < share)
    results = run([*values, 2000])
    assert results.alert[500:-1].sum() <= 2
    assert results.anomalous.iloc[-1]


@pytest.mark.parametrize("fields", [60, 300])
def test_one_wrong_field_among_many(fields):
    rows = noise(1500, 5) @ noise(5, fields, seed=1) + noise(1500, fields, seed=2)
    rows[-1, fields - 1] += 12 * rows[:, -1].std()
    results = records(rows)
    assert results.alert[:-1].sum() <= 1
    assert results.explanation.iloc[-1].startswith(f"f{fields - 1} ")


@pytest.mark.parametrize("run", [records, series])
def test_units_change_nothing(run):
    rows = noise(1500, 3) @ noise(3, 3, seed=1)
    rows[1200, 0] += 20
    scale = np.array([1e6, 1e-4, 1.8])
    plain, converted = run(rows), run(rows * scale)
    # With another zero, the low side may be judged in logs.
    assert alerts(plain) == alerts(converted) == alerts(run(np.add(rows, [500, 0, 32])))
    assert plain.alert[1200]
    np.testing.assert_allclose(converted.score, plain.score, atol=1e-4)
    shift = (plain.log_likelihood - converted.log_likelihood)[20:]
    np.testing.assert_allclose(shift, np.log(scale).sum(), atol=1e-3)


@pytest.mark.parametrize("run", [records, series])
@pytest.mark.parametrize("at", [0, 5, 20, 100, 700])
def test_a_wild_spike_does_not_blind(run, at):
    values = noise(2000, 2)
    values[at, 0], values[1900, 0] = 1e200, 10
    results = run(values)
    assert results.alert[1900]
    assert results.log_likelihood[1000:1800].mean() > -3.1


@pytest.mark.parametrize("run", [records, series])
def test_a_spike_pages_three_times_and_in_the_end_is_a_habit(run):
    values, spikes = noise(8000), list(range(1000, 8000, 500))
    values[spikes], values[-1] = 30, 300
    results = run(values)
    assert results.alert[spikes[:3]].all()
    assert not results.anomalous[spikes[-5:]].any()
    assert results.alert.iloc[-1]


def test_a_burst_of_attacks_does_not_poison():
    rows, attack = noise(9000, 4), np.zeros(9000, bool)
    attack[4000:4500] = attack[7000:7100] = True
    rows[attack] = 8 + 0.1 * rows[attack]
    results = records(rows)
    assert results.anomalous[attack].all()
    assert [at for at in alerts(results) if attack[at]] == [4000, 7000]
    assert roc_auc_score(attack, results.score) > 0.999


@pytest.mark.parametrize("size", [pytest.param(8, marks=pytest.mark.holds(0.5)), 1e4])
def test_real_change_becomes_normal_after_one_incident(size):
    rows = noise(5000, 3)
    rows[2000:, 0] += size
    rows[4900, 1] = 9
    results = records(rows)
    assert results.alert[:2000].sum() <= 1
    assert results.alert[2000]
    assert results.alert[2001:4900].sum() <= 1
    assert results.anomalous[3000:4900].sum() <= 2
    assert results.alert[4900]


def test_fields_that_come_and_go_are_quiet_and_then_watched():
    rows = noise(6000, 4) @ noise(4, 4, seed=1)
    rows[generator(2).random(rows.shape) < 0.2] = np.nan
    rows[:2000, 3] = rows[3000:, 0] = np.nan
    rows[-1] = [np.nan, 0, 0, 25]
    results = records(rows)
    assert results.alert[:-1].sum() <= 1
    assert results.explanation.iloc[-1].startswith("f3 ")


@pytest.mark.parametrize("run", [records, series])
@pytest.mark.parametrize("change", ["shift", "garbage", "spikes in a constant"])
def test_what_was_adopted_does_not_blind_for_long(run, change):
    values = noise(6000)
    if change == "shift":
        values[1000:] += 100
    elif change == "garbage":
        values[1000:1400] *= 1e9
    else:
        values[:1000], values[[300, 600]] = 0, 1e12
    values[-1] += 12
    assert run(values).anomalous.iloc[-1]


def test_what_was_expected_never_lies_between_modes():
    mode = generator(1).random(2000) < 0.5
    reason = (
        trained({"v": v} for v in noise(2000) + 100 * mode).explain_one({"v": 500.0}).explanation[0]
    )
    assert min(abs(reason.expected), abs(reason.expected - 100)) < 4


def test_a_skewed_field_can_be_too_low():
    latencies = np.exp(3 + 0.8 * noise(4000))
    detector = trained({"latency": x} for x in latencies)
    assert detector.explain_one({"latency": 0.0}).p_value < 1e-3
    (reason,) = detector.explain_one({"latency": -20.0}).explanation
    assert -20 < reason.low < np.quantile(latencies, 0.01)


def test_a_constant_is_expected_exactly():
    (reason,) = trained({"fault": 0} for _ in range(300)).explain_one({"fault": 1}).explanation
    assert (reason.low, reason.expected, reason.high) == (0, 0, 0)
