"""Off-policy evaluation: fits value functions to a log, and turns them into estimates."""
