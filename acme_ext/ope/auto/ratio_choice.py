"""Which ω serves the score: the precise one, unless the safe one costs little or contradicts it (Lepski's rule)."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.inference.score import score, score_on_stream, unseen_event
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.nuisances.ratios import trajectory
from acme_ext.ope.task import EvaluationTask

_CONTRADICTION = 3.0  # Standard errors, which luck gives to 0.3% of answers.
_ALONG_EPISODES = "ω is the product of the importance ratios along each episode"


class Choice(NamedTuple):
    """The score's mean, whether its ω reweights whole episodes, and a sentence that says why."""

    measurement: Measurement
    follows_episodes: bool
    reason: str


def choose(task: EvaluationTask, q: FittedQ, squared_bias: float) -> Choice:
    """Takes Q, with its own ω of the state and the action, and the bias that their score may have."""
    precise = Measurement(q.on_log.value + q.correction, score(task, q.on_log).influence, *q.fit_variance)
    weights = trajectory.weights(task)
    if task.policy.remembers:
        return Choice(_along_episodes(task, q, precise), True, f"{_ALONG_EPISODES}, which follows the policy's memory.")
    if task.stream is None and trajectory.is_preferred(task, lambda: q.on_log.density_ratios):
        reason = f"{_ALONG_EPISODES}, which leaves {weights.effective_episodes:,.0f} effective episodes."
        return Choice(_along_episodes(task, q, precise), True, reason)
    precise = precise.with_bias(squared_bias)
    if task.policy.is_logged and task.stream is None and trajectory.is_exact(task) and weights.are_enough:
        own_returns = _along_episodes(task, q, precise)
        if own_returns.sampling_variance + own_returns.fit_variance < precise.fit_variance:
            return Choice(own_returns, True, "The logger's own returns are surer than Q, which only closes them.")
    found = precise.with_bias(unseen_event(task, q.on_log.density_ratios, q.on_log.residuals))
    if task.stream is not None and q.extends:
        whole = score_on_stream(task, q)
        found = dataclasses.replace(precise, value=whole.value, influence=whole.influence)
    reason = "ω is a function of the state and the action"
    if not (trajectory.is_exact(task) and weights.are_enough):
        return Choice(found, False, f"{reason}.")
    gap = _along_episodes(task, q, precise) - precise
    if (z_score := _z_score(task, q, gap)) <= _CONTRADICTION:
        return Choice(found, False, f"{reason}, and reweighting whole episodes agrees (z = {z_score:.1f}).")
    share = 1 - (_CONTRADICTION / z_score) ** 2  # Of the gap's square, that noise cannot explain.
    moved = dataclasses.replace(
        found, value=found.value + share * gap.value, influence=found.influence + share * gap.influence
    )
    reason += f", but reweighting whole episodes contradicts it (z = {z_score:.1f}), and so has {share:.0%} of the say."
    return Choice(moved.with_bias(share * ((1 - share) * gap.value) ** 2), False, reason)


def _along_episodes(task: EvaluationTask, q: FittedQ, precise: Measurement) -> Measurement:
    weights = trajectory.weights(task)
    found = weights.doubly_robust(q.consistent)
    if not weights.reach_the_end:
        found = weights.with_fit(found, q.on_log, precise)
    return found.with_bias(unseen_event(task, weights.density_ratios, q.on_log.residuals))


def _z_score(task: EvaluationTask, q: FittedQ, gap: Measurement) -> float:
    """The few heavy rows may all have had the same luck, so the gap is no surer than the usual residuals allow."""
    extra = trajectory.weights(task).density_ratios - q.on_log.density_ratios
    usual = np.mean(extra**2) * np.mean(q.on_log.residuals[task.counted] ** 2) / len(extra)
    return abs(gap.value) / (np.sqrt(max(gap.sampling_variance, usual)) + task.rounding)
