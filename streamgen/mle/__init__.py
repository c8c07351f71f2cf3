"""Maximum-likelihood distributions."""
