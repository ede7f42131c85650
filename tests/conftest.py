"""Settings for the whole suite."""

import os

import hypothesis

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
for name in ("TF_NUM_INTRAOP_THREADS", "OPENBLAS_NUM_THREADS"):  # The arrays are tiny, and the other cores are busy.
    os.environ.setdefault(name, "1")

# The same examples on every run, and no deadline for a busy machine to miss.
hypothesis.settings.register_profile("repeatable", derandomize=True, database=None, deadline=None, max_examples=30)
hypothesis.settings.load_profile("repeatable")


def pytest_collection_modifyitems(items):
    """Starts the files with slow tests first, so that one worker is not left with them at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)
