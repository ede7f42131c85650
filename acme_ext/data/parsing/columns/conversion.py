"""A table's columns as checked arrays, one for each role."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow.compute as pc

from acme_ext.data.frozen import Nest, map_nest
from acme_ext.data.parsing.columns import (
    actions,
    blanks,
    calendar,
    categories,
    clock,
    features,
    identities,
    legal,
    sampling,
)
from acme_ext.data.parsing.columns.coding import Coding
from acme_ext.data.parsing.episodes import boundaries
from acme_ext.data.parsing.roles import infos
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.parsing.roles.names import END_FLAGS, Roles
from acme_ext.data.schema import Schema
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Table, as_numbers
from acme_ext.errors import InputError

_FILL_IN = "Fill in a finite number, or remove that episode."
_BLANK_ACTION = (
    "Fill it in, or remove that episode. A last row that only holds the final state needs a blank reward too, "
    "with each reward on the row of the action that earned it."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Steps:
    """N logged steps in the log's order, not yet divided into episodes. Nothing else refers to these arrays.

    Attributes:
      observations: As in a `Dataset`, like the other arrays that it has too.
      locate: Says where the user finds a row.
      categories: The `category_columns` of the observations.
      next_unknown: Whether each row's next observation is only a placeholder.
      legal_actions: Whether each action is allowed `[N, A]`.
      file_ends: Whether another file begins after each row.
      episode: Integers `[N]` that are equal within an episode and put episodes in order.
      step: Numbers or dates `[N]` that put an episode's rows in order, and start again with the next.
      time: Numbers or dates `[N]` that put rows in order.
      terminated: Whether each step came to a true end.
      truncated: Whether each step was the last before a cut.
      done: Whether each step was the last, for either reason.
      closing: Whether each row is no step, and only holds a final state. `None` if there is no such row.
      closed: Once those rows are taken out, whether one followed each step.
      final_observations: The states that they held.
    """

    observations: Nest
    actions: np.ndarray
    rewards: np.ndarray
    locate: Callable[[int], str]
    categories: Sequence[np.ndarray] = ()
    next_observations: Nest = None
    next_unknown: np.ndarray | None = None
    legal_actions: np.ndarray | None = None
    ids: np.ndarray | None = None
    extras: Nest = None
    action_probs: np.ndarray | None = None
    durations: np.ndarray | None = None
    step_discounts: np.ndarray | None = None
    sample_weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    times: np.ndarray | None = None
    file_ends: np.ndarray | None = None
    episode: np.ndarray | None = None
    step: np.ndarray | None = None
    time: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    done: np.ndarray | None = None
    closing: np.ndarray | None = None
    closed: np.ndarray | None = None
    final_observations: Nest = None

    @property
    def is_numbered(self) -> bool:
        """Whether the rows have episode ids or steps."""
        return self.episode is not None or self.step is not None

    @property
    def clock(self) -> np.ndarray | None:
        """What orders the rows of an episode."""
        return self.time if self.step is None else self.step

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
        locate = self.locate
        return dataclasses.replace(self, **arrays, locate=lambda row: locate(rows[row]))


def read_steps(table: Table, columns: ColumnRoles, coding: Coding, by_id: bool = True) -> Steps:
    """Converts the columns that fill roles, and refuses the first cell that makes no sense."""
    roles = columns.roles
    coded = coding.categories
    closing = blanks.closing_rows(table, columns)
    arrays = {role: _flags(table, roles, role, closing) for role in (*END_FLAGS, "next_unknown") if role in roles}
    observations = features.gather(table, roles.get("observation", ()), coded)
    following = None
    features.check_finite(table, roles.get("observation", ()), observations, _FILL_IN, coded)
    if names := roles.get("next_observation"):
        unknown = blanks.all_blank(table, names)
        ended = closing | arrays.get("terminated", False)
        observations, following = _pair(observations, features.gather(table, names, coded), unknown, ended)
        features.check_finite(table, names, following, _FILL_IN, coded)
        if unknown.any():
            unknown[:-1] &= ~blanks.all_blank(table, roles["observation"])[1:]  # Then it is a state like any other.
            arrays["next_unknown"] = unknown | arrays.get("next_unknown", False)
    taken = actions.read(table, roles["action"], coding.action_labels)
    taken[closing] = 0
    rewards = _amounts(table, roles["reward"][0], closing, 0)
    features.check_finite(table, roles["action"], taken, _BLANK_ACTION)
    taken = taken.astype(np.float32) if coding.num_actions is None else taken[:, 0].astype(np.int32)
    for role in ("action_prob", "action_log_prob", "treatment_prob"):
        if role in roles and coding.treated is not None:
            arrays["action_probs"] = _treatment_probs(table, roles[role][0], taken == coding.treated, closing)
        elif role in roles:
            arrays["action_probs"] = _probs(table, roles, role, taken, coding.num_actions, closing)
    for role in ("duration", "step_discount"):
        if role in roles:
            arrays[f"{role}s"] = values = _amounts(table, roles[role][0], closing | arrays.get("terminated", False), 1)
            if (wrong := np.flatnonzero((values < 0) | (values > (np.inf if role == "duration" else 1)))).size:
                remedy = f"Correct it, or pass --columns={role}= to do without."
                raise table.refuse(
                    wrong[0], roles[role][0], f"holds the impossible {role} {values[wrong[0]]:g}", remedy
                )
    if names := roles.get("legal_actions"):
        arrays["legal_actions"] = legal.read(table, names, coding.schema.actions or (), coding.schema.lists_legal_names)
        legal.check(table, names, arrays["legal_actions"], taken, closing)
    if "episode" in roles:
        arrays["episode"], arrays["ids"] = identities.read(table, roles["episode"], by_id)
    elif "episode_start" in roles:
        arrays["episode"] = np.cumsum(_flags(table, roles, "episode_start", closing))
    arrays |= {role: _times(table, roles, role, coding, closing) for role in columns.clocks}
    if "sample_weight" in roles:
        arrays["sample_weights"] = sampling.weights(table, roles["sample_weight"][0], closing)
    if "cluster" in roles:
        arrays["clusters"] = sampling.clusters(table, roles["cluster"], closing)
    if "time" in arrays:
        times = calendar.as_times(table, roles["time"], arrays["time"])
    else:
        times = coding.calendar.read(table) if coding.calendar else None
    return Steps(
        times=times,
        observations=observations,
        actions=taken,
        rewards=rewards,
        locate=table.locate,
        categories=Schema(coding.schema.features).category_columns(observations),
        next_observations=following,
        file_ends=np.isin(np.arange(table.num_rows), table.file_ends) if table.file_ends else None,
        extras={name: _kept(table, name, labels, coding) for name, labels in coding.schema.extras} or None,
        closing=closing if closing.any() else None,
        **arrays,
    )


def finished_rows(table: Table, columns: ColumnRoles, coding: Coding) -> int:
    """Returns how many leading rows surely form whole episodes if more may follow, each episode's rows together."""
    if columns.is_decisions or not table.num_rows:
        return table.num_rows
    roles = columns.roles
    closing = blanks.closing_rows(table, columns)
    if not (rows := np.flatnonzero(~closing)).size:
        return 0
    flagged = np.zeros(table.num_rows, bool)
    step = None
    if (ids := _episodes(table, roles, closing)) is None:
        for role in roles.keys() & END_FLAGS:
            flagged |= _flags(table, roles, role, closing)
        flagged[:-1] |= flagged[1:] & closing[1:]
        step = _times(table, roles, "step", coding, closing)[rows] if "step" in roles else None
    stops = boundaries.stops(None if ids is None else ids[rows], step, flagged[rows], columns.unmarked_limit)
    return int(rows[np.flatnonzero(stops)[-1] + 1]) if stops.any() else 0


def _pair(observations: Nest, following: Nest, unknown: np.ndarray, ended: np.ndarray) -> tuple[Nest, Nest]:
    """Gives both observations one type. No estimate reads the state after a true end, so that may be blank."""
    if unknown.all():  # Such columns have no shape of their own.
        following = map_nest(lambda leaf: np.full(leaf.shape, np.nan, np.float32), observations)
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


def _amounts(table: Table, name: str, optional: np.ndarray, default: float) -> np.ndarray:
    """Returns a column of finite numbers, which in the optional rows may be blank."""
    values = table.scalars(name).astype(np.float64)
    values[optional & np.isnan(values)] = default
    features.check_finite(table, [name], values, _FILL_IN)
    return values


def _probs(
    table: Table, roles: Roles, role: str, taken: np.ndarray, count: int | None, closing: np.ndarray
) -> np.ndarray:
    name = roles[role][0]
    is_log = role == "action_log_prob"
    remedy = f"It is the {'logarithm of the ' * is_log}chance of the action that was taken. "
    remedy += f"To do without it, pass --columns={role}=."
    values = table.numbers(name)
    if isinstance(values, np.ndarray) and values.shape[1:] == (count,):  # One for every action.
        logged = values[np.arange(table.num_rows), taken].astype(np.float64)
    elif isinstance(values, np.ndarray) and is_log and not count and values.shape == taken.shape:  # One a dimension.
        logged = values.sum(1, np.float64)
    elif isinstance(values, np.ndarray) and count and values[0].size > count:
        remedy = f"If there are as many actions, pass --num_actions={values[0].size}. If not, --columns={role}=."
        raise table.refuse(0, name, f"holds {values[0].size} values, for {count} actions,", remedy)
    else:
        logged = table.scalars(name).astype(np.float64)
    logged[closing] = not is_log
    features.check_finite(table, [name], logged, remedy)
    probs = cells.numbers(pc.exp(cells.from_numbers(logged.clip(-700, 700)))).copy() if is_log else logged
    if (wrong := np.flatnonzero((probs <= 0) | (probs > (1 + 1e-6 if count else np.inf)))).size:
        if not is_log and probs.max() <= 0:
            remedy += f" If it is a logarithm, pass --columns=action_log_prob={name}."
        kind = "logarithm of a probability" if is_log else "probability"
        raise table.refuse(wrong[0], name, f"holds the impossible {kind} {logged[wrong[0]]:g}", remedy)
    return probs


def _treatment_probs(table: Table, name: str, is_treated: np.ndarray, closing: np.ndarray) -> np.ndarray:
    """Takes the chance of treatment to that of each row's own action."""
    remedy = "It is the chance of treatment: above 0 in a treated row, and below 1 in any other. Correct it."
    chances = table.scalars(name).astype(np.float64)
    chances[closing] = is_treated[closing]
    features.check_finite(table, [name], chances, remedy)
    probs = np.where(is_treated, chances, 1 - chances)
    if (wrong := np.flatnonzero((probs <= 0) | (probs > 1))).size:
        raise table.refuse(wrong[0], name, f"holds the impossible probability {chances[wrong[0]]:g}", remedy)
    return probs


def _episodes(table: Table, roles: Roles, closing: np.ndarray) -> np.ndarray | None:
    if "episode_start" in roles:
        return np.cumsum(_flags(table, roles, "episode_start", closing))
    return identities.read(table, roles["episode"], by_id=False)[0] if "episode" in roles else None


def extra(table: Table, name: str, labels: Sequence[str] | None) -> Nest:
    """Returns a further column as floats. With labels, those are their positions."""
    return table.map(name, lambda _, x: categories.number(x, labels) if labels else as_numbers(x).astype(np.float64))


def _kept(table: Table, name: str, labels: Sequence[str] | None, coding: Coding) -> Nest:
    if name not in coding.extra_dates:
        return extra(table, name, labels)
    return calendar.as_times(table, [name], clock.read(table, [name], coding.extra_dates[name]))


def _times(table: Table, roles: Roles, role: str, coding: Coding, closing: np.ndarray) -> np.ndarray:
    values = clock.read(table, roles[role], coding.dates)
    name = ", ".join(roles[role])
    if (wrong := np.flatnonzero(~np.isfinite(values) & ~closing)).size:
        remedy = f"Fill it in, or go by the order of the rows with --columns={role}=."
        raise table.refuse(wrong[0], name, "is infinite" if np.isinf(values[wrong[0]]) else "is blank or NaN", remedy)
    return np.where(np.isnan(values), np.inf, values) if values.dtype.kind == "f" else values  # Closing rows come last.
