"""Fits that are made on first use and then shared, between estimators and between threads."""

from __future__ import annotations

import collections
import dataclasses
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

_T = TypeVar("_T")
_Fit = TypeVar("_Fit", bound=Callable[..., Any])


class Cache:
    """Makes each value once. A thread that wants one which is being made waits for it."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = collections.defaultdict(threading.Lock)
        self._guard = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        with self._guard:
            lock = self._locks[key]
        with lock:
            if key not in self._values:
                self._values[key] = _read_only(make())
            return self._values[key]

    def values(self) -> list[Any]:
        """Returns what has been made, oldest first."""
        return list(self._values.values())


def _read_only(value: _T) -> _T:
    """Locks an array, or those of a record, so that one estimator cannot change what the others see."""
    record = getattr(value, "on_log", value)
    for part in vars(record).values() if dataclasses.is_dataclass(record) else [record]:
        if isinstance(part, np.ndarray):
            part.flags.writeable = False
    return value


def per_log(fit: _Fit) -> _Fit:
    """Runs a function of a task once for all the policies on its log. It must not look at the policy."""
    return _cached(fit, lambda task: task.log_cache)


def per_policy(fit: _Fit) -> _Fit:
    """Runs a function of a task once for that task."""
    return _cached(fit, lambda task: task.policy_cache)


def of_the_rows(fit: _Fit) -> _Fit:
    """Shares a fit with the other questions about the same rows. It must not look at the rewards or the horizon."""
    return cast(_Fit, functools.wraps(fit)(lambda task, *arguments: fit(task.origin or task, *arguments)))


def _cached(fit: _Fit, cache_of: Callable[[Any], Cache]) -> _Fit:
    @functools.wraps(fit)
    def cached(task: Any, *arguments: Hashable) -> Any:
        return cache_of(task).get((fit, *arguments), lambda: fit(task, *arguments))

    return cast(_Fit, cached)
