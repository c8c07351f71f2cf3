import json

import numpy as np
import pytest

from streamgen.anomaly import Calibrator
from streamgen.core.errors import BadInput, ConfigError, SnapshotError
from streamgen.core.storage.packing import pack, unpack
from streamgen.core.wording import explain
from streamgen.pipeline.config.settings import parse_config
from streamgen.pipeline.results import encode_result
from tests.library import zoo
from tests.library.test_snapshots import FIXTURES
from tests.pipeline.driver import Driver
from tests.seeds import generator

# Each kind's first case, but for the one that refits a shared prior after every event.
USUAL = [case for case in zoo.ALL if "refit_share" not in str(case)]
CASES = list({case.kind: case for case in reversed(USUAL)}.values())


def driver_for(model, events="{label: y}"):
    return Driver(parse_config(f"model: {model}\nevents: {events}"))


def run(driver, records):
    return [json.loads(encode_result(driver.score(record, {}))) for record in records]


def record(x, y=None):
    return (x if isinstance(x, dict) else {"a": x}) | {"y": y}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind.__name__)
def test_every_model_warms_up_explains_an_outlier_and_resumes_exactly(case):
    name = f"{case.kind.__module__.split('.')[1]}.{case.kind.__name__}"
    model = json.dumps({"type": name, "false_alarm_rate": 0.01} | (case.settings or {}))
    records = [record(*row) for row in case.rows(n=220)]
    odd = {zoo.categories: {"a": "new"}, zoo.targets: {"y": 500}, zoo.texts: {"a": "new words"}}
    odd[zoo.grouped] = odd[zoo.targets]
    if case.data is zoo.flags:
        records, odd = [record(True)] * 220, {zoo.flags: {"a": False}}
    records.append(records[0] | odd.get(case.data, {"a": 500}))
    whole, first, second = (driver_for(model) for _ in range(3))
    results = run(whole, records)
    assert results[0]["log_likelihood"] is None
    assert all(isinstance(result["log_likelihood"], float) for result in results[1:])
    assert not results[150]["warming_up"]
    assert results[-1]["anomalous"]
    assert explain(results[-1]).startswith(("a ", "y 500", "word \u201cnew"))
    assert ("a" in next(whole.models())[1].field_kinds()) == (case.data is not zoo.texts)
    run(first, records[:130])
    second.restore(first.to_bytes())
    assert run(second, records[130:]) == results[130:]


def test_a_broken_relation_is_explained_by_what_the_other_field_implies():
    rng, driver = generator(), driver_for("{type: mle.MultivariateGaussian}")
    run(
        driver,
        [
            {"a": a, "b": 2 * a + rng.normal(0, 0.1), "c": rng.normal()}
            for a in rng.normal(size=500)
        ],
    )
    (result,) = run(driver, [{"a": 1.0, "b": -1.0, "c": 0.0, "note": "text is ignored"}])
    assert result["alert"]
    assert {reason["field"] for reason in result["explanation"][:2]} == {"a", "b"}
    assert sum(reason["share"] for reason in result["explanation"]) == pytest.approx(1)
    assert result["ranges"]["b"] == pytest.approx([-1, 1.6, 2.4], abs=0.06)


def test_a_missing_field_is_no_anomaly_whatever_its_units():
    rng, driver = generator(), driver_for("{type: mixture.GaussianMixture}")
    run(driver, [{"a": rng.normal(0, 1e-9), "b": rng.normal()} for _ in range(300)])
    assert run(driver, [{"a": None, "b": 0.5}])[0]["p_value"] > 0.1


def test_a_classifier_predicts_before_it_learns_and_only_labels_teach():
    driver, rows = (
        driver_for("{type: naive_bayes.GaussianNB}"),
        zoo.labelled(generator(), 400),
    )
    results = run(driver, [record(x, None if i % 2 else y) for i, (x, y) in enumerate(rows)])
    assert (results[0]["prediction"], results[0]["probabilities"]) == (None, {})
    assert np.mean([r["prediction"] == y for r, (_, y) in zip(results, rows, strict=True)]) > 0.9
    assert sum(results[-1]["probabilities"].values()) == pytest.approx(1)
    assert next(driver.models())[1].model.n_samples == 200


def test_numbers_and_their_text_give_the_same_results():
    records = [{"a": i % 7 + 0.5, "code": 200 + i % 3, "y": i % 2} for i in range(40)]
    texts = [{name: str(value) for name, value in each.items()} for each in records]
    model = "{type: naive_bayes.NaiveBayes, kinds: {code: category}, alpha: 1e-1}"
    assert run(driver_for(model), records) == run(driver_for(model), texts)


@pytest.mark.parametrize("name", ["NaiveBayes", "MultinomialNB", "GaussianNB"])
def test_identifiers_and_long_text_take_bounded_memory(name):
    cap = {"NaiveBayes": ", max_categories: 50", "MultinomialNB": ", max_words: 50"}.get(name, "")
    driver = driver_for(f"{{type: naive_bayes.{name}{cap}}}")
    run(driver, [{"a": i % 5, "id": f"{i}{'x' * 5_000}", "y": i % 2} for i in range(600)])
    assert len(driver.to_bytes()) < 25_000


@pytest.mark.parametrize(
    ("model", "bad", "cause"),
    [
        ("mle.Gaussian", {"b": 1.0}, "events.ignore"),
        ("mle.Poisson", {"a": -1}, "must be a count"),
        ("mle.MultivariateGaussian", dict.fromkeys(map(str, range(1_500)), 1), "to be stored"),
        ("mle.MultivariateGaussian", {"a": 1e200}, "limited to"),
        ("bayes.LinearRegression", {"a": 1, "y": "high"}, "must be a number"),
    ],
)
def test_a_bad_event_changes_nothing(model, bad, cause):
    driver = driver_for(f"{{type: {model}}}")
    run(driver, [{"a": i % 5, "y": i} for i in range(40)])
    before = driver.to_bytes()
    with pytest.raises(BadInput, match=cause):
        driver.score(bad, {})
    assert driver.to_bytes() == before


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("{type: Gaussian}", "use detector, mle.Bernoulli"),
        ("{type: bayes.ParticlePosterior}", "not a model that a pipeline can name"),
        ("{type: stats.Moments}", "not a model that a pipeline can name"),
        ("{type: mle.Gaussian, dof: 1}", "model.dof is not a setting of mle.Gaussian"),
        ("{type: mle.Gaussian, seed: null}", "model.seed"),
        ("{type: mixture.GaussianMixture, n_components: many}", "n_components must be an integer"),
        ("{type: naive_bayes.GaussianNB}", "events.label"),
    ],
)
def test_a_wrong_setting_is_named(model, cause):
    with pytest.raises(ConfigError, match=cause):
        driver_for(model, "{}")


def test_state_follows_a_new_threshold_but_not_a_new_model():
    old, new = (driver_for(f"{{type: mle.Gaussian, false_alarm_rate: {r}}}") for r in (0.001, 0.4))
    run(old, [{"a": a} for a in generator().normal(size=300)])
    new.restore(old.to_bytes())
    assert [run(each, [{"a": 1.5}])[0]["anomalous"] for each in (old, new)] == [False, True]
    with pytest.raises((SnapshotError, ConfigError)):
        driver_for("{type: mle.Poisson}").restore(old.to_bytes())


def test_the_first_layout_of_a_keys_state_opens():
    model = unpack((FIXTURES / "models-v1.bin").read_bytes())["Gaussian-reals"][0]
    kind = driver_for("{type: mle.Gaussian}").store
    watched = kind.load(pack([model, Calibrator().to_bytes(), 30, ["a"]]))
    assert (watched.model.n_samples, watched.events, watched.followed) == (30, 30, ["a"])
    with pytest.raises(SnapshotError, match="not the snapshot"):
        kind.load(pack([model, model, 30, []]))


@pytest.mark.parametrize("model", ["NaiveBayes", "MultinomialNB"])
def test_identifiers_in_many_fields_and_classes_still_fit_in_a_snapshot(model, monkeypatch):
    monkeypatch.setattr("streamgen.core.storage.snapshot.MAX_SNAPSHOT_BYTES", 200_000)
    monkeypatch.setattr("streamgen.pipeline.models.library._TALLY_BYTES", 100_000)
    records = [
        {f"id{j}": f"ид{i}x{j}" * 4 for j in range(10)} | {"zone": f"z{i % 10}", "y": i % 10}
        for i in range(300)
    ]
    whole, resumed = (driver_for(f"{{type: naive_bayes.{model}}}") for _ in range(2))
    run(whole, records[:250])
    resumed.restore(whole.to_bytes())
    results = run(whole, records[250:])
    assert results == run(resumed, records[250:])
    assert [r["prediction"] for r in results] == [str(r["y"]) for r in records[250:]]
