"""Sufficient statistics: add, remove, forget, merge."""
