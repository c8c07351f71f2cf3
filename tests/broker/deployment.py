"""A pipeline run as its users run it: a YAML file, and `streamgen` processes."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from collections import Counter

import yaml
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from streamgen.cli import app
from tests.broker.topics import Topics
from tests.broker.waiting import PATIENCE, wait_for

STREAMGEN = [sys.executable, "-m", "streamgen"]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Worker:
    """One `streamgen run`."""

    def __init__(self, pipeline, log_path, environment):
        self._log_path = log_path
        with log_path.open("wb") as log:
            command = [*STREAMGEN, "run", pipeline]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | environment)

    def text(self):
        return self._log_path.read_text()

    def log(self):
        return [json.loads(line) for line in self.text().split("\n")[:-1] if line.startswith("{")]

    def said(self, words):
        """Return the messages that hold `words`. The worker must still be running."""
        assert self.process.poll() is None, self.text()
        return [line["message"] for line in self.log() if words in line["message"]]

    def wait_to_say(self, words, times=1):
        wait_for(lambda: len(self.said(words)) >= times, f"the worker to say {words!r}")
        return self

    def address(self):
        return next(line["address"] for line in self.log() if "address" in line)

    def get(self, path):
        """Return the status and the body of one of its endpoints."""
        address = self.wait_to_say("metrics are at").address()
        try:
            with _direct.open(address + path, timeout=PATIENCE) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name):
        """Return the sum of a metric's series."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(sample.value for sample in samples if sample.name == f"streamgen_{name}")

    def wait_to_score(self, more=1):
        target = self.metric("events_total") + more
        wait_for(lambda: self.metric("events_total") >= target, "the worker to score", pause=0.1)
        return self

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.text()

    def refusal(self):
        """Wait for it to stop by itself, and return its message."""
        assert self.process.wait(PATIENCE) == 2, self.text()
        assert "Traceback" not in self.text()
        return self.text().splitlines()[-1]


class Deployment:
    """A pipeline with topics of its own. Further arguments are sections of its file."""

    def __init__(self, address, folder, partitions=1, input_config=None, **sections):
        self.name = f"p{uuid.uuid4().hex[:10]}"
        self.input, self.output = f"{self.name}-in", f"{self.name}-out"
        self.topics = Topics(address)
        self.folder, self.path = folder, folder / f"{self.name}.yaml"
        self.environment = {"STREAMGEN_METRICS__PORT": "0"}
        self.workers = []
        kafka = {"bootstrap_servers": address, "input": self.input, "output": self.output}
        # Left to itself it would take confluent-kafka, and the other would go untested.
        self.settings = {"name": self.name, "kafka": kafka | {"client": "kafka-python"}}
        self.configure(**sections)
        if partitions:
            self.topics.create(self.input, partitions, input_config)

    def configure(self, name=None, **sections):
        self.name = self.settings["name"] = name or self.name
        for section, settings in sections.items():
            earlier = self.settings.get(section)
            self.settings[section] = earlier | settings if isinstance(earlier, dict) else settings
        self.path.write_text(yaml.safe_dump(self.settings))

    def start(self):
        log_path = self.folder / f"{self.name}-{len(self.workers)}.log"
        self.workers.append(Worker(self.path, log_path, self.environment))
        return self.workers[-1]

    def close(self):
        for worker in self.workers:
            worker.kill()
            print(worker.text())  # shown if the test failed

    def command(self, *arguments, status=0):
        """Run a command, with PIPELINE standing for the file, and return the finished process."""
        words = [self.path if word == "PIPELINE" else word for word in arguments]
        done = subprocess.run(
            [*STREAMGEN, *words],
            capture_output=True,
            text=True,
            env=os.environ | self.environment,
            timeout=2 * PATIENCE,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def send(self, events, key="pump", **settings):
        self.topics.send(self.input, events, key, **settings)

    def results(self, at_least=0):
        return self.topics.read_json(self.output, at_least)

    def work_through(self, count):
        """Run one worker until there are `count` results in all, and stop it cleanly."""
        worker = self.start().wait_to_say("ready")
        self.results(count)
        worker.stop()
        return worker

    def write_events(self, events):
        path = self.folder / "events.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        return path

    def score(self, events, *flags):
        """Return what `streamgen score` gives for `events` under this pipeline's settings."""
        words = ["score", str(self.write_events(events)), "--pipeline", str(self.path), *flags]
        # In this process, which has loaded the kernels already.
        done = CliRunner().invoke(app, words, env=self.environment, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return [json.loads(line) for line in done.stdout.splitlines()]

    def assert_exactly_once(self, events, *flags):
        """Every event has one result, and it is bit for bit that of `streamgen score`."""
        self.results(len(events))
        for worker in self.workers:
            if worker.process.poll() is None:
                worker.stop()
        results = self.results()
        sources = Counter(tuple(result["source"].values()) for result in results)
        assert len(sources) == len(results) == len(events)
        assert by_key(results) == by_key(self.score(events, *flags))
        return results


def by_key(results):
    """Return each key's results in order, without their sources."""
    ordered = sorted(results, key=lambda result: result["key"] or "")
    return [{name: part for name, part in result.items() if name != "source"} for result in ordered]
