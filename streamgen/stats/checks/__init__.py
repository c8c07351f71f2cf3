"""Checks of a model's inputs, arguments and snapshots."""
