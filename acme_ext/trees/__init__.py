"""Decision trees over a table's own columns, in NumPy: how they are found, and their forms as words and as SQL."""
