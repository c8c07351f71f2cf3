"""From a file or a pipe to records."""
