"""Named columns with one row a step, which every source of a log is read into.

table      The `Table`, which names the row and the column of whatever it refuses.
roles      Which column means what, going by its name.
cells      Arrow columns as NumPy arrays, and back.
literals   Lists of numbers that are written as text.
"""
