"""Two Kafka clients behind one small interface."""

from streamgen.core.errors import missing_extra
from streamgen.kafka.clients.interface import Client
from streamgen.pipeline.config.kafka import KafkaSettings


def connect(settings: KafkaSettings) -> Client:
    """Reach the cluster with the client that `kafka.client` names."""
    if settings.client == "kafka-python":
        from streamgen.kafka.clients.kafka_python.admin import PythonClient

        return PythonClient(settings)
    try:
        from streamgen.kafka.clients.confluent.admin import ConfluentClient
    except ModuleNotFoundError:
        raise missing_extra("this kafka.client", "confluent") from None
    return ConfluentClient(settings)
