"""The client that is always installed: kafka-python."""
