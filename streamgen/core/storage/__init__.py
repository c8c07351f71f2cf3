"""Where a snapshot is written and read."""
