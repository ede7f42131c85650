"""Independent fits on several cores. Threads will do, since TensorFlow and NumPy release the interpreter."""

from __future__ import annotations

import concurrent.futures
import ctypes
import os
import platform
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import threadpoolctl

from acme_ext.ope.options import Monitor

_T = TypeVar("_T")
_MAX_THREADS = 8


class Workers:
    """Runs jobs side by side, and stops them all when one fails or the caller is interrupted.

    Attributes:
      monitor: Ends a fit that nothing else watches, when the run is over.
    """

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # The same threads serve every `run`, since each new one would get a heap of its own from malloc.
        self._pool = concurrent.futures.ThreadPoolExecutor(min(max(2, cores), _MAX_THREADS))
        self._stopping = threading.Event()
        self.monitor = _Stopper(self.stop_if_asked)

    def stop_if_asked(self) -> None:
        """Ends the calling job if the run is over. A long job calls this often."""
        if self._stopping.is_set():
            raise concurrent.futures.CancelledError

    def run(self, jobs: Sequence[Callable[[], _T]]) -> list[_T]:
        """Returns the jobs' results, in order."""
        # One BLAS thread a job also makes each result the same bits, however many jobs there are.
        with threadpoolctl.threadpool_limits(1, "blas"):
            try:
                futures = [self._pool.submit(job) for job in jobs]
                _wait(futures)
            except BaseException:
                self._stopping.set()
                self._pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]


def _wait(futures: Sequence[concurrent.futures.Future[_T]]) -> None:
    """Raises what any job raises. Meanwhile it frees the threads' heaps, which glibc would keep at their peaks."""
    pending = set(futures)
    while pending:
        done, pending = concurrent.futures.wait(pending, 1, concurrent.futures.FIRST_EXCEPTION)
        for future in done:
            future.result()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)


class _Stopper(Monitor):
    def __init__(self, stop_if_asked: Callable[[], None]) -> None:
        self._stop_if_asked = stop_if_asked

    def advance(self, name: str, share: float) -> None:
        self._stop_if_asked()
