"""Mixtures fitted by stepwise online EM."""
