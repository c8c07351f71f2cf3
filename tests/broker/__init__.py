"""A real, one-node Apache Kafka broker for the tests, the benchmarks and `make broker`."""
