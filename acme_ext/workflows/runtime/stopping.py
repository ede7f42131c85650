"""Ctrl-C and SIGTERM as exceptions that wait for a moment at which a job can save.

Python runs signal handlers on the main thread alone. On any other, all of this does nothing.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from acme_ext.errors import Error

_DEFAULT_HANDLERS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
_ECHO_SECONDS = 0.1  # Wrappers such as `timeout` deliver one signal twice: to the process, and to its group.


class Terminated(SystemExit):
    """What SIGTERM raises. Uncaught, it ends the process quietly with status 143."""


@dataclasses.dataclass
class _State(threading.local):
    signal: int | None = None
    deferring: bool = False


_state = _State()


@contextlib.contextmanager
def on_signals(*, second_exits: bool = False) -> Iterator[None]:
    """Handles both signals for the length of a block, unless the program has a handler of its own or ignores them.

    Args:
      second_exits: Whether a second signal ends the process on the spot. Otherwise it raises, even if `deferred`.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number, default in _DEFAULT_HANDLERS.items() if is_main and signal.getsignal(number) == default]
    first = 0.0

    def handle(number: int, _: object) -> None:
        nonlocal first
        if _state.signal is None:
            _state.signal = number
            first = time.monotonic()
            if not _state.deferring:
                check()
        elif time.monotonic() - first > _ECHO_SECONDS:
            if second_exits:
                os._exit(128 + number)
            check()

    try:
        for number in taken:
            signal.signal(number, handle)
        yield
        check()
    except Exception as error:
        if not isinstance(error, Error):  # An import or a callback that was interrupted may report something else.
            check()
        raise
    finally:
        for number in taken:
            signal.signal(number, _DEFAULT_HANDLERS[number])
        if taken:
            _state.signal = None


def check() -> None:
    """Raises `KeyboardInterrupt` or `Terminated` if a signal has come."""
    if _state.signal is not None:
        raise KeyboardInterrupt if _state.signal == signal.SIGINT else Terminated(128 + _state.signal)


def is_asked() -> bool:
    """Returns whether a signal has come."""
    return _state.signal is not None


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Makes a signal wait for `check`, for `interruptible` or for the end of the block."""
    before = _state.deferring
    _state.deferring = True
    try:
        yield
    finally:
        _state.deferring = before
    check()


class interruptible:  # A class, since it is entered at every step in an environment.
    """Inside `deferred`, a block that may be left at any point."""

    def __enter__(self) -> None:
        check()
        self._before = _state.deferring
        _state.deferring = False

    def __exit__(self, *_: object) -> None:
        _state.deferring = self._before
