"""Reasons to doubt an estimate, one check a file."""
