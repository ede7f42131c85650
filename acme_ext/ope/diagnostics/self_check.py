"""Tests an estimator on the one policy whose returns are known: the logger."""

from __future__ import annotations

import numpy as np

from acme_ext.data.episodes import present_values
from acme_ext.ope.diagnostics import answerable
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.nuisances.ratios.trajectory import ImportanceWeights
from acme_ext.ope.task import EvaluationTask


def measure(task: EvaluationTask, answer: Measurement, q: QOnLog | None) -> tuple[float, Measurement]:
    """Returns the logger's observed return, and by how much that exceeds the estimator's answer over the same steps.

    The answer also counts steps that the log lacks, after a cut or within an episode, and Q stands in for those.
    Without a Q, such a log is no test.

    Args:
      task: Holds the log.
      answer: The estimator's value of the logger, with any correction that it makes to Q.
      q: The Q function on which that rests, if any.
    """
    log = task.log
    episodes = ImportanceWeights(task, np.ones(log.num_transitions))
    observed = episodes.per_decision()
    has_gaps = answerable.has_gaps(log)
    if q is None:
        is_whole = episodes.reach_the_end and not has_gaps
        return observed.value, _gap(observed, answer if is_whole else observed)

    weights = present_values(log.steps, task.discount, None, log.step_discounts) * task.counted
    if has_gaps:  # Each missing step is taken to have gone as Q expects.
        returns = task.mean(q.start_values + np.bincount(log.episode_indices, weights * q.residuals))
    else:
        returns = episodes.per_decision(q.final_values)
    # Where Q stands in, it may be off by as much as the estimator has corrected it.
    fitted_share = 1.0 if has_gaps else episodes.closed_share
    gap = _gap(returns, answer).with_bias((fitted_share * (answer.value - q.value)) ** 2)
    if task.units.are_stretches:  # A few episodes do not show their own spread, but the residuals of all rows do.
        gap = gap.with_bias(float(np.mean(q.residuals**2) * np.sum(weights**2)) / log.num_episodes**2)
    return observed.value, gap


def _gap(returns: Measurement, answer: Measurement) -> Measurement:
    """Pairs the two by episode, but admits no less error than the answer's own interval does."""
    gap = returns - answer
    return gap.with_bias(max(0.0, answer.sampling_variance - gap.sampling_variance))


def check(task: EvaluationTask, observed: float, gap: Measurement) -> Caveat | None:
    """Finds an estimator that gets the logging policy's own returns wrong, by more than its errors allow."""
    low, high = gap.interval()
    margin = gap.value - low if gap.value > 0 else high - gap.value
    if abs(gap.value) <= 1.5 * margin + 2 * task.tolerance:
        return None
    return Caveat(
        "self_check_failed",
        f"Over the logged steps the logger earned {observed:.4g}, but it is estimated at {observed - gap.value:.4g}. "
        "Either the fit is poor, or the observation lacks something that the future depends on. Add that to the "
        "observation, or try another estimator.",
    )
