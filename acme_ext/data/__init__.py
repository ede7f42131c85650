"""Logs as episodes in NumPy. Importing this package and reading a log import no TensorFlow.

`load` takes a log through `formats`, which yield `tables`, and `parsing`, which makes a `Dataset` of those. Every stage
obeys the user's `options`, keeps within `limits`, and tells what it decided in `notes`.
"""

from acme_ext.data.dataset import Dataset
from acme_ext.data.load import load_dataset, stream_dataset
from acme_ext.data.storage.stream import DatasetStream
from acme_ext.data.summary import Summary, summarize
from acme_ext.data.truncation.cuts import CutSteps

__all__ = ["CutSteps", "Dataset", "DatasetStream", "Summary", "load_dataset", "stream_dataset", "summarize"]
