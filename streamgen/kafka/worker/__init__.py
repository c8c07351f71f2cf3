"""The loop of `streamgen run`."""
