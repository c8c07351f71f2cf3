"""Models that outliers barely move."""
