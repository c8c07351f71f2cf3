"""Peers: a prior that the entities of a group share."""
