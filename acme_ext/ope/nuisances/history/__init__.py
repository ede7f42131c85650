"""Summaries of earlier rows and of the date, by which the state grows where the features are not all of it."""
