"""A pipeline's topics: their names, their making and their checks."""
