"""Input far past each limit, given to the command under a cap on its memory and processor time."""

import gzip
import json
import resource
import subprocess
import sys

import pytest

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_EVENT_BYTES, MAX_FIELDS, MAX_KEY_LENGTH, MAX_NESTING
from streamgen.kafka.admin.replay import keyed_metrics
from streamgen.pipeline.config.settings import EventSettings, build_config
from tests.pipeline.driver import Driver

MEMORY, SECONDS = 1 << 30, 30
HUGE = MEMORY + (64 << 20)
GOOD = b'{"k": "a", "v": 1}\n'


@pytest.fixture(scope="module")
def state():
    """A valid state file. Making it also compiles the kernels, outside the caps."""
    driver = Driver(build_config({}))
    driver.score({"v": 1}, {})
    return driver.to_bytes()


def capped_score(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    command = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-m", "streamgen", "score"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, preexec_fn=cap)


@pytest.mark.usefixtures("state")
def test_each_event_past_a_limit_is_refused_and_the_next_is_scored(tmp_path):
    refusals = {
        f"{MAX_EVENT_BYTES:,} bytes": json.dumps({"v": "泵" * 400_000}, ensure_ascii=False),
        f"more than {MAX_NESTING} levels": '{"v":' * 100 + "1" + "}" * 100,
        "recursion limit": '{"v":' + "[" * 400_000 + "]" * 400_000 + "}",
        f"more than {MAX_FIELDS:,} fields": json.dumps({"v": [0] * 300_000}),
        f"key is longer than {MAX_KEY_LENGTH:,}": json.dumps({"k": "x" * 1_000_000}),
        "name is longer": json.dumps({"x" * 500_000: [0] * 100_000}),
    }
    lines = GOOD + b"".join(line.encode() + b"\n" + GOOD for line in refusals.values())
    endless_line = gzip.compress(b"x" * (1 << 20)) * (HUGE >> 20)
    path = tmp_path / "events.jsonl.gz"
    path.write_bytes(gzip.compress(lines) + endless_line + gzip.compress(b"\n" + GOOD))
    run = capped_score(path, "--key", "k")
    causes = [*refusals, f"{MAX_EVENT_BYTES:,} bytes"]
    assert (run.returncode, run.stdout.count("\n")) == (1, len(causes) + 1), run.stderr
    for count, (cause, said) in enumerate(zip(causes, run.stderr.splitlines(), strict=False), 1):
        assert f"line {2 * count}: " in said
        assert cause in said


@pytest.mark.parametrize("fault", ["not streamgen state", "truncated or altered"])
def test_a_huge_or_damaged_state_file_is_refused_and_kept(tmp_path, state, fault):
    events, path = tmp_path / "events.jsonl", tmp_path / "state"
    events.write_bytes(GOOD)
    start, size = (b"", HUGE) if fault == "not streamgen state" else (state, len(state) - 1)
    with path.open("wb") as stream:
        stream.write(start)
        stream.truncate(size)
    run = capped_score(events, "--state", path)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1), run.stderr
    assert fault in run.stderr
    assert path.stat().st_size == size


def test_replay_takes_a_record_of_otlp_up_to_4_mib():
    gauge = {"dataPoints": [{"timeUnixNano": "1736164800000000000", "asDouble": 1.0}]}
    export = {"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "m", "gauge": gauge}]}]}]}
    record, events = json.dumps(export).encode().ljust(4 << 20), EventSettings(format="otlp")
    assert keyed_metrics(record, events) == (None, record)
    with pytest.raises(BadInput, match="the limit is 4,194,304"):
        keyed_metrics(record + b" ", events)
