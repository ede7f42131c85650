"""Logs as episodes in NumPy. Importing this package and reading a log import no TensorFlow.

What a log is:

    dataset     A log in memory. `validation`, `frozen`, `fingerprint`, `concatenation` and `continuity` serve it.
    cuts        Its steps that have no next observation.
    completion  The same log with one for each, found by `matching`. `tf_batches` draws from that.
    stream      A log of any size, as a series of datasets.
    summary     A log in a few numbers.

How one is read. `load` takes a whole log through these stages, and `parts` a few episodes at a time:

    formats/    Files become shards of rows, and those one table.
    tables/     That table, which a DataFrame or a dict of arrays becomes directly.
    steps/      Its columns become checked arrays.
    episodes/   Their rows become episodes.

Every stage obeys the user's `options`, keeps within `limits`, and tells what it decided in `notes`.
`writing` saves a log, and `saved` reads that back exactly, past the last two stages.
"""

from acme_ext.data.cuts import CutSteps
from acme_ext.data.dataset import Dataset
from acme_ext.data.load import load_dataset, stream_dataset
from acme_ext.data.stream import DatasetStream
from acme_ext.data.summary import Summary, summarize

__all__ = ["CutSteps", "Dataset", "DatasetStream", "Summary", "load_dataset", "stream_dataset", "summarize"]
