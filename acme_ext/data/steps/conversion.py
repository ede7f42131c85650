"""A table's columns as checked arrays, one for each role."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from acme_ext.data.dataset import ObservationLabels
from acme_ext.data.frozen import Nest, map_nest
from acme_ext.data.steps import actions, boundaries, categories, clock, features, infos
from acme_ext.data.steps.coding import Coding
from acme_ext.data.tables import cells
from acme_ext.data.tables.roles import Roles
from acme_ext.data.tables.table import Column, Table, as_numbers
from acme_ext.errors import InputError

END_FLAGS = ("terminated", "truncated", "done")

_BLANK_ACTION = (
    "Fill it in, or remove that episode. A last row that only holds the final state needs a blank reward too, "
    "with each reward on the row of the action that earned it."
)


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
      tail_rewards: float64 `[N]`, which in an episode's last row is as in a `Dataset`.
      file_ends: Whether another file begins after each row.
      episode: Integers `[N]` that are equal within an episode and put episodes in order.
      step: Numbers `[N]` that put an episode's rows in order.
      terminated: Whether each step came to a true end.
      truncated: Whether each step was the last before a cut.
      done: Whether each step was the last, for either reason.
      time: Numbers `[N]` that may put rows in order.
      observation_labels: As in a `Dataset`.
      closing: Whether each row is no step, and only holds a final state. `None` if there is no such row.
      closed: Once those rows are taken out, whether one followed each step.
      final_observations: The states that they held.
    """

    observations: Nest
    actions: actions.Actions
    rewards: np.ndarray
    locate: Callable[[int], str]
    next_observations: Nest = None
    action_probs: np.ndarray | None = None
    tail_rewards: np.ndarray | None = None
    file_ends: np.ndarray | None = None
    episode: np.ndarray | None = None
    step: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    done: np.ndarray | None = None
    time: np.ndarray | None = None
    observation_labels: ObservationLabels | None = None
    closing: np.ndarray | None = None
    closed: np.ndarray | None = None
    final_observations: Nest = None

    @property
    def has_flags(self) -> bool:
        return any(getattr(self, role) is not None for role in END_FLAGS)

    @property
    def is_numbered(self) -> bool:
        """Whether the rows have episode ids or steps."""
        return self.episode is not None or self.step is not None

    @property
    def flagged(self) -> np.ndarray:
        """Whether any end flag is set in each row `[N]`."""
        flags = [flag for role in END_FLAGS if (flag := getattr(self, role)) is not None]
        return functools.reduce(np.logical_or, flags, np.zeros(len(self.rewards), bool))

    def take(self, rows: np.ndarray) -> Steps:
        """Returns the given rows, which can still be located."""
        arrays = {
            name: map_nest(lambda leaf: leaf[rows], value)
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray | dict)
        }
        taken, locate = self.actions._replace(values=self.actions.values[rows]), self.locate
        return dataclasses.replace(self, **arrays, actions=taken, locate=lambda row: locate(rows[row]))


def read_steps(table: Table, roles: Roles, coding: Coding, by_id: bool = True) -> Steps:
    """Converts the columns that fill roles, and refuses the first cell that makes no sense."""
    coded = coding.categories
    closing = _closing_rows(table, roles)
    flags = {role: _flags(table, roles, role, closing) for role in END_FLAGS if role in roles}
    observations, following = features.gather(table, roles["observation"], coded), None
    features.check_finite(table, roles["observation"], observations, coded)
    if "next_observation" in roles:
        following = features.gather(table, roles["next_observation"], coded)
        observations, following = _pair(observations, following, closing | flags.get("terminated", False))
        features.check_finite(table, roles["next_observation"], following, coded)
    values = actions.read(table, roles["action"], coding.action_labels)
    rewards = table.scalars(roles["reward"][0]).astype(np.float64)
    values[closing] = rewards[closing] = 0
    features.check_finite(table, roles["reward"], rewards, {})
    features.check_finite(table, roles["action"], values, {}, _BLANK_ACTION)
    values = values.astype(np.float32) if coding.num_actions is None else values[:, 0].astype(np.int32)
    taken = actions.Actions(values, coding.num_actions, coding.action_labels)
    return Steps(
        observations=observations,
        actions=taken,
        rewards=rewards,
        locate=table.locate,
        next_observations=following,
        action_probs=_probs(table, roles["action_prob"][0], taken, closing) if "action_prob" in roles else None,
        tail_rewards=_tails(table, roles["tail_reward"][0]) if "tail_reward" in roles else None,
        file_ends=np.isin(np.arange(table.num_rows), table.file_ends) if table.file_ends else None,
        episode=_episodes(table, roles, closing, by_id),
        step=_positions(table, roles["step"][0], closing) if "step" in roles else None,
        time=clock.read(table, roles["time"][0]) if "time" in roles else None,
        observation_labels=features.label(roles["observation"], observations, coded),
        closing=closing if closing.any() else None,
        **flags,
    )


def finished_steps(table: Table, roles: Roles, limit: int | None) -> int:
    """Returns the row at which the table's last episode starts, reading only the columns that mark episodes."""
    closing = _closing_rows(table, roles)
    if not (rows := np.flatnonzero(~closing)).size:
        return 0
    flagged, step = np.zeros(table.num_rows, bool), None
    if (ids := _episodes(table, roles, closing, by_id=False)) is None:
        for role in roles.keys() & END_FLAGS:
            flagged |= _flags(table, roles, role, closing)
        flagged[:-1] |= flagged[1:] & closing[1:]
        step = _positions(table, roles["step"][0], closing)[rows] if "step" in roles else None
    stops = np.flatnonzero(boundaries.stops(None if ids is None else ids[rows], step, flagged[rows], limit))
    return int(rows[stops[-1] + 1]) if stops.size else 0


def _closing_rows(table: Table, roles: Roles) -> np.ndarray:
    """Returns whether each row holds a state alone `[N]`: no action, and a reward that is blank or 0."""
    closing = np.full(table.num_rows, boundaries.marks_episodes(roles))
    for name in (*roles["action"], *roles.get("next_observation", ())):
        for _, column in table.leaves(name):
            if not closing.any():
                return closing
            closing &= _blanks(column)
    return closing & (np.nan_to_num(table.scalars(roles["reward"][0])) == 0)


def _blanks(column: Column) -> np.ndarray:
    if categories.holds_text(column):
        blank = pc.match_substring_regex(cells.plain(column), r"^\s*(nan)?\s*$", ignore_case=True)
        return cells.numbers(blank) != 0
    try:
        return np.isnan(as_numbers(column).reshape(len(column), -1)).all(axis=1)
    except cells.CellError:  # Reading the column names the cell.
        return np.zeros(len(column), bool)


def _pair(observations: Nest, following: Nest, ended: np.ndarray) -> tuple[Nest, Nest]:
    """Gives both observations one type. No estimate reads the state after a true end, so that may be blank."""
    shapes = [map_nest(lambda leaf: list(leaf.shape[1:]), nest) for nest in (observations, following)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"Observations have shape {shapes[0]}, but next observations {shapes[1]}. Make them agree, "
            "or take each from the following row with --columns=next_observation=."
        )

    def fill(now: np.ndarray, then: np.ndarray) -> np.ndarray:
        then = then.astype(now.dtype, copy=False)
        if then.dtype.kind == "f":
            then[ended] = np.where(np.isnan(then[ended]), now[ended], then[ended])
        return then

    observations = map_nest(lambda a, b: a.astype(np.result_type(a, b), copy=False), observations, following)
    return observations, map_nest(fill, observations, following)


def _flags(table: Table, roles: Roles, role: str, closing: np.ndarray) -> np.ndarray:
    name = roles[role][0]
    if role == "truncated" and (cuts := infos.cuts(table, name)) is not None:
        return cuts
    values = table.scalars(name)
    if role == "truncated" and "/" in name.replace(".", "/"):  # A dict's key, which most rows may lack.
        values = np.nan_to_num(values)
    if closing.any():
        values = np.where(closing & np.isnan(values), 0, values)
    if (wrong := np.flatnonzero((values != 0) & (values != 1))).size:
        value = values[wrong[0]]
        problem = "is blank or NaN" if np.isnan(value) else f"holds {value:g}"
        raise table.refuse(wrong[0], name, problem, "A flag is 0 or 1, or false or true.")
    return values.astype(bool)


def _probs(table: Table, name: str, taken: actions.Actions, closing: np.ndarray) -> np.ndarray:
    remedy = "It is the chance of the action that was taken. To do without it, pass --columns=action_prob=."
    values = table.numbers(name)
    if isinstance(values, np.ndarray) and values.shape[1:] == (taken.num_actions,):  # One for every action.
        probs = values[np.arange(table.num_rows), taken.values].astype(np.float64)
    elif isinstance(values, np.ndarray) and taken.num_actions and values[0].size > taken.num_actions:
        remedy = f"If there are as many actions, pass --num_actions={values[0].size}. If not, --columns=action_prob=."
        raise table.refuse(0, name, f"holds {values[0].size} values, for {taken.num_actions} actions,", remedy)
    else:
        probs = table.scalars(name).astype(np.float64)
    probs[closing] = 1
    features.check_finite(table, [name], probs, {}, remedy)
    most = np.inf if taken.num_actions is None else 1 + 1e-6
    if (wrong := np.flatnonzero((probs <= 0) | (probs > most))).size:
        raise table.refuse(wrong[0], name, f"holds the impossible probability {probs[wrong[0]]:g}", remedy)
    return probs


def _tails(table: Table, name: str) -> np.ndarray:
    values = table.scalars(name).astype(np.float64)
    features.check_finite(table, [name], values, {}, "Write 0 where there is none.")
    return values


def _episodes(table: Table, roles: Roles, closing: np.ndarray, by_id: bool) -> np.ndarray | None:
    if "episode_start" in roles:
        return np.cumsum(_flags(table, roles, "episode_start", closing))
    if not (names := roles.get("episode")):
        return None
    ids, _ = table.ranks(names[0], sort=by_id)
    for name in names[1:]:
        ranks, distinct = table.ranks(name, sort=by_id)
        ids, _ = cells.ranks(cells.from_numbers(ids * len(distinct) + ranks), sort=by_id)
    return ids


def _positions(table: Table, name: str, closing: np.ndarray) -> np.ndarray:
    if (dates := clock.dates(table.columns[name])) is not None:
        return np.unique(dates, return_inverse=True)[1] + 0.5  # Unlike whole numbers, dates do not count steps.
    values = table.scalars(name)
    features.check_finite(table, [name], np.where(closing, 0, values) if closing.any() else values, {})
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    return np.where(np.isnan(values), np.inf, values.astype(np.float64))  # A closing row comes last.
