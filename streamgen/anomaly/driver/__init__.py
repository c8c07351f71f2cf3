"""The Python side of the engine: events in, arrays kept."""
