"""Formats other than plain JSON: from their bytes to events."""
