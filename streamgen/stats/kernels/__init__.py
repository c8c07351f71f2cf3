"""The compiled arithmetic of the statistics."""
