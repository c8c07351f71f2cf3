"""A live view of results."""
