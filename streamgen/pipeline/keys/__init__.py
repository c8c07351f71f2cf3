"""Which keys have a model, and which have gone silent."""
