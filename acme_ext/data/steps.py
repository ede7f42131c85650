"""A table's columns as checked arrays, one for each role."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import tree

from acme_ext.data import actions, cells
from acme_ext.data.dataset import first_nonfinite
from acme_ext.data.frozen import Nest, map_nest
from acme_ext.data.notes import Notes
from acme_ext.data.roles import Roles
from acme_ext.data.table import Table
from acme_ext.errors import InputError

_BLOCK_ROWS = 4096  # Columns are interleaved in blocks that stay in the cache.
_FILL_IN = "Fill in a finite number, or remove that episode."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Steps:
    """N logged steps in the log's order, not yet divided into episodes. Nothing else refers to these arrays.

    Attributes:
      observations: Arrays `[N, ...]`.
      actions: The actions, and how they are numbered.
      rewards: float64 `[N]`.
      locate: Says where the user finds a row.
      next_observations: Like `observations`.
      action_probs: float64 `[N]`.
      episode: Integers `[N]` that are equal within an episode and put episodes in order.
      step: Numbers `[N]` that put an episode's rows in order.
      terminated: Whether each step came to a true end.
      truncated: Whether each step was the last before a cut.
      done: Whether each step was the last, for either reason.
    """

    observations: Nest
    actions: actions.Actions
    rewards: np.ndarray
    locate: Callable[[int], str]
    next_observations: Nest = None
    action_probs: np.ndarray | None = None
    episode: np.ndarray | None = None
    step: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    done: np.ndarray | None = None


def read_steps(table: Table, roles: Roles, action_type: str | None, num_actions: int | None, notes: Notes) -> Steps:
    """Converts the columns that fill roles, and refuses the first cell that makes no sense."""
    flags = {role: _flags(table, roles[role][0]) for role in ("terminated", "truncated", "done") if role in roles}
    observations, following = _features(table, roles["observation"]), None
    _check_finite(table, roles["observation"], observations)
    if "next_observation" in roles:
        following = _features(table, roles["next_observation"])
        observations, following = _pair(observations, following, flags.get("terminated"))
        _check_finite(table, roles["next_observation"], following)
    rewards = table.scalars(roles["reward"][0]).astype(np.float64)
    _check_finite(table, roles["reward"], rewards)
    taken = _actions(table, roles["action"], action_type, num_actions, notes)
    return Steps(
        observations=observations,
        actions=taken,
        rewards=rewards,
        locate=table.locate,
        next_observations=following,
        action_probs=_probs(table, roles["action_prob"][0], taken) if "action_prob" in roles else None,
        episode=_episodes(table, roles),
        step=_positions(table, roles["step"][0]) if "step" in roles else None,
        **flags,
    )


def _features(table: Table, names: Sequence[str]) -> Nest:
    """Returns plain columns side by side `[N, D]`, one column of arrays or dicts as it is, and a mix as a dict."""

    def stack(parts: Sequence[np.ndarray]) -> np.ndarray:
        dtype = np.result_type(*{part.dtype for part in parts}) if table.typed else np.dtype(np.float64)
        dtype = np.dtype(np.float32) if dtype.kind == "b" else dtype.newbyteorder("=")
        if parts[0].ndim > 1:
            return np.array(parts[0], dtype, order="C")
        stacked = np.empty((table.num_rows, len(parts)), dtype)
        for start in range(0, table.num_rows, _BLOCK_ROWS):
            for index, part in enumerate(parts):
                stacked[start : start + _BLOCK_ROWS, index] = part[start : start + _BLOCK_ROWS]
        return stacked

    columns = [table.numbers(name) for name in names]
    if all(isinstance(column, np.ndarray) and column.ndim == 1 for column in columns):
        return stack(columns)
    nest = columns[0] if len(columns) == 1 else dict(zip(names, columns, strict=True))
    return map_nest(lambda leaf: stack([leaf]), nest)


def _pair(observations: Nest, following: Nest, terminated: np.ndarray | None) -> tuple[Nest, Nest]:
    """Gives both observations one type. No estimate reads the state after a true end, so that may be blank."""
    shapes = [map_nest(lambda leaf: list(leaf.shape[1:]), nest) for nest in (observations, following)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"Observations have shape {shapes[0]}, but next observations {shapes[1]}. Make them agree, "
            "or take each from the following row with --columns=next_observation=."
        )

    def fill(now: np.ndarray, then: np.ndarray) -> np.ndarray:
        then = then.astype(now.dtype, copy=False)
        if terminated is not None and then.dtype.kind == "f":
            then[terminated] = np.where(np.isnan(then[terminated]), now[terminated], then[terminated])
        return then

    observations = map_nest(lambda a, b: a.astype(np.result_type(a, b), copy=False), observations, following)
    return observations, map_nest(fill, observations, following)


def _check_finite(table: Table, names: Sequence[str], nest: Nest, remedy: str = _FILL_IN) -> None:
    for path, leaf in tree.flatten_with_path(nest):
        if index := first_nonfinite(leaf):
            if len(names) == 1:
                path = (names[0], *path)
            name = "/".join(map(str, path)) if path else names[index[1]]
            raise table.refuse(index[0], name, "is blank or NaN" if np.isnan(leaf[index]) else "is infinite", remedy)


def _flags(table: Table, name: str) -> np.ndarray:
    values = table.scalars(name)
    if (wrong := np.flatnonzero((values != 0) & (values != 1))).size:
        value = values[wrong[0]]
        problem = "is blank or NaN" if np.isnan(value) else f"holds {value:g}"
        raise table.refuse(wrong[0], name, problem, "A flag is 0 or 1, or false or true.")
    return values.astype(bool)


def _actions(
    table: Table, names: Sequence[str], action_type: str | None, num_actions: int | None, notes: Notes
) -> actions.Actions:
    if len(names) == 1 and action_type != "continuous" and _holds_names(table.columns[names[0]], action_type):
        ranks, labels = table.ranks(names[0])
        return actions.from_labels(ranks, labels.to_pylist(), num_actions, notes)
    values = _features(table, names)
    if isinstance(values, Mapping):
        raise table.refuse(0, names[0], "holds a nested action", "An action is a number, a name or a list of numbers.")
    _check_finite(table, names, values)
    return actions.from_numbers(values.reshape(table.num_rows, -1), action_type, num_actions, notes)


def _holds_names(column: object, action_type: str | None) -> bool:
    """Returns whether a column is words. One word among numbers is a slip, unless the actions are said to be names."""
    if not isinstance(column, pa.ChunkedArray | pa.Array) or not cells.is_text((text := cells.plain(column)).type):
        return False
    numeric = cells.look_numeric(text)
    return not numeric.all() if action_type == "discrete" else not numeric.any()


def _probs(table: Table, name: str, taken: actions.Actions) -> np.ndarray:
    remedy = "It is the chance of the action that was taken. To do without it, pass --columns=action_prob=."
    values = table.numbers(name)
    if isinstance(values, np.ndarray) and values.shape[1:] == (taken.num_actions,):  # One for every action.
        probs = values[np.arange(table.num_rows), taken.values].astype(np.float64)
    else:
        probs = table.scalars(name).astype(np.float64)
    _check_finite(table, [name], probs, remedy)
    most = np.inf if taken.num_actions is None else 1 + 1e-6
    if (wrong := np.flatnonzero((probs <= 0) | (probs > most))).size:
        raise table.refuse(wrong[0], name, f"holds the impossible probability {probs[wrong[0]]:g}", remedy)
    return probs


def _episodes(table: Table, roles: Roles) -> np.ndarray | None:
    if "episode_start" in roles:
        return np.cumsum(_flags(table, roles["episode_start"][0]))
    if not (names := roles.get("episode")):
        return None
    ids, _ = table.ranks(names[0])
    for name in names[1:]:
        ranks, distinct = table.ranks(name)
        ids = np.unique(ids * len(distinct) + ranks, return_inverse=True)[1]
    return ids


def _positions(table: Table, name: str) -> np.ndarray:
    column = table.columns[name]
    if isinstance(column, pa.ChunkedArray | pa.Array) and pa.types.is_temporal(column.type):
        return table.ranks(name)[0] + 0.5  # Times give an order, but unlike whole numbers do not count steps.
    values = table.scalars(name)
    _check_finite(table, [name], values)
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
