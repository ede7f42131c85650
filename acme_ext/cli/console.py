"""Keeps standard output for results, and standard error for progress and warnings."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

import tqdm

from acme_ext import errors


@contextlib.contextmanager
def tidy(*, verbose: bool) -> Iterator[None]:
    """Sends what a user's code prints to standard error and, unless `verbose`, hides what libraries say."""
    with contextlib.ExitStack() as stack:
        if not verbose:
            stack.enter_context(_without_native_messages())
            stack.enter_context(_without_python_messages())
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield


@contextlib.contextmanager
def _without_python_messages() -> Iterator[None]:
    sys.modules.setdefault("gym_notices", None)  # type: ignore[arg-type]  # Gym prints its banner if this imports.
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    finally:
        logging.disable(logging.NOTSET)


def _show_warning(message: Warning | str, category: type[Warning], filename: str, *_: Any, **__: Any) -> None:
    """Shows our warnings and those of the user's own code, in one line each."""
    is_from_a_library = "-packages" in filename or filename.startswith((sys.base_prefix + os.sep + "lib", "<"))
    if issubclass(category, errors.InputWarning) or not is_from_a_library:
        tqdm.tqdm.write(f"warning: {' '.join(str(message).split())}", file=sys.stderr)


@contextlib.contextmanager
def _without_native_messages() -> Iterator[None]:
    """Diverts file descriptor 2, as no log level silences all of TensorFlow's C++, and gives Python a copy of it.

    What was diverted is shown after an unforeseen exception, which it may explain.
    """
    sys.stderr.flush()
    real = os.dup(2)  # Never closed: libraries keep the sys.stderr that they saw at import.
    stream = sys.stderr
    if stream is sys.__stderr__:
        stream = os.fdopen(real, "w", buffering=1, errors="backslashreplace", closefd=False)
    with tempfile.TemporaryFile() as diverted, contextlib.redirect_stderr(stream):
        os.dup2(diverted.fileno(), 2)
        try:
            yield
        except Exception as error:
            if not isinstance(error, errors.Error | OSError):
                diverted.seek(0)
                sys.stderr.write(diverted.read().decode(errors="replace"))
            raise
        finally:
            os.dup2(real, 2)
