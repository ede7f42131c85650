"""The errors and warnings that the library raises on purpose.

Every message names the cause and the remedy, because the command line prints it with no traceback.
"""

from __future__ import annotations

import difflib
import inspect
import math
import numbers
import re
import typing
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

__all__ = ["DivergenceError", "Error", "InputError", "InputWarning", "ReplayError", "StorageError"]

_T = TypeVar("_T")
_SYNONYMS = {"gamma": "discount", "lr": "learning_rate", "n_steps": "steps", "output": "out"}


class Error(Exception):
    """The base of all errors below. The command line exits with status 1."""


class InputError(Error, ValueError):
    """A log, a policy or an option cannot be used as given. The command line exits with status 2."""


class StorageError(Error):
    """A checkpoint, a snapshot or a run folder could not be read or written."""


class ReplayError(Error):
    """Replay has nothing to sample, or its server does not answer."""


class DivergenceError(Error, ArithmeticError):
    """Training produced NaN or infinity. The last good checkpoint is left as it was."""


class InputWarning(UserWarning):
    """The input was usable, but may not mean what its author intended."""


def check_range(name: str, value: _T, low: float, high: float = math.inf) -> _T:
    """Returns `value` if it is a finite number from `low` to `high`."""
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and low <= float(value) <= high):
        wanted = f"{low} or more" if high == math.inf else f"a number from {low} to {high}"
        raise InputError(f"{name} is {value!r}. Give {wanted}.")
    return value


def check_count(name: str, value: Any, low: int = 1) -> int:
    """Returns `value` if it is a whole number of at least `low`."""
    if not isinstance(value, numbers.Integral) or int(value) < low:
        raise InputError(f"{name} is {value!r}. Give a whole number, {low} or more.")
    return int(value)


def check_choice(name: str, value: _T, literal: Any) -> _T:
    """Returns `value` if the `Literal` type allows it."""
    if value not in typing.get_args(literal):
        raise InputError(f"{name} is {value!r}. Choose one of {', '.join(typing.get_args(literal))}.")
    return value


def check_address(name: str, value: Any, remedy: str = "Give HOST:PORT.") -> tuple[str, int]:
    """Returns the host and the port of `HOST:PORT`."""
    match = re.fullmatch(r"(?:([\w.-]+)|\[([0-9a-fA-F:]+)\]):([0-9]{1,5})", str(value))
    if not (match and 0 < int(match[3]) < 2**16):
        raise InputError(f"{name} is {value!r}. {remedy}")
    return match[1] or match[2], int(match[3])


def check_keywords(names: Iterable[str], *functions: Callable[..., Any]) -> None:
    """Refuses a name that none of the functions takes as a keyword-only option."""
    parameters = [parameter for function in functions for parameter in inspect.signature(function).parameters.values()]
    known = list({parameter.name: None for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY})
    for name in names:
        if name not in known:
            remedy = f"Did you mean {close}?" if (close := suggest(name, known)) else f"There are {', '.join(known)}."
            raise InputError(f"There is no option {name!r}. {remedy}")


def suggest(name: str, known: Iterable[str]) -> str | None:
    """Returns the known option that was probably meant: a near spelling, or our word for another library's."""
    return next(iter(difflib.get_close_matches(_SYNONYMS.get(name, name), list(known), n=1, cutoff=0.7)), None)
