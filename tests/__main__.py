"""Runs pytest, for Bazel, whose tests are scripts."""

import sys

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main(sys.argv[1:]))
