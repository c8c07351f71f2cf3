"""A broker with Kafka's own timeouts, warm pipelines, and a process's costs. Linux only."""

import contextlib
import itertools
import json
import os
import random
import signal
import tempfile
import time
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from streamgen.cli.pipeline_file import read_pipeline
from streamgen.core.times import format_time
from streamgen.kafka.admin.seeding import seed
from streamgen.pipeline.state_file import StateFile
from tests.broker.deployment import Deployment
from tests.broker.server import Broker
from tests.broker.traffic import BY_PUMP
from tests.broker.waiting import wait_for
from tests.pipeline.driver import Driver

PARTITIONS = 4
HISTORY = 1_000
_START = 1_736_121_600
_NAMES = ("flow", "pressure", "temperature", "vibration", "current", "speed")


@contextlib.contextmanager
def rig():
    """Yield a function that makes a pipeline of time series, to be entered, and the data folder."""
    with tempfile.TemporaryDirectory() as name, Broker(folder := Path(name), settings={}) as broker:

        @contextlib.contextmanager
        def deploy(window=None, **kafka):
            sections = {"events": BY_PUMP, "kafka": kafka, "window": window}
            pipeline = Deployment(broker.address, folder, PARTITIONS, **sections)
            with contextlib.closing(pipeline):
                yield pipeline
                for worker in pipeline.workers:
                    worker.kill()
                pipeline.workers.clear()  # their logs matter only after a failure

        yield deploy, folder / "data"


def events(keys, fields, first_minute=0):
    """Yield, without end, each key's report for one minute after another."""
    rng = random.Random(0)
    for minute in itertools.count(first_minute):
        stamp = format_time(_START + 60 * minute)
        for key in range(keys):
            load = rng.gauss(0, 1)
            values = {name: round(50 + load + rng.gauss(0, 1), 6) for name in _NAMES[:fields]}
            yield {"pump": f"pump-{key}", "t": stamp, **values}


def warm(pipeline, keys, fields):
    """Seed each key with a copy of one model, HISTORY events old. Return the later events."""
    config = read_pipeline(pipeline.path)
    driver = Driver(config)
    for event in itertools.islice(events(1, fields), HISTORY):
        driver.score(event, {})
    state = StateFile.from_bytes(driver.to_bytes())
    state.models = [state.models[0]._replace(key=f"pump-{key}") for key in range(keys)]
    seed(config, state, "murmur2")
    return events(keys, fields, HISTORY)


def seconds_an_event(pipeline, process, stream, count, has_results=False):
    """Return the processor time that `process` takes for each event of a backlog of `count`.

    Repartitioned events are committed before they are scored, so it can wait for `has_results`.
    """
    backlog = [(event["pump"], json.dumps(event)) for event in itertools.islice(stream, count)]
    producer = pipeline.topics.producer(linger_ms=100)
    partitions = [TopicPartition(pipeline.input, number) for number in range(PARTITIONS)]
    with contextlib.closing(
        Consumer(pipeline.topics.settings | {"group.id": pipeline.name})
    ) as group:

        def results():
            if not pipeline.topics.partitions(pipeline.output):
                return 0
            own = (TopicPartition(pipeline.output, number) for number in range(PARTITIONS))
            return sum(group.get_watermark_offsets(partition)[1] for partition in own)

        wanted = results() + count if has_results else 0
        before = processor_seconds(process)
        process.send_signal(signal.SIGSTOP)
        for key, value in backlog:
            producer.produce(pipeline.input, value, key)
        producer.flush()
        process.send_signal(signal.SIGCONT)
        end = sum(group.get_watermark_offsets(partition)[1] for partition in partitions)

        def is_done():
            assert process.poll() is None, "the process has ended"
            return sum(max(at.offset, 0) for at in group.committed(partitions)) == end

        wait_for(is_done, "the backlog to be worked off", seconds=900, pause=0.1)
        wait_for(lambda: results() >= wanted, "the backlog to be scored", seconds=900, pause=0.2)
        time.sleep(0.2)  # commit markers have offsets too, so a few results may be to come
    return (processor_seconds(process) - before) / count


def peak_memory(process):
    """Return the most bytes that `process` has had resident."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def processor_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
