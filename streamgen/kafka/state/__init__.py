"""A partition's models: in memory, in the state topic, and on the way back."""
