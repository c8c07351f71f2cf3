"""Settings, events, one model for each key, and results, with no I/O."""
