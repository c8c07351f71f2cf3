"""The events of `streamgen demo`."""
