"""One checked array for each role. `coding` is settled for the whole log, and `conversion` applies it to a part."""
