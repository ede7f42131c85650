"""Learners that improve a policy."""
