"""The pipeline file: its settings, where they come from, and their faults."""
