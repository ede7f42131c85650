"""The policy evaluation benchmark of Chen et al. (2022). Each stage keeps its result in a file, and runs once."""
