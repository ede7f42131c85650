"""Checks that the observation holds all that matters of the past, as every fitted Q takes for granted."""

from __future__ import annotations

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.nuisances import regression
from acme_ext.ope.nuisances.features.columns import Columns
from acme_ext.ope.nuisances.history import state
from acme_ext.ope.nuisances.history.selection import reward_residuals
from acme_ext.ope.nuisances.q.cross_fitted import CrossFitted
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.task import EvaluationTask

_FEWEST_ROWS = 50
_MOST_ACTIONS = 16  # That are looked at, of the previous row's or of a policy's.


def check_log(task: EvaluationTask, logged: QOnLog | None) -> Caveat | None:
    """Finds that the past predicts the reward, or the residual of the logger's Q."""
    if (task.log.steps > 0).sum() < _FEWEST_ROWS:
        return None
    rewards = task.log.rewards
    residuals = np.zeros(len(rewards)) if logged is None else logged.residuals * task.counted
    sizes = np.maximum([rewards.var(), task.scale**2], 30 * task.rounding**2)
    shares = _explained_by_the_past(task, np.column_stack([reward_residuals(task), residuals]), sizes)
    if not shares.any():
        return None
    return Caveat(
        "not_markov",
        f"The step number and the previous row explain {shares[shares > 0][0]:.0%} of what the state and the "
        f"action leave unexplained of the {'reward' if shares[0] else 'future'}. Add what is missing to the "
        "observation, such as the time left or the last reward.",
    )


def check_any_state(task: EvaluationTask, logged: QOnLog | None) -> Caveat | None:
    """Finds the same, unless the summaries of history cure it."""
    if (caveat := check_log(task, logged)) is None:
        return None
    task = state.with_cut_steps_mended(task)
    if (larger := state.with_history(task)) is task:
        return caveat
    return check_log(larger, CrossFitted.of(state.parts(task)).on_log)


def check_policy(task: EvaluationTask) -> Caveat | None:
    """Finds that the past predicts a policy which is known only as a column of the log."""
    if not task.target.in_log_only or task.policy.remembers:
        return None
    choices = task.target.choices.reshape(task.log.num_transitions, -1)
    if not np.ptp(choices, axis=0).any():
        return None
    choices = choices[:, np.argsort(-choices.var(0))[:_MOST_ACTIONS]]
    if not _explained_by_the_past(task, choices, choices.var(0) + 1e-9, remembered=choices).any():
        return None
    return Caveat(
        "not_markov",
        "The policy's actions depend on more than the observation: the step number and the previous row predict them. "
        "Add what the policy acts on to the observation, or use --estimator=wis.",
    )


def _explained_by_the_past(
    task: EvaluationTask, targets: np.ndarray, sizes: np.ndarray, remembered: np.ndarray | None = None
) -> np.ndarray:
    """Returns the share `[O]` of each target's error that the past removes in held-out episodes, or 0.

    In a smooth system the past helps any imperfect fit a little, so the gain must be large as well as sure.

    Args:
      task: Holds the log.
      targets: What to predict `[N, O]`.
      sizes: The variances against which a gain is large `[O]`.
      remembered: Anything else of the previous row that may be used `[N, _]`.
    """
    log = task.log
    (rows, inputs) = regression.sample(task)
    if task.memory is not None:
        remembered_rows = task.memory.now[rows]
        inputs = np.hstack([inputs, Columns(remembered_rows)(remembered_rows).clip(-8, 8)])
    is_tested = task.folds()[rows] == 0
    has_past = log.steps[rows] > 0
    targets = targets[rows]
    if has_past.sum() < _FEWEST_ROWS or is_tested.all() or not is_tested.any():
        return np.zeros(len(sizes))
    before = rows - has_past
    actions = log.actions[before]
    if log.num_actions:
        actions = actions[:, None] == np.argsort(-np.bincount(actions))[:_MOST_ACTIONS]
    own = np.column_stack([actions, log.rewards[before], *([] if remembered is None else [remembered[before]])])
    past = [chunks.take(log.observations, before), own * has_past[:, None], np.log1p(log.steps[rows]), has_past]
    with_past = np.hstack([inputs, chunks.apply(Columns(past), past).clip(-8, 8)])
    blind, seeing = ((targets[is_tested] - regression.predict(x, targets, is_tested)) ** 2 for x in (inputs, with_past))
    gains = (blind - seeing).mean(0)
    is_sure = [task.units.z_score(x, rows[is_tested]) > 4 for x in (blind - seeing).T]
    is_large = gains > np.maximum(0.15 * blind.mean(0), 0.03 * sizes)
    return np.where(is_large & is_sure, gains / np.maximum(blind.mean(0), 1e-300), 0)
