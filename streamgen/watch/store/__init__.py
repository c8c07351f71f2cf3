"""All that `watch` keeps, in one SQLite database."""
