"""Learners that value a fixed policy."""
