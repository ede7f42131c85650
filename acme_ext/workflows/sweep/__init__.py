"""A grid of `evaluate` or `train` trials on Ray, and their summary."""
