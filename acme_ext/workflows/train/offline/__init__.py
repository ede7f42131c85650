"""Training on a log, and the choice among algorithms."""
