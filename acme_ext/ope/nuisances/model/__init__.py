"""A learned simulator of the log's process, in NumPy."""
