"""The fast client: confluent-kafka, over librdkafka."""
