"""Settings for the whole suite."""

import os

import hypothesis

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

# The same examples on every run, and no deadline for a busy machine to miss.
hypothesis.settings.register_profile("repeatable", derandomize=True, database=None, deadline=None, max_examples=30)
hypothesis.settings.load_profile("repeatable")
