"""From a real Prometheus to a page in a real Alertmanager, and back into Prometheus."""

import json
import re
import shutil
import time
from pathlib import Path

import pytest
import yaml

from streamgen.core.http import basic_auth
from streamgen.core.times import parse_time
from streamgen.pipeline.config.settings import build_config
from streamgen.watch.sources.prometheus.source import PrometheusSource
from tests.broker.waiting import wait_for
from tests.watch.support import RealPrometheus, Served, Store, Watching, command, noise

pytestmark = [pytest.mark.prometheus]

DOCKER = Path(__file__).parents[2] / "docker"
# The password is "secret".
WEB = {"basic_auth_users": {"ann": "$2b$04$Qwh8hoy7bQuLXXdVrTxmpepdpIlFiIqwvEjcyX3axlpXsw0La3MVy"}}


@pytest.fixture(autouse=True)
def programs():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("needs prometheus and promtool on PATH")


class Exporter(Served):
    def __init__(self):
        self.jobs = {"api": 100, "db": 100}
        super().__init__()

    def lines(self, at):
        return [f'ms{{job="{j}"}} {v + 2 * noise(at, j):.2f}' for j, v in self.jobs.items()]

    def answer(self, path, form, headers):
        return 200, "\n".join(self.lines(time.time())) + "\n"


def test_a_long_history_its_histograms_and_its_errors(closed, watching, tmp_path):
    start, steps = int(time.time()) // 60 * 60 - 60 * 12_000, 12_000
    lines = [f'ms{{job="api"}} {100 + noise(n)} {start + 60 * n}' for n in range(steps)]
    for le, share in (("0.1", 5), ("1", 9), ("+Inf", 10)):
        at = range(steps - 500, steps)
        lines += [f'took_bucket{{job="api",le="{le}"}} {share * n} {start + 60 * n}' for n in at]
    server = closed(RealPrometheus(tmp_path / "prometheus", lines, [], WEB))
    wait_for(lambda: server.query("1", basic_auth("ann", "secret")), "Prometheus")

    account = {"STREAMGEN_PROMETHEUS__USERNAME": "ann", "STREAMGEN_PROMETHEUS__PASSWORD": "secret"}
    for query, environment, message in [
        ("ms", {}, "answered 401: set STREAMGEN_PROMETHEUS__TOKEN"),
        ("sum by job (ms)", account, "the query .*parse error: unexpected identifier"),
        ("took_bucket", account, r"ask for rate\(took_bucket\[5m\]\)"),
    ]:
        words = "watch", "--prometheus", server.url, "--query", query, "--no-browser"
        assert re.search(
            message, command(tmp_path, *words, status=2, environment=environment).stderr
        )
    assert not list(tmp_path.glob("*.store"))

    own = {"url": server.url, "username": "ann", "password": "secret"}
    config = build_config({"prometheus": own | {"queries": ["ms", "took=rate(took_bucket[5m])"]}})
    with watching(config, PrometheusSource(config)):
        pass
    results = Store(tmp_path / "store").results()
    assert [parse_time(own["time"]) for own in results[:steps]] == [
        start + 60 * n for n in range(steps)
    ]
    ranges = results[-10]["ranges"]
    assert (ranges["took.p50"][0], ranges["took.p99"][0]) == pytest.approx((0.1, 1.0))


@pytest.mark.alertmanager
def test_a_live_fault_and_a_lost_series_page_and_the_band_goes_back(closed, alertmanager, tmp_path):
    exporter, now = closed(Exporter()), int(time.time())
    each = [[f"{line} {at}" for line in exporter.lines(at)] for at in range(now - 600, now)]
    lines = [line for column in zip(*each, strict=True) for line in column]
    server = closed(RealPrometheus(tmp_path / "prometheus", lines, [exporter.url]))
    wait_for(lambda: server.query('ms{instance!=""}'), "the first scrape")
    # Only the scraped series has an instance, and it goes stale as soon as it is not served.
    query = 'ms=sum by (job) (ms{instance!=""}) or (ms{instance=""} unless on () up)'
    pipeline = {"name": "shop", "notify": {"alertmanager": alertmanager.url}}
    pipeline["prometheus"] = {"url": server.url, "queries": [query], "step": 1, "delay": 1}
    pipeline["prometheus"]["history"] = "15m"
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump(pipeline))
    own = closed(Watching(tmp_path, "shop.yaml"))
    server.scrape([exporter.url, own.url])
    own.until(lambda: "learned the past" in own.text())

    exporter.jobs = {"api": 300}
    labels = own.until(
        lambda: (
            len(found := [a["labels"] for a in alertmanager.firing().values()]) >= 2
            and {(one["job"], one["kind"]) for one in found}
            >= {("api", "anomaly"), ("db", "silence")}
            and found
        )
    )
    assert {one["pipeline"] for one in labels} == {"shop"}
    high = own.until(lambda: server.query('streamgen_expected_high{job="api",field="ms"}'))
    assert float(high[0]["value"][1]) > 100

    panels = json.loads((DOCKER / "grafana" / "dashboards" / "band.json").read_text())["panels"]
    for target in (target for panel in panels for target in panel["targets"]):
        expression = target["expr"].replace("$field", "ms").replace("$series", 'job="api"')
        assert server.query(expression.replace("$query", "ms")), expression
    rules = DOCKER / "prometheus" / "rules.yaml"
    (watch,) = (
        g for g in yaml.safe_load(rules.read_text())["groups"] if g["name"].endswith("watch")
    )
    for rule in watch["rules"]:
        for name in re.findall(r"streamgen_\w+", rule["expr"]):
            assert server.query(name), name

    server.close()
    own.until(lambda: "cannot be reached" in (own.overview()["problem"] or ""))
    assert own.samples("streamgen_source_up")[0].value == 0
    stood = own.position()["next"]
    server.start()
    own.until(lambda: own.position()["next"] > stood + 1 and not own.overview()["problem"])
    own.stop()
    times = [parse_time(result["time"]) for result in own.results() if result["key"] == "{job=api}"]
    assert times == list(range(int(times[0]), int(times[-1]) + 1))
