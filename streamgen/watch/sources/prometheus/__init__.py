"""PromQL queries as a stream of events."""
