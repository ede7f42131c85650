"""The estimators, one a file. `registry` finds them by name."""
