"""Opens the log of a job."""

from __future__ import annotations

import sys
from typing import Any

from acme_ext.data import Dataset, DatasetStream, limits
from acme_ext.data.load import open_log
from acme_ext.data.notes import count, listing
from acme_ext.data.storage.stream import in_memory


def read_log(data: Any, progress: bool, *, keep_unlisted: bool = False, **options: Any) -> Dataset | DatasetStream:
    """Opens a log and, with `progress`, says what it holds and which columns play no part.

    With `keep_unlisted`, the plain ones among those are kept as extras, unless the log streams or has action
    probabilities. They stay in `reading.ignored`.
    """
    log = open_log(data, keep_unlisted=keep_unlisted, **options)
    limits.check_actions(in_memory(log).num_actions or 0)  # A saved log may hold more.
    if progress and log is not data:
        ignored = in_memory(log).reading.ignored
        unused = f" Columns not used: {listing(ignored)}." if ignored else ""
        size = f"{count(log.num_episodes, 'episode')} of {count(log.num_transitions, 'transition')} in all"
        print(f"Read {size}.{unused}", file=sys.stderr)
    return log
