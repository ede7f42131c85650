"""Whole jobs, from a log or an environment to a run folder."""
