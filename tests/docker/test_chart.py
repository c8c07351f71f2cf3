"""The Helm chart: a real API server accepts it, and its commands run as local processes."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml

from streamgen.kafka.worker.session import _FAREWELL_SECONDS
from streamgen.pipeline.config.settings import build_config, parse_config
from tests.broker.deployment import STREAMGEN, Deployment
from tests.broker.server import free_ports
from tests.broker.waiting import PATIENCE, wait_for
from tests.dashboard.support import get
from tests.docker.cluster import PROGRAMS, api_server
from tests.notify.conftest import no_proxy, sink  # noqa: F401
from tests.pipeline.streams import fleet
from tests.watch.support import StandIn, noise

CHART = Path(__file__).parents[2] / "docker" / "chart"
TOKEN = "a-secret-of-some-length"
ON_KAFKA = {
    "name": "shop",
    "kafka": {"bootstrap_servers": "kafka:9092", "input": "in", "output": "out"},
    "events": {"key": "host", "where": {"note": '{{ .Release.Name }}: "on"\n- x'}},
    "keys": {"limit": 1_000_000},
    "notify": {"alertmanager": "http://alertmanager:9093"},
}
WATCHING = {"prometheus": {"url": "http://prometheus:9090", "queries": {"ms": "latency"}}}


@pytest.fixture(autouse=True, scope="module")
def programs():
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)} on PATH")


def values(folder, pipeline, **more):
    own = {"image": "streamgen:test", "secret": "keys", "pipeline": pipeline} | more
    (path := folder / "values.yaml").write_text(yaml.safe_dump(own))
    return "--values", path


def helm_template(*words):
    return subprocess.run(["helm", "template", "a", CHART, *words], capture_output=True, text=True)


def test_an_api_server_takes_both_shapes_under_the_strictest_policy(tmp_path):
    with api_server(tmp_path) as run:
        run("kubectl", "label", "ns", "default", "pod-security.kubernetes.io/warn=restricted")
        for name, pipeline in (("on-kafka", ON_KAFKA), ("watching", WATCHING)):
            given = values(tmp_path, pipeline, files="certificates", series=1_000_000)
            (rendered := tmp_path / "all.yaml").write_text(helm_template(*given).stdout)
            strictly = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
            for done in (
                run("kubectl", "apply", "--filename", rendered, *strictly),
                run("helm", "install", name, CHART, *given),
            ):
                assert done.returncode == 0, done.stderr
            stored = json.loads(run("kubectl", "get", "configmap", name, "-o", "json").stdout)
            assert parse_config(stored["data"]["pipeline.yaml"]) == build_config(pipeline)
        found = json.loads(run("kubectl", "get", "deployments", "-o", "json").stdout)["items"]
        pods = {own["metadata"]["name"]: own["spec"]["template"] for own in found}
        for service, pod in (("on-kafka", "on-kafka-dashboard"), ("watching", "watching-watch")):
            own = run("kubectl", "get", "service", f"{service}-dashboard", "-o", "json").stdout
            assert json.loads(own)["spec"]["selector"] == pods[pod]["metadata"]["labels"]
    assert len(pods) == 4
    worker = pods["on-kafka-worker"]["spec"]
    assert worker["terminationGracePeriodSeconds"] >= 2 * _FAREWELL_SECONDS
    assert worker["containers"][0]["resources"]["requests"]["memory"] == "13500Mi"


@pytest.mark.parametrize("name", ["image", "secret", "pipeline"])
def test_a_missing_value_is_named(tmp_path, name):
    given = {"pipeline": WATCHING, name: {} if name == "pipeline" else ""}
    assert f"set {name} to" in helm_template(*values(tmp_path, **given)).stderr


@pytest.fixture
def start(tmp_path):
    """Run one copy of each of a pipeline's containers, and return a way to ask each one."""

    def start_one(container, port):
        def local(text):
            for inside in ("/etc/streamgen", "/var/lib/streamgen"):
                text = text.replace(inside, str(tmp_path))
            own = str(container["ports"][0]["containerPort"])
            return {"0.0.0.0": "127.0.0.1", own: str(port)}.get(text, text)

        given = {own["name"]: local(own["value"]) for own in container.get("env", ())}
        given["STREAMGEN_DASHBOARD_TOKEN"] = TOKEN
        command = [*STREAMGEN, *map(local, container["args"])]
        process = stack.enter_context(subprocess.Popen(command, env=os.environ | given))
        stack.callback(process.kill)
        processes.append(process)

        def ask(path):
            assert process.poll() is None
            try:
                reply = get(f"http://127.0.0.1:{port}", path, Authorization=f"Bearer {TOKEN}")
            except ConnectionError:
                return None
            return reply.body.decode() if reply.status == 200 else None

        return ask

    def start_all(pipeline):
        parts = list(yaml.safe_load_all(helm_template(*values(tmp_path, pipeline)).stdout))
        (text,) = (part["data"]["pipeline.yaml"] for part in parts if part["kind"] == "ConfigMap")
        (tmp_path / "pipeline.yaml").write_text(text)
        pods = [part["spec"]["template"]["spec"] for part in parts if part["kind"] == "Deployment"]
        containers = [pod["containers"][0] for pod in pods]
        ports = free_ports(len(containers))
        asks = {own["name"]: start_one(own, at) for own, at in zip(containers, ports, strict=True)}
        for own in containers:
            probes = (own[name] for name in own if name.endswith("Probe"))
            for path in (probe.get("httpGet", {"path": "/"})["path"] for probe in probes):
                wait_for(lambda: asks[own["name"]](path), f"{own['name']}'s {path}", pause=0.2)  # noqa: B023
        return asks

    with ExitStack() as stack:
        processes = []
        yield start_all
        for process in processes:
            process.terminate()
        # The dashboard's server shuts down, and then passes the signal on.
        assert {process.wait(PATIENCE) for process in processes} <= {0, -signal.SIGTERM}


@pytest.mark.broker
def test_a_fault_on_a_topic_is_paged_and_shown(broker, tmp_path, sink, start):  # noqa: F811
    sections = {"events": {"key": "host", "time": "t"}, "notify": {"webhook": sink.url}}
    pipeline = Deployment(broker.address, tmp_path, 2, **sections)
    del pipeline.settings["kafka"]["client"]
    asks = start(pipeline.settings)
    pipeline.send(fleet(310, lambda host, at: 9 if host == 1 and at >= 300 else 1, 2), "host")
    wait_for(lambda: "h1" in [body["key"] for body in sink.accepted()], "the page")
    wait_for(lambda: json.loads(asks["dashboard"]("/api/overview"))["events"] == 620, "the results")
    labels = f'{{pipeline="{pipeline.name}",receiver="webhook"}}'
    for name in ("notifier_leading", "receiver_up"):
        assert f"streamgen_{name}{labels} 1.0" in asks["notifier"]("/metrics")

    sink.answer = lambda _: 503
    later = fleet(500, lambda host, at: 9 if host == 0 and at >= 490 else 1, 2)[620:]
    pipeline.send(later, "host")
    wait_for(lambda: f"receiver_up{labels} 0.0" in asks["notifier"]("/metrics"), "the failure")
    assert asks["notifier"]("/healthz")


def test_watch_keeps_its_store_on_the_volume(tmp_path, start):
    series = {"latency": lambda t: {(("job", "api"),): 100 + noise(t)}}
    with closing(StandIn(series, time.time())) as server:
        asks = start({"prometheus": WATCHING["prometheus"] | {"url": server.url, "history": "6h"}})
        wait_for(lambda: json.loads(asks["watch"]("/api/overview"))["events"] > 300, "the history")
    assert any((tmp_path / "store").iterdir())
