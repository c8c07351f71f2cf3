"""The file transport."""
