"""A worker's metrics, health and log."""
