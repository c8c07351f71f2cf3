"""What the Kafka benchmarks share, and the peers that they run as processes."""
