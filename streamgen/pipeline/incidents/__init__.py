"""Incidents: when they open and end, and what operators say of them."""
