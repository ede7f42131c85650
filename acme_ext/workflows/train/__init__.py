"""`train`: from a log or an environment to a policy."""
