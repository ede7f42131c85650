"""`rollout`: the true value of a policy, and the log that it writes."""
