"""Saved logs, streams and fingerprints."""
