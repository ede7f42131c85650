"""A table's columns as checked arrays, one for each role."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from acme_ext.data import actions, features
from acme_ext.data.coding import Coding
from acme_ext.data.frozen import Nest, map_nest
from acme_ext.data.roles import Roles
from acme_ext.data.table import Table
from acme_ext.errors import InputError

END_FLAGS = ("terminated", "truncated", "done")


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


def read_steps(table: Table, roles: Roles, coding: Coding) -> Steps:
    """Converts the columns that fill roles, and refuses the first cell that makes no sense."""
    coded = coding.categories
    flags = {role: _flags(table, roles[role][0]) for role in END_FLAGS if role in roles}
    observations, following = features.gather(table, roles["observation"], coded), None
    features.check_finite(table, roles["observation"], observations, coded)
    if "next_observation" in roles:
        following = features.gather(table, roles["next_observation"], coded)
        observations, following = _pair(observations, following, flags.get("terminated"))
        features.check_finite(table, roles["next_observation"], following, coded)
    rewards = table.scalars(roles["reward"][0]).astype(np.float64)
    features.check_finite(table, roles["reward"], rewards, {})
    values = actions.read(table, roles["action"], coding.action_labels)
    features.check_finite(table, roles["action"], values, {})
    values = values.astype(np.float32) if coding.num_actions is None else values[:, 0].astype(np.int32)
    taken = actions.Actions(values, coding.num_actions, coding.action_labels)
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


def find_ends(table: Table, roles: Roles) -> np.ndarray:
    """Returns whether an episode ends after each row but the last `[N - 1]`, if each episode's rows lie together."""
    if (ids := _episodes(table, roles)) is not None:
        return np.diff(ids) != 0
    ends = np.zeros(table.num_rows - 1, bool)
    for role in set(END_FLAGS) & set(roles):
        ends |= _flags(table, roles[role][0])[:-1]
    return ends | (np.diff(_positions(table, roles["step"][0])) <= 0) if "step" in roles else ends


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


def _flags(table: Table, name: str) -> np.ndarray:
    values = table.scalars(name)
    if (wrong := np.flatnonzero((values != 0) & (values != 1))).size:
        value = values[wrong[0]]
        problem = "is blank or NaN" if np.isnan(value) else f"holds {value:g}"
        raise table.refuse(wrong[0], name, problem, "A flag is 0 or 1, or false or true.")
    return values.astype(bool)


def _probs(table: Table, name: str, taken: actions.Actions) -> np.ndarray:
    remedy = "It is the chance of the action that was taken. To do without it, pass --columns=action_prob=."
    values = table.numbers(name)
    if isinstance(values, np.ndarray) and values.shape[1:] == (taken.num_actions,):  # One for every action.
        probs = values[np.arange(table.num_rows), taken.values].astype(np.float64)
    else:
        probs = table.scalars(name).astype(np.float64)
    features.check_finite(table, [name], probs, {}, remedy)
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
    features.check_finite(table, [name], values, {})
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
