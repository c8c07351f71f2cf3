"""`streamgen watch` as a process, a real Prometheus, and a stand-in that can misbehave."""

import json
import math
import os
import re
import subprocess
import threading
import time
import urllib.parse
import urllib.request
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import NormalDist

import yaml
from prometheus_client.parser import text_string_to_metric_families

from streamgen.pipeline.incidents.ledger import Ledger
from streamgen.watch.store.database import Database
from streamgen.watch.store.log import StoreLog
from streamgen.watch.store.results import newest_results
from tests.broker.deployment import STREAMGEN
from tests.broker.server import free_ports
from tests.broker.waiting import PATIENCE, wait_for
from tests.seeds import shifted

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url, headers=None):
    with _direct.open(urllib.request.Request(url, None, headers or {}), timeout=PATIENCE) as answer:
        return answer.read().decode()


def noise(*facts):
    """A standard normal value that is the same whenever it is asked for."""
    mixed = zlib.crc32(repr((shifted(), facts)).encode()) * 2_654_435_761 % 2**32
    return NormalDist().inv_cdf((zlib.crc32(str(mixed).encode()) + 0.5) / 2**32)


def command(folder, *words, status=0, environment=None):
    done = subprocess.run(
        [*STREAMGEN, *map(str, words)],
        cwd=folder,
        capture_output=True,
        text=True,
        env=os.environ | (environment or {}),
        timeout=2 * PATIENCE,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    return done


class Store:
    """What a watcher has committed."""

    def __init__(self, folder):
        self.folder = folder

    def results(self):
        blocks = newest_results(Database(self.folder), 0, 10**9)
        found = [json.loads(line) for _, _, lines in blocks for line in lines]
        return sorted(found, key=lambda result: (result["time"], result["key"]))

    def changes(self):
        return [change for change, _ in StoreLog(Database(self.folder)).changes()]

    def incidents(self):
        return list(Ledger((change, None) for change in self.changes()))

    def position(self):
        return Database(self.folder).get("position") or {}


class Watching(Store):
    """One process, with its store in `folder`."""

    def __init__(self, folder, *words, command="watch", environment=None, stdin=None):
        super().__init__(folder / "store")
        words = [*map(str, words), "--no-browser", "--port", "0"]
        words += ["--store", str(self.folder)] * (command == "watch")
        self._log = folder / f"watch-{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*STREAMGEN, command, *words],
                cwd=folder,
                stdin=stdin,
                stderr=log,
                env=os.environ | (environment or {}),
            )
        self.url = self.until(lambda: re.search(r"dashboard is at (\S+)", self.text()))[1]

    def text(self):
        return self._log.read_text()

    def until(self, condition):
        def holds():
            assert self.process.poll() is None, self.text()
            return condition()

        return wait_for(holds, "the watcher")

    def overview(self):
        return json.loads(get(f"{self.url}api/overview"))

    def samples(self, name):
        families = text_string_to_metric_families(get(f"{self.url}metrics"))
        return [own for family in families for own in family.samples if own.name == name]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.text()

    def close(self):
        self.process.kill()
        self.process.wait()
        print(self.text())  # shown if the test failed


class Served:
    """An HTTP server on loopback. `answer(path, form, headers)` gives a status and a body."""

    def __init__(self):
        own = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                status, body = own.answer(
                    self.path, dict(urllib.parse.parse_qsl(text)), self.headers
                )
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body.encode())

            do_POST = do_GET

            def date_time_string(self, timestamp=None):
                return super().date_time_string(own.now())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client that was killed
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def now(self):
        return time.time()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class StandIn(Served):
    """Its clock stands at `time`. `series[query](t)` gives each set of labels a value at t."""

    def __init__(self, series, at):
        self.series, self.time, self.asked = series, at, []
        #: May return a status and a body in place of the answer to a form.
        self.fault = lambda form: None
        self.warnings, StandIn.newest = [], self
        super().__init__()

    def now(self):
        return self.time

    def answer(self, path, form, headers):
        self.asked.append((form, headers))
        if refusal := self.fault(form):
            return refusal[0], json.dumps({"status": "error"} | refusal[1])
        start, end, step = (float(form[name]) for name in ("start", "end", "step"))
        found, values = {}, self.series.get(form["query"], lambda _: {})
        for number in range(math.floor((end - start) / step) + 1):
            for labels, value in values(at := start + number * step).items():
                kind = "histograms" if isinstance(value, dict) else "values"
                own = found.setdefault(labels, {"metric": dict(labels), kind: []})
                own[kind].append([at, value if kind == "histograms" else str(value)])
        data = {"resultType": "matrix", "result": list(found.values())}
        return 200, json.dumps({"status": "success", "data": data, "warnings": self.warnings})


class RealPrometheus:
    """Starts with `history`, which is OpenMetrics lines, and scrapes `targets`."""

    def __init__(self, folder, history, targets, web=None):
        self._folder, self.url = folder, f"http://127.0.0.1:{free_ports(1)[0]}"
        folder.mkdir()
        (folder / "history.txt").write_text("\n".join([*history, "# EOF\n"]))
        backfill = "promtool tsdb create-blocks-from openmetrics -q --max-block-duration=400h"
        subprocess.run([*backfill.split(), "history.txt", "data"], cwd=folder, check=True)
        (folder / "web.yaml").write_text(yaml.safe_dump(web or {}))
        self._targets = folder / "targets.yaml"
        self.scrape(targets)
        job = {"job_name": "test", "honor_labels": True}
        job["file_sd_configs"] = [{"files": ["targets.yaml"], "refresh_interval": "1s"}]
        settings = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(settings))
        self.start()

    def scrape(self, urls):
        addresses = [urllib.parse.urlsplit(url).netloc for url in urls]
        self._targets.write_text(yaml.safe_dump([{"targets": addresses}]))

    def start(self):
        words = "prometheus --config.file=prometheus.yaml --web.config.file=web.yaml"
        words += " --storage.tsdb.path=data --storage.tsdb.retention.time=30d --log.level=error"
        words += f" --web.listen-address={self.url.removeprefix('http://')}"
        self._process = subprocess.Popen(words.split(), cwd=self._folder)

    def query(self, text, headers=None):
        """Return an instant query's series, or None while it is starting."""
        assert self._process.poll() is None
        try:
            answer = get(
                f"{self.url}/api/v1/query?{urllib.parse.urlencode({'query': text})}", headers
            )
        except OSError:
            return None
        return json.loads(answer)["data"]["result"]

    def close(self):
        self._process.kill()
        self._process.wait()
