"""From Kafka's records to events, and from results to records."""
