"""Named columns with one row a step, which every source of a log is read into."""
