"""Arrays, and dicts of them, that nobody can change."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Nest = Any
"""An array, or dicts of arrays to any depth."""


class _Owner:
    """Lends an array's memory for reading only. NumPy refuses to make the borrower writeable again."""

    def __init__(self, array: np.ndarray):
        self._array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, True)}


def seal(array: np.ndarray) -> np.ndarray:
    """Makes an array read-only without a copy. The caller gives up every other reference to it."""
    return np.asarray(_Owner(array))


def freeze(values: Any, dtype: Any = None) -> np.ndarray:
    """Returns the values as a sealed array, copied unless their memory is sealed already."""
    owner = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Owner) and (dtype is None or values.dtype == dtype):
        return values.view()
    return seal(np.array(values, dtype, order="C"))


def map_nest(function: Callable[..., Any], nest: Nest, *others: Nest) -> Nest:
    """Maps over the leaves of dicts into new plain dicts. Unlike in `tree`, a list is a leaf."""
    if isinstance(nest, Mapping):
        return {key: map_nest(function, nest[key], *(other[key] for other in others)) for key in nest}
    return function(nest, *others)


def take(nest: Nest, rows: np.ndarray | slice) -> Nest:
    """Returns some rows of each array, sealed. `None` stays `None`."""
    return None if nest is None else map_nest(lambda leaf: seal(leaf[rows]), nest)


class FrozenNest:
    """A dataclass field that freezes its arrays and hands each reader dicts of its own.

    Plain dicts, rather than a read-only mapping, keep `tree`, `tf.nest` and users' policies working unchanged.
    """

    def __init__(self, optional: bool = False) -> None:
        self._optional = optional

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Nest:
        if instance is None and not self._optional:
            raise AttributeError(self._name)  # Tells `dataclasses` that the field has no default.
        return None if instance is None else map_nest(lambda leaf: leaf, vars(instance)[self._name])

    def __set__(self, instance: Any, nest: Nest) -> None:
        vars(instance)[self._name] = None if nest is None and self._optional else map_nest(freeze, nest)
