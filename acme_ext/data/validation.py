"""What the arrays of a `Dataset` must satisfy."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import tree

from acme_ext.data.episodes import Episodes
from acme_ext.data.frozen import Nest, freeze, map_nest
from acme_ext.data.truncation.cuts import ALONE, SAMPLING_ARRAYS, STEP_ARRAYS, CutSteps
from acme_ext.errors import InputError

_FLOATS = ("rewards", "action_probs", "durations", "step_discounts", "sample_weights", "times")
_INTEGERS = ("episode_lengths", "episodes", "positions", "ids", "clusters")
_MAY_BE_BLANK = ("observations", "next_observations", "extras")


def first_nonfinite(array: np.ndarray, allow_blanks: bool = False) -> tuple[int, ...] | None:
    """Returns the index of the first infinity, or NaN unless that is allowed."""
    if array.dtype.kind != "f" or not array.size or np.isfinite([array.min(), array.max()]).all():  # Needs no memory.
        return None
    wrong = np.isinf(array) if allow_blanks else ~np.isfinite(array)
    return tuple(int(i) for i in np.unravel_index(wrong.argmax(), array.shape)) if wrong.any() else None


def check_some_weight(weights: np.ndarray) -> None:
    """Refuses to draw from rows of which none counts. A dataset may hold only such, as one part of a log."""
    if not weights.any():
        raise InputError("Every sample weight is 0, so there is nothing to learn from. Give some episodes a weight.")


def first_change(values: np.ndarray, last_rows: np.ndarray) -> int | None:
    """Returns the first row whose value differs from that of the row before it in its episode."""
    changes = values[1:] != values[:-1]
    changes[last_rows[:-1]] = False
    return int(changes.argmax()) + 1 if changes.any() else None


def converted(steps: Episodes | CutSteps, num_actions: int | None) -> dict[str, Any]:
    """Returns the plain arrays frozen in their types, and refuses to round any to whole numbers."""
    dtypes: dict[str, Any] = dict.fromkeys(_FLOATS, np.float64) | dict.fromkeys(_INTEGERS, np.int64)
    dtypes |= {"actions": np.float32 if num_actions is None else np.int32, "terminated": np.bool_}
    arrays = {}
    for name, dtype in dtypes.items():
        if (values := getattr(steps, name, None)) is None:
            continue
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                arrays[name] = array = freeze(values, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"`{name}` must be an array of numbers: {error}.") from None
        if array.dtype.kind != "f" and (changed := np.flatnonzero(array != np.asarray(values))).size:
            row = changed[0]
            raise InputError(f"`{name}` must be {array.dtype}, but row {row} holds {np.ravel(values)[row]}.")
    return arrays


def check(data: Episodes) -> None:
    """Refuses arrays that do not fit together, and impossible values."""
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
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys((*_FLOATS, "ids", "clusters"), (rows,))
    shapes["terminated"] = lengths.shape
    shapes["actions"] = (rows,) if data.num_actions is not None else (rows, data.actions.shape[1])
    for name, shape in shapes.items():
        if (array := getattr(data, name)) is not None and array.shape != shape:
            raise InputError(
                f"`{name}` has shape {list(array.shape)}, but {len(lengths)} episodes "
                f"of {rows} steps in all need {list(shape)}."
            )
    leaves = tree.flatten(data.observations)
    if not leaves or any(x.shape[:1] != (rows,) or not x.size or x.dtype.kind not in "biuf" for x in leaves):
        raise InputError(f"`observations` must be numbers with {rows} rows, but are {_layout(data.observations)}.")
    if _layout(data.observations) != _layout(data.next_observations):
        raise InputError(
            f"`next_observations` are {_layout(data.next_observations)}, "
            f"but must match `observations`, which are {_layout(data.observations)}."
        )
    _check_values(data, data.num_actions)
    for name in SAMPLING_ARRAYS:
        if (array := getattr(data, name)) is not None and (row := first_change(array, data.last_rows)):
            raise InputError(f"`{name}` must be the same in every step of an episode, but changes in row {row}.")
    if data.action_labels is not None and len(data.action_labels) != data.num_actions:
        raise InputError(
            f"There are {len(data.action_labels)} `action_labels`, but `num_actions` is {data.num_actions}."
        )


def checked_cuts(cut: CutSteps, data: Episodes) -> CutSteps:
    """Returns cut steps that fit the dataset, with their positions and in their order."""
    unused: dict[str, Any] = {name: None for name in STEP_ARRAYS if getattr(data, name) is None}
    cut = dataclasses.replace(cut, **converted(cut, data.num_actions) | unused)
    for name in STEP_ARRAYS:
        own = _layout(getattr(cut, name))
        wanted = _layout(getattr(data, name), len(cut.episodes))
        if own != wanted:
            raise InputError(f"`cut_steps.{name}` must be {wanted}, like the dataset's, but is {own}.")
    _check_values(cut, data.num_actions, "cut_steps.")
    if cut.episodes.min() < ALONE or cut.episodes.max() >= data.num_episodes:
        raise InputError("`cut_steps.episodes` must each be the index of an episode, or -1 for a step that is alone.")
    lengths = np.where(cut.alone, 0, data.episode_lengths[cut.episodes])
    positions = lengths if cut.positions is None else cut.positions
    latest = lengths - (data.terminated[cut.episodes] & ~cut.alone)
    if positions.shape != lengths.shape or not ((positions >= 0) & (positions <= latest)).all():
        raise InputError("`cut_steps` must lie within their episodes, and none may follow a true end.")
    return dataclasses.replace(cut, positions=positions).take(np.lexsort((positions, cut.episodes, cut.alone)))


def _layout(nest: Nest, rows: int | None = None) -> Nest:
    def spell(leaf: np.ndarray) -> str:
        return f"{leaf.dtype}{[*(leaf.shape[:1] if rows is None else [rows]), *leaf.shape[1:]]}"

    return None if nest is None else map_nest(spell, nest)


def _check_values(steps: Episodes | CutSteps, num_actions: int | None, prefix: str = "") -> None:
    for name in (*STEP_ARRAYS, "next_observations"):
        for leaf in tree.flatten(getattr(steps, name, None)):
            if leaf is not None and (index := first_nonfinite(leaf, name in _MAY_BE_BLANK)):
                raise InputError(f"`{prefix}{name}` holds {leaf[index]} in row {index[0]}. Every value must be finite.")
    rules = {
        "action_probs": ("be above 0", lambda x: x <= 0),
        "durations": ("be at least 0", lambda x: x < 0),
        "step_discounts": ("be at least 0", lambda x: x < 0),
        "sample_weights": ("be at least 0", lambda x: x < 0),
    }
    if num_actions is not None:
        rules["actions"] = f"lie in 0..{num_actions - 1}", lambda x: (x < 0) | (x >= num_actions)
    for name, (rule, breaks) in rules.items():
        if (array := getattr(steps, name)) is not None and (wrong := np.flatnonzero(breaks(array))).size:
            raise InputError(f"`{prefix}{name}` must {rule}, but row {wrong[0]} holds {array[wrong[0]]}.")
