"""Estimates of ω: how often the target visits a row, over how often the log does."""
