"""The example stack, checked without a Docker engine."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from streamgen.core.durations import parse_duration
from streamgen.kafka.worker.session import _FAREWELL_SECONDS
from streamgen.pipeline.config.settings import MetricsSettings, parse_config
from tests.broker.deployment import STREAMGEN, Worker
from tests.broker.waiting import wait_for
from tests.dashboard.support import get, serving

DOCKER = Path(__file__).parents[2] / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
PANELS = json.loads((DOCKER / "grafana/dashboards/streamgen.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
TOKEN = "a-secret-of-some-length"


def test_compose_accepts_the_file():
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose on PATH")
    subprocess.run(["docker-compose", "-f", DOCKER / "compose.yaml", "config", "-q"], check=True)


def test_the_parts_fit_together_and_publish_only_on_loopback():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all((DOCKER / mount.split(":")[0]).exists() for mount in service.get("volumes", []))
    workers = [name for name, service in SERVICES.items() if "run" in service.get("command", [])]
    [job] = yaml.safe_load((DOCKER / "prometheus/prometheus.yaml").read_text())["scrape_configs"]
    *of_workers, of_notifier = job["static_configs"][0]["targets"]
    assert of_workers == [f"{name}:{MetricsSettings().port}" for name in workers]
    assert of_notifier == f"notifier:{MetricsSettings().notifier_port}"


def test_the_notifier_and_alertmanager_find_each_other_and_their_files():
    [url] = parse_config((DOCKER / "pipeline.yaml").read_text()).notify.alertmanagers
    address = urlsplit(url)
    service = SERVICES[address.hostname]
    assert service["ports"][0].endswith(f":{address.port}")
    assert SERVICES["notifier"]["command"] == ["notify", "pipeline.yaml"]
    outside, inside, _ = service["volumes"][0].split(":")
    file = service["command"][0].replace(f"--config.file={inside}", outside)
    [receiver] = yaml.safe_load((DOCKER / file).read_text())["receivers"]
    assert receiver["slack_configs"][0]["api_url_file"] == f"{inside}/slack_url"


def test_a_worker_is_given_the_time_to_save_its_models():
    for name in ("worker-1", "worker-2"):
        assert parse_duration(SERVICES[name]["stop_grace_period"]) >= 2 * _FAREWELL_SECONDS


def local_command(name):
    """Return a service's arguments, for loopback, a free port, and no wait."""
    local = {"0.0.0.0": "127.0.0.1", "8050": "0", "100": "100000"}
    return [local.get(word, word) for word in SERVICES[name]["command"]]


@pytest.mark.broker
def test_the_services_commands_run_as_local_processes(broker, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMGEN_KAFKA__BOOTSTRAP_SERVERS", broker.address)
    monkeypatch.setenv("STREAMGEN_DASHBOARD_TOKEN", TOKEN)
    monkeypatch.setenv("STREAMGEN_METRICS__PORT", "0")
    shutil.copy(DOCKER / "pipeline.yaml", tmp_path)
    write_events = [sys.executable, DOCKER / "write_events.py", "events.jsonl.gz", "720"]
    subprocess.run(write_events, check=True)

    with serving(*local_command("dashboard")) as dashboard:
        subprocess.run([*STREAMGEN, *local_command("replayer")], check=True)
        workers = []
        for name in ("worker-1", "worker-2"):
            assert local_command(name) == ["run", "pipeline.yaml"]
            environment = dict.fromkeys(SERVICES[name]["environment"], "127.0.0.1")
            workers.append(Worker("pipeline.yaml", tmp_path / f"{name}.log", environment))
            request.addfinalizer(workers[-1].kill)

        def overview():
            return json.loads(get(dashboard.url, Authorization=f"Bearer {TOKEN}").body)

        wait_for(lambda: overview()["events"] >= 720 * 12 + 180, "every result", pause=0.3)
        assert "pump-03 (simulated)" in {incident["key"] for incident in overview()["incidents"]}
        assert get(dashboard.url).status == 401

    def all_queried_metrics_exist():
        families = text_string_to_metric_families(workers[0].get("/metrics")[1])
        served = {sample.name for family in families for sample in family.samples}
        return served >= set(re.findall(r"streamgen_\w+", " ".join(QUERIES)))

    wait_for(all_queried_metrics_exist, "the metrics that Grafana asks for", pause=0.3)
