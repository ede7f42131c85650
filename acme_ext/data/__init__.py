"""Logs as episodes in NumPy. Importing this package and reading a log import no TensorFlow."""

from acme_ext.data.dataset import Dataset
from acme_ext.data.load import load_dataset, stream_dataset
from acme_ext.data.stream import DatasetStream
from acme_ext.data.summary import Summary, summarize

__all__ = ["Dataset", "DatasetStream", "Summary", "load_dataset", "stream_dataset", "summarize"]
