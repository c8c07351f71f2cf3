"""Each command's options and help."""
