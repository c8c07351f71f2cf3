"""Posteriors and posterior predictives."""
