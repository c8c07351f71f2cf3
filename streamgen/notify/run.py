"""`streamgen notify`: one relay for each receiver, so that a slow one holds up no other."""

import logging
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients import connect
from streamgen.kafka.monitoring.endpoints import serving
from streamgen.kafka.topics.names import kafka_settings
from streamgen.notify.metrics import NotifierMetrics
from streamgen.notify.receivers import receivers
from streamgen.notify.relay import Relay
from streamgen.pipeline.config.settings import PipelineConfig

log = logging.getLogger(__name__)


def run_notifier(config: PipelineConfig, stopping: threading.Event) -> None:
    """Page until `stopping` is set. Kafka must answer at the start; no receiver has to."""
    relays = [Relay(config, title, kind, stopping) for title, kind in receivers(config).items()]
    if not relays:
        raise ConfigError("there is nobody to tell: set notify.alertmanager or notify.webhook")
    connect(kafka_settings(config)).close()
    where = config.metrics.model_copy(update={"port": config.metrics.notifier_port})
    metrics = NotifierMetrics(config.name, {relay.title: relay.status for relay in relays})
    with serving(where, metrics) as address, ThreadPoolExecutor(len(relays)) as threads:
        log.info("metrics are at %s/metrics", address, extra={"facts": {"address": address}})
        runs = [threads.submit(relay.run) for relay in relays]
        wait(runs, return_when=FIRST_EXCEPTION)
        stopping.set()  # half a notifier would look healthy
    for run in runs:
        run.result()
    log.info("stopped")
