"""A time limit, and Ctrl-C, for native calls that offer neither."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")


def call_within(seconds: float, function: Callable[[], _T]) -> _T:
    """Returns `function()`, or raises `TimeoutError` and leaves the call behind on its thread.

    The thread is a daemon, unlike an executor's, so a call that never returns does not keep the process alive.
    """
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)
