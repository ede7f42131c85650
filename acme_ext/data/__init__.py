"""Logs as episodes in NumPy. Importing this package and reading a log import no TensorFlow."""

from acme_ext.data.dataset import Dataset
from acme_ext.data.load import load_dataset
from acme_ext.data.summary import Summary, summarize

__all__ = ["Dataset", "Summary", "load_dataset", "summarize"]
