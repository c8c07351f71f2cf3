"""Regrouping an input that is not partitioned by entity."""
