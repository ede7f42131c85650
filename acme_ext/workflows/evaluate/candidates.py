"""Brings the policies and the log together: the columns they need, the episodes they know, and their units."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from dm_env import specs

from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.notes import count, listing
from acme_ext.errors import InputError, InputWarning
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.nuisances.folds import SURE_OF_SEVERAL
from acme_ext.ope.task import EvaluationTask
from acme_ext.policies import Policy
from acme_ext.policies.io import memory

_MOST_OUTSIDE = 0.25
_WELL_BEYOND_ONE = 1.25
_HALF_NORMAL_VARIATION = math.sqrt(math.pi / 2 - 1)  # Its standard deviation over its mean.
_HALF_NORMAL_VARIATION_ERROR = 0.55  # The standard error of that, times the root of the count, by the delta method.


def with_columns(
    data: Any, reading: Mapping[str, Any], policies: Iterable[Policy], more: Iterable[str] = ()
) -> dict[str, Any]:
    """Returns the options for reading the log, so that the columns which the policies need are kept, and `more`."""
    names = [*(name for policy in policies for name in policy.log_columns), *more]
    given = reading.get("columns") or {}
    if not names or isinstance(data, Dataset | DatasetStream) or not isinstance(given, Mapping):
        return dict(reading)
    extra = extra.split(",") if isinstance(extra := given.get("extra", []), str) else extra
    return {**reading, "columns": {**given, "extra": list(dict.fromkeys([*extra, *names]))}}


def for_log(policy: Policy, data: Any, log: Dataset | DatasetStream) -> Policy:
    """Returns the policy for a log that was read from `data`, whose ordered categories a rule may compare."""
    policy = policy.for_log(log.schema)
    types = data.dtypes.items() if hasattr(getattr(data, "dtypes", None), "items") else ()
    policy.column_types = {name: kind for name, kind in types if kind == "category"}
    return policy


def caveats(task: EvaluationTask) -> list[Caveat]:
    """Returns what speaks against the way that a policy met the log. An export in the wrong units is refused."""
    policy = task.policy
    spec = task.action_spec
    choices = task.target.choices
    found = []
    if policy.goes_by_position:
        message = (
            "It holds no column names, so it was given the log's columns by position. Check that they are in the "
            "order that it was trained on, or train it again."
        )
        found.append(Caveat("matched_by_position", message))
    if not isinstance(spec, specs.DiscreteArray) and (seen := _other_units(choices, task.log.actions, spec)):
        message = f"{seen} If its actions are in other units than the log's, scale and clip them inside the policy."
        if policy.is_exported and not policy.is_vouched_for:
            raise InputError(f"Policy {policy.name!r}: {message} If they are right, pass --policy_output=actions.")
        found.append(Caveat("action_range", message))
    return found


def _other_units(choices: np.ndarray, logged: np.ndarray, spec: specs.BoundedArray) -> str | None:
    """Finds actions that lie far outside the log's, or that fill -1 to 1 as a tanh does where the log's are wider."""
    actions = choices.reshape(-1, choices.shape[-1])
    low, high = (np.broadcast_to(bound, spec.shape) for bound in (spec.minimum, spec.maximum))
    least = actions.min(0)
    most = actions.max(0)
    margin = 0.05 * (high - low)
    outside = ((actions < low - margin) | (actions > high + margin)).mean(0) > _MOST_OUTSIDE
    reach = np.maximum(-least, most)
    squashed = (least < most) & (reach > 0.95) & (reach.max() <= 1) & (np.maximum(-low, high) > _WELL_BEYOND_ONE)
    squashed[squashed] = [not _is_only_noise_beyond_one(column) for column in logged.T[squashed]]
    if not (wrong := np.flatnonzero(outside | squashed)).size:
        return None
    i = wrong[0]
    return (
        f"Its action {i} runs from {least[i]:.3g} to {most[i]:.3g}, and the log's from {low[i]:.3g} to {high[i]:.3g}."
    )


def _is_only_noise_beyond_one(actions: np.ndarray) -> bool:
    """Whether a controller that keeps within -1 to 1 could have logged these actions `[N]`, with unclipped noise.

    Such noise leaves most actions near that range, and piles none up at a limit. What it puts beyond the range also
    thins out from the edge on: the tails of bell curves that are centred within vary, for their mean, at least as much
    as half a bell curve does. Actions that fill a wider range vary less.
    """
    sizes = abs(actions.astype(float))
    if np.median(sizes) > _WELL_BEYOND_ONE:
        return False
    if (excess := sizes[sizes > 1] - 1).size < 2:
        return True
    counts = np.unique(excess, return_counts=True)[1]
    is_clipped = counts[-1] > counts[:-1].max(initial=1)
    excess -= excess.min() / 2  # Where actions are rounded, this is the edge at which they round to 1.
    luck = SURE_OF_SEVERAL * _HALF_NORMAL_VARIATION_ERROR / math.sqrt(excess.size)
    thins_out = excess.std() / excess.mean() >= _HALF_NORMAL_VARIATION - luck
    return bool(thins_out and not is_clipped)


def unseen(log: Dataset | DatasetStream, policies: Iterable[Policy]) -> tuple[Dataset | DatasetStream, int]:
    """Returns what is left of the log, and how many episodes are not."""
    if not (trained := [policy for policy in policies if policy.training_episodes is not None]):
        return log, 0
    parts = (lambda: [log]) if isinstance(log, Dataset) else log.parts
    masks = []
    names = dict[str, None]()
    left_out = 0
    for part in parts():
        seen = {policy.name: policy.has_seen(part) for policy in trained}
        names |= {name: None for name, mask in seen.items() if mask.any()}
        masks.append(np.any(list(seen.values()), axis=0))
        left_out += int(masks[-1][: part.num_episodes].sum())
    if not left_out:
        return log, 0
    why = "A policy has learned the luck of its training episodes, so their verdict flatters it."
    if left_out == log.num_episodes:
        raise InputError(
            f"{listing(names)} was trained on every episode of this log. {why} Evaluate it on another log, or train "
            "it with --held_out. To do so all the same, pass --allow_training_episodes."
        )
    message = f"Left out {left_out:,} of {count(log.num_episodes, 'episode')}, on which {listing(names)} was trained."
    warnings.warn(f"{message} {why}", InputWarning, stacklevel=3)

    def rest() -> Iterator[Dataset]:
        return (kept for pair in zip(parts(), masks, strict=True) if (kept := memory.without(*pair)) is not None)

    return next(rest()) if isinstance(log, Dataset) else DatasetStream(rest), left_out
