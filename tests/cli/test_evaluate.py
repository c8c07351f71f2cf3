import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from typer.testing import CliRunner

from streamgen.anomaly import Detector
from streamgen.cli import app
from streamgen.core.errors import StreamgenError
from streamgen.pipeline.evaluation import Evaluation, ranking_quality
from tests.seeds import generator


@pytest.fixture
def table():
    """Three labelled incidents, of which the second is invisible, and one unlabelled spike."""
    values, truth = generator().normal(size=2000), np.zeros(2000, int)
    values[[502, 1500, 1800]] = 12
    truth[500:505] = truth[1000:1003] = truth[1500] = 1
    return pd.DataFrame({"v": values, "truth": truth})


def result(key, alert, incident=None, warming_up=False):
    named = {"key": key, "alert": alert, "incident": incident or ("x" if alert else None)}
    return named | {"score": 0.1, "warming_up": warming_up}


def evaluate(table, folder, *flags):
    table.to_csv(folder / "data.csv", index=False)
    arguments = ["evaluate", folder / "data.csv", "--label", "truth", *flags]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.holds(0.7)
def test_figures_match_scikit_learn_on_scores_that_never_saw_the_labels(table, tmp_path):
    figures = json.loads(evaluate(table, tmp_path, "--json"))
    results = Detector().score_learn_many(table[["v"]])
    scores, truth = results.score[~results.warming_up], table.truth[~results.warming_up]
    assert results.alert[[502, 1500]].all()
    graded = np.flatnonzero(results.severity.notna())
    opened = graded[np.diff(graded, prepend=0) > 19]
    assert figures == {
        "events": len(scores),
        "anomalies": 9,
        "roc_auc": pytest.approx(roc_auc_score(truth, scores)),
        "average_precision": pytest.approx(average_precision_score(truth, scores)),
        "incidents": 3,
        "incidents_found": 2,
        "median_delay": 1.0,
        "alerts": results.alert.sum(),
        "false_alerts": (results.alert & (table.truth == 0)).sum(),
        "incidents_noticed": 2,
        "openings": len(opened),
        "false_openings": (table.truth[opened] == 0).sum(),
        "warming_up": 2000 - len(scores),
        "unlabelled": 0,
    }


@pytest.mark.parametrize(
    ("spelling", "flags"),
    [({0: "False", 1: "TRUE"}, []), ({0: "Fine", 1: "leak"}, ["--normal", "fine"])],
)
def test_labels_in_other_spellings(table, tmp_path, spelling, flags):
    respelled = table.rename(columns={"truth": "Truth"}).replace({"Truth": spelling})
    assert evaluate(respelled, tmp_path, *flags) == evaluate(table, tmp_path)


def test_the_text_has_a_plot_and_the_report_has_the_figures(table, tmp_path):
    text = evaluate(table, tmp_path, "--report", tmp_path / "report.html")
    assert "2 of 3" in text
    assert text.splitlines()[-1].count("^") == 3
    assert '"incidents_found":2' in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.replace({"truth": {1: -1}}), "line 502: the label .* --normal"),
        (lambda table: table.drop(columns="truth"), "--label: .* has no field 'truth'"),
        (lambda table: table[:10], "no labelled event comes after"),
    ],
)
def test_unusable_labels_are_refused(table, tmp_path, change, message):
    with pytest.raises(StreamgenError, match=message):
        evaluate(change(table), tmp_path)


def test_tied_scores():
    rng = generator()
    labels = rng.random(500) < 0.2
    scores = (rng.normal(size=500) + labels).round()
    truth = roc_auc_score(labels, scores), average_precision_score(labels, scores)
    assert ranking_quality(scores, labels) == pytest.approx(truth)


@pytest.mark.parametrize(("grace", "found", "false"), [(0, 0, 2), (2, 1, 1)])
def test_incidents_belong_to_their_key_and_may_be_found_late(grace, found, false):
    evaluation = Evaluation(grace)
    rows = [("a", True, 0), ("b", False, 1), ("a", True, 0), ("a", False, 0), ("a", False, 1)]
    for key, label, alert in rows:
        evaluation.add(result(key, alert), label)
    figures = evaluation.figures()
    assert (figures["incidents"], figures["incidents_found"]) == (1, found)
    assert figures["false_alerts"] == false


def test_a_labelled_incident_counts_from_its_first_judged_event():
    evaluation = Evaluation()
    rows = [(True, 1, 0), (False, 1, 0), (True, 1, 0), (True, 0, 0), (True, 0, 1), (False, 0, 0)]
    for label, warming_up, alert in [*rows, (True, 0, 0)]:
        evaluation.add(result("a", alert, warming_up=warming_up), label)
    assert [(one.outcome, one.delay) for one in evaluation.labelled] == [
        ("not counted", None),
        ("found", 1),
        ("missed", None),
    ]
    assert evaluation.figures()["incidents"] == 2


def test_an_incident_that_is_already_open_counts_at_its_own_level():
    evaluation = Evaluation()
    rows = [(0, 1, "p"), (1, 0, "p"), (0, 0, None), (0, 0, "w"), (1, 0, "w"), (0, 0, None)]
    rows += [(1, 0, "r"), (1, 1, "r"), (0, 0, None), (1, 0, None)]
    for label, alert, incident in rows:
        evaluation.add(result("a", alert, incident), bool(label))
    outcomes = [(one.outcome, one.delay) for one in evaluation.labelled]
    assert outcomes == [("found", 0), ("warned of", 0), ("found", 1), ("missed", None)]
    names = "incidents_found", "incidents_noticed", "false_alerts", "openings", "false_openings"
    assert [evaluation.figures()[name] for name in names] == [2, 3, 1, 3, 2]


@pytest.mark.holds(0.9)
def test_feedback_silences_the_false_kind_of_page_and_keeps_the_true(tmp_path):
    rng, times = generator(), 1_736_121_600 + 60 * np.arange(1_400)
    table = pd.DataFrame({"t": times.repeat(10), "host": np.tile(range(10), len(times))})
    values, truth = rng.normal(100, 2, (len(times), 10)), np.zeros((len(times), 10), int)
    for host in range(10):
        values[500 + 80 * host, host] += 100 if host in (4, 9) else 25
        truth[500 + 80 * host, host] = host in (4, 9)
    table = table.assign(v=values.ravel(), truth=truth.ravel())
    flags = "--json", "--key", "host", "--time", "t"
    before, after = (
        json.loads(evaluate(table, tmp_path, *flags, *f)) for f in ([], ["--feedback"])
    )
    assert before["incidents_found"] == after["incidents_found"] == 2
    assert before["false_alerts"] >= 8
    assert after["false_alerts"] <= before["false_alerts"] - 5


def test_a_log_s_time_needs_no_flag(table, tmp_path):
    times = pd.date_range("2025-01-06", periods=len(table), freq="min", tz="UTC")
    rows = zip(times, table.v, table.truth, strict=True)
    lines = (f"time={time.isoformat()} v={v} truth={truth}\n" for time, v, truth in rows)
    (path := tmp_path / "app.log").write_text("".join(lines))

    def figures(*flags):
        arguments = ["evaluate", str(path), "--label", "truth", "--json", *flags]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    assert figures() == figures("--time", "time") != figures("--ignore", "time", "--format", "json")
