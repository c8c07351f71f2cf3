import json
import logging
import re
import time
from pathlib import Path

from streamgen.kafka.clients.interface import Partition
from streamgen.kafka.monitoring.logs import start_logging
from streamgen.kafka.monitoring.metrics import Metrics
from streamgen.pipeline.config.settings import build_config


def test_the_guide_lists_every_metric_and_no_other():
    page = (Path(__file__).parents[3] / "docs" / "kafka.md").read_text()
    families = Metrics(build_config({})).registry.collect()
    served = {family.name for family in families if family.name.startswith("streamgen_")}
    assert {name.removesuffix("_total") for name in re.findall(r"streamgen_\w+", page)} == served


def test_an_idle_partition_is_reported_once_and_a_stuck_loop_is_unhealthy(monkeypatch, caplog):
    metrics, partition, now = Metrics(build_config({})), Partition("in", 3), time.monotonic()
    metrics.assigned([partition])
    metrics.probed({partition: 7})
    assert metrics.is_healthy
    assert not caplog.messages
    monkeypatch.setattr(time, "monotonic", lambda: now + 600.2)
    for _ in range(2):
        metrics.probed({partition: 7})
    (warning,) = caplog.messages
    assert warning.startswith("in[3] has had no records for")
    labels = {"pipeline": "streamgen", "topic": "in", "partition": "3"}
    assert metrics.registry.get_sample_value("streamgen_lag_events", labels) == 7
    assert not metrics.is_healthy


def test_the_log_is_json_and_blanks_a_secret_even_in_a_traceback(monkeypatch, capsys):
    log = logging.getLogger("streamgen")
    monkeypatch.setattr(log, "handlers", [])
    start_logging(build_config({"model": {"secret": "hunter2"}}))
    log.error("a\nb", exc_info=ValueError("hunter2"), extra={"facts": {"keys": 3}})
    log.setLevel(logging.NOTSET)
    line = json.loads(capsys.readouterr().err)
    assert (line["level"], line["keys"]) == ("error", 3)
    assert line["message"] == "a\nb\nValueError: ***"
