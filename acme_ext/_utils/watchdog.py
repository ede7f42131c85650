"""A limit on how long an environment may take to answer. It works on the main thread, where there are alarms."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Literal

from acme_ext.errors import Error

SECONDS = {"step": 60.0, "reset": 600.0}  # A reset may have to start a simulator.


class HangError(Error):
    """An environment did not answer."""


class _State(threading.local):
    is_watching = False
    call = "step"


_state = _State()


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Raises `HangError` inside a block that overruns what it last said to `expect`."""
    is_free = hasattr(signal, "SIGALRM") and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
    if not (is_free and threading.current_thread() is threading.main_thread()):
        yield
        return
    signal.signal(signal.SIGALRM, _give_up)
    _state.is_watching = True
    try:
        expect("reset")
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        _state.is_watching = False


def expect(call: Literal["step", "reset"]) -> None:
    """Starts the clock for one call."""
    if _state.is_watching:
        _state.call = call
        signal.setitimer(signal.ITIMER_REAL, SECONDS[call])


def _give_up(*_: object) -> None:
    raise HangError(f"The environment's {_state.call} did not return within {SECONDS[_state.call]:g} s.")
