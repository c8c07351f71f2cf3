"""Where results come from, and what else the page may ask of that place."""
