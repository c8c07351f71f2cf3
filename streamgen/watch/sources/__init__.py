"""Where `watch` gets its events."""
