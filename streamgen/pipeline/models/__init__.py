"""The kinds of model that a key can have."""
