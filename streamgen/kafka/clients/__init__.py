"""Two Kafka clients behind one small interface."""

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients.interface import Client
from streamgen.pipeline.kafka_settings import KafkaSettings


def connect(settings: KafkaSettings) -> Client:
    """Reach the cluster with the client that `kafka.client` names."""
    if settings.client == "kafka-python":
        from streamgen.kafka.clients.kafka_python import PythonClient

        return PythonClient(settings)
    try:
        from streamgen.kafka.clients.confluent import ConfluentClient
    except ModuleNotFoundError:
        raise ConfigError(
            'kafka.client: confluent needs an extra: pip install ".[confluent]" in a checkout'
        ) from None
    return ConfluentClient(settings)
