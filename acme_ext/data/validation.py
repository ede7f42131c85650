"""What the arrays of a `Dataset` must satisfy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import tree

from acme_ext.data.frozen import Nest, freeze, map_nest
from acme_ext.errors import InputError

if TYPE_CHECKING:
    from acme_ext.data.dataset import Dataset


def first_nonfinite(array: np.ndarray) -> tuple[int, ...] | None:
    """Returns the index of the first NaN or infinity, if there is one."""
    if array.dtype.kind != "f" or not array.size or np.isfinite([array.min(), array.max()]).all():  # Needs no memory.
        return None
    return tuple(int(i) for i in np.unravel_index(np.isfinite(array).argmin(), array.shape))


def convert(name: str, values: Any, dtype: Any) -> np.ndarray:
    """Freezes the values as `dtype`, and refuses to round them to whole numbers."""
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            array = freeze(values, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"`{name}` must be an array of numbers: {error}.") from None
    if array.dtype.kind != "f" and (changed := np.flatnonzero(array != np.asarray(values))).size:
        row = changed[0]
        raise InputError(f"`{name}` must be {array.dtype}, but row {row} holds {np.ravel(values)[row]}.")
    return array


def check_shapes(data: Dataset) -> None:
    """Refuses arrays that do not fit together."""
    lengths = data.episode_lengths
    if not lengths.size:
        raise InputError("The log is empty. A dataset needs at least one episode.")
    if lengths.ndim != 1 or lengths.min() < 1:
        raise InputError("`episode_lengths` must give each episode a length of at least 1.")
    rows = int(lengths.sum())
    if data.num_actions is None and (data.actions.ndim != 2 or not data.actions.shape[1]):
        raise InputError(
            f"Continuous `actions` have shape [N, K], not {list(data.actions.shape)}. "
            "For discrete ones, give `num_actions`."
        )
    shapes = {
        "actions": (rows,) if data.num_actions is not None else (rows, data.actions.shape[1]),
        "rewards": (rows,),
        "action_probs": (rows,),
        "terminated": lengths.shape,
        "tail_rewards": lengths.shape,
    }
    for name, shape in shapes.items():
        if (array := getattr(data, name)) is not None and array.shape != shape:
            raise InputError(
                f"`{name}` has shape {list(array.shape)}, but {len(lengths)} episodes "
                f"of {rows} steps in all need {list(shape)}."
            )
    leaves = tree.flatten(data.observations)
    if not leaves or any(
        leaf.shape[:1] != (rows,) or not leaf.size or leaf.dtype.kind not in "biuf" for leaf in leaves
    ):
        raise InputError(f"`observations` must be numbers with {rows} rows, but are {_layout(data.observations)}.")
    if _layout(data.observations) != _layout(data.next_observations):
        raise InputError(
            f"`next_observations` are {_layout(data.next_observations)}, "
            f"but must match `observations`, which are {_layout(data.observations)}."
        )


def _layout(nest: Nest) -> Nest:
    return map_nest(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", nest)


def check_values(data: Dataset) -> None:
    """Refuses numbers that are not finite, and impossible actions and probabilities."""
    for name in ("observations", "actions", "rewards", "next_observations", "action_probs", "tail_rewards"):
        for leaf in tree.flatten(getattr(data, name)):
            if leaf is not None and (index := first_nonfinite(leaf)):
                raise InputError(f"`{name}` holds {leaf[index]} in row {index[0]}. Every value must be finite.")
    if data.action_probs is not None and data.action_probs.min() <= 0:
        row = data.action_probs.argmin()
        raise InputError(f"`action_probs` must be above 0, but row {row} holds {data.action_probs[row]}.")
    if data.num_actions is not None and (outside := (data.actions < 0) | (data.actions >= data.num_actions)).any():
        row = outside.argmax()
        raise InputError(f"`actions` must lie in 0..{data.num_actions - 1}, but row {row} holds {data.actions[row]}.")
    if data.action_labels is not None and len(data.action_labels) != data.num_actions:
        raise InputError(
            f"There are {len(data.action_labels)} `action_labels`, but `num_actions` is {data.num_actions}."
        )
