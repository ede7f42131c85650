"""`evaluate`: from a log and some policies to a report."""
