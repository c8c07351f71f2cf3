"""Windows: from a key's single events to one row of measures for each stretch of time."""
