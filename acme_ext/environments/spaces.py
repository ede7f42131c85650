"""Other libraries' observations and actions in one form: dicts of arrays, and integers from 0 or flat floats."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from dm_env import specs

from acme_ext.errors import InputError

Nest = Any


class OneHot(specs.Array):
    """The spec of an integer from `start` on, as a 1 among zeros. A log may hold the integer itself."""

    def __init__(self, size: int, start: int) -> None:
        super().__init__((size,), np.float32)
        self.start = start

    def replace(self, **changes: Any) -> specs.Array:
        return specs.Array(self.shape, self.dtype, self.name).replace(**changes)


@dataclasses.dataclass(frozen=True)
class Observations:
    """Arrays or dicts of them, and how to copy an environment's own observation into that form."""

    spec: Nest
    convert: Callable[[Any], Nest]

    @classmethod
    def array(cls, shape: tuple[int, ...], dtype: Any) -> Observations:
        def convert(value: Any) -> np.ndarray:
            array = np.array(value, dtype)  # A copy, as an environment may go on writing to its own.
            if array.shape != shape:
                raise InputError(
                    f"The environment returned an observation of shape {list(array.shape)}, but declares "
                    f"{list(shape)}. Make the two agree."
                )
            return array

        return cls(specs.Array(shape, dtype), convert)

    @classmethod
    def one_hot(cls, size: int, start: int) -> Observations:
        values = np.arange(start, start + size)
        return cls(OneHot(size, start), lambda value: (values == value).astype(np.float32))

    @classmethod
    def nest(cls, parts: Any, describe: Callable[[Any], Observations]) -> Observations:
        """Describes a dict, a namedtuple or a sequence as a dict whose keys are text."""
        keys = list(parts) if isinstance(parts, Mapping) else range(len(parts))
        names = getattr(parts, "_fields", map(str, keys))
        children = [(name, key, describe(parts[key])) for name, key in zip(names, keys, strict=True)]
        return cls(
            {name: child.spec for name, _, child in children},
            lambda value: {name: child.convert(value[key]) for name, key, child in children},
        )


@dataclasses.dataclass(frozen=True)
class Actions:
    """Integers from 0 or floats `[K]`, and how to turn one into the environment's own action."""

    spec: specs.BoundedArray
    convert: Callable[[Any], Any]

    @classmethod
    def discrete(cls, size: int, start: int) -> Actions:
        def convert(action: Any) -> int:
            if not 0 <= (number := int(action)) < size:
                raise InputError(f"The environment has no action {number}. Give one from 0 to {size - 1}.")
            return start + number

        return cls(specs.DiscreteArray(size, np.int32, "action"), convert)

    @classmethod
    def box(cls, shape: tuple[int, ...], dtype: Any, low: Any, high: Any) -> Actions:
        low, high = (np.broadcast_to(bound, shape).astype(dtype) for bound in (low, high))
        bounds = (bound.ravel().astype(np.float32) for bound in (low, high))

        def convert(action: Any) -> np.ndarray:
            return np.minimum(np.maximum(np.asarray(action, dtype).reshape(shape), low), high)

        return cls(specs.BoundedArray((low.size,), np.float32, *bounds, "action"), convert)


def half_range(spec: specs.BoundedArray, option: str) -> np.ndarray:
    """Returns the unit in which `option` measures noise on continuous actions."""
    half = spec.maximum / 2 - spec.minimum / 2
    if not np.isfinite(half).all():
        raise InputError(f"{option} is a share of the actions' range, but they have no bounds. Give the actions some.")
    return np.broadcast_to(half, spec.shape)


def legal_actions(observations: Nest) -> np.ndarray | None:
    """Returns the mask of an observation in Acme's OLT form, or of a batch of them."""
    mask = observations.get("legal_actions") if isinstance(observations, dict) else None
    return None if mask is None else mask > 0


def unsupported_actions(description: object) -> InputError:
    """Returns the error for actions that are neither one choice nor a box of floats."""
    return InputError(
        f"The environment's actions are {description}. Wrap it so that an action is one choice or one array of floats."
    )
