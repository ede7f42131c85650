"""Long runs and timings, whose figures the docs report."""
