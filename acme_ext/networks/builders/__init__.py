"""Sonnet modules from specs of the form `{"type": ..., "kwargs": {...}}`, after Texar (Hu et al. 2019)."""
