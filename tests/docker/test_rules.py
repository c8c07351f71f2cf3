"""The alert rules on streamgen's own health, tried by promtool."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest

from streamgen.kafka.monitoring.metrics import Metrics
from streamgen.notify import metrics as notifier
from streamgen.pipeline.config.settings import PipelineConfig

pytestmark = pytest.mark.prometheus

RULES = Path(__file__).parents[2] / "docker" / "prometheus" / "rules.yaml"
LEADING = 'streamgen_notifier_leading{{pipeline="a",receiver="webhook",instance="{}"}}'


@pytest.mark.parametrize(
    ("series", "alert"),
    [
        ({LEADING.format(1): "1x30", LEADING.format(2): "0x30"}, None),
        ({LEADING.format(1): "1x10 stale", LEADING.format(2): "0x11 1x20"}, None),
        ({LEADING.format(1): "1x10 stale"}, "StreamgenNobodyPages"),
        ({LEADING.format(1): "1x10 0x20"}, "StreamgenNobodyPages"),
        ({"streamgen_receiver_up": "1x10 0x20"}, "StreamgenReceiverDown"),
        ({"streamgen_open_transaction_seconds": "0+60x30"}, "StreamgenStalled"),
        ({"streamgen_lag_events": "0+20000x30"}, "StreamgenLagging"),
        ({"streamgen_lost_events_total": "0x25 7x5"}, "StreamgenLostEvents"),
    ],
)
def test_each_fault_fires_its_alert_and_no_other(tmp_path, series, alert):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool on PATH")
    series = series | {'up{job="streamgen"}': "1x30"}
    firing = {"expr": 'group by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "30m"}
    firing["exp_samples"] = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] * bool(alert)
    given = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": given, "promql_expr_test": [firing]}
    (path := tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]})
    )
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", path], check=True)


def test_the_rules_name_metrics_that_are_served():
    sources = Metrics(PipelineConfig()), notifier.NotifierMetrics("a", {})
    served = b"".join(generate_latest(own.registry) for own in sources).decode()
    groups = [g for g in yaml.safe_load(RULES.read_text())["groups"] if "watch" not in g["name"]]
    assert set(re.findall(r"streamgen_\w+", str(groups))) <= set(re.findall(r"\w+", served))


def test_a_stuck_relay_is_unhealthy_and_does_not_count_as_leading(monkeypatch):
    metrics = notifier.NotifierMetrics("a", {"webhook": (status := notifier.Status())})
    labels = {"pipeline": "a", "receiver": "webhook"}

    def facts():
        leading = metrics.registry.get_sample_value("streamgen_notifier_leading", labels)
        return metrics.is_healthy, metrics.is_ready, leading

    assert facts() == (True, False, 0)
    status.note("leading")
    assert facts() == (True, True, 1)
    monkeypatch.setattr(notifier, "STUCK_SECONDS", -1.0)
    assert facts() == (False, True, 0)
