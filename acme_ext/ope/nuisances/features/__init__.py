"""Observations as numbers that a regression can take."""
