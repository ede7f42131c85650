"""Checks of what callers hand to an agent."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from acme_ext.errors import InputError


def as_numbers(name: str, value: ArrayLike, *shapes: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Returns a finite copy in one of `shapes`, where -1 is any length. A lone number serves as a vector of one."""
    try:
        array = np.array(value, dtype, ndmin=len(shapes[0]))
    except (TypeError, ValueError):
        array = None
    if array is None or value is None:  # NumPy reads None as NaN.
        raise InputError(
            f"{name} is {value!r}. Give {f'numbers of the shape {shapes[0]}' if shapes[0] else 'a number'}."
        )
    if array.shape not in shapes and (-1, *array.shape[1:]) not in shapes:
        raise InputError(f"{name} has the shape {array.shape}. Give {' or '.join(map(str, shapes))}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    return array


def check_flag(name: str, value: Any) -> bool:
    """Returns `value` if it is true or false, since None and "False" would each pass for one of them."""
    if not (np.isscalar(value) and value in (True, False)):
        raise InputError(f"{name} is {value!r}. Give True or False.")
    return bool(value)
