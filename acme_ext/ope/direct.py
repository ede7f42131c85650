"""Estimators that follow from a fitted Q function and its implied density ratio ω."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acme_ext.ope.intervals import Measurement
from acme_ext.ope.question import Question, sums_so_far
from acme_ext.ope.solution import Solution

_TRACE_MOMENT = 0.8  # The second moment of a trace falls by this factor each step, so that its variance stays bounded.


def fitted_value(question: Question, mean: Solution, affinity: np.ndarray) -> Measurement:
    """Returns the members' mean value of the start states.

    An episode moves it through its start state, and through ω·residual on its rows. The features' error has a part
    that differs between members and a part that they share. For the first, the true Q counts as one more member, so the
    mean of M misses it by s²(1 + 1/M). The second is `shared_error`.

    Args:
      question: What is asked.
      mean: The `Solution.mean` of members, whose features were trained apart.
      affinity: The target's preference for each row's action, for `shared_error`.
    """
    influence = question.by_start(mean.start_values) + question.by_row(mean.density_ratios * mean.residuals)
    bias = shared_error(question, mean, affinity)
    # A few episodes give a few first rows so much weight that their noise would swamp the rest.
    shared = max(0.0, bias.value**2 - bias.sampling_variance * question.has_few_episodes)
    return mean_of_members(mean.member_values, influence, shared)


def mean_of_members(values: Sequence[float], influence: np.ndarray, shared_variance: float) -> Measurement:
    """Returns the mean of the members' values, with their spread and their shared error as the error of fitting."""
    apart = float(np.var(values, ddof=1)) * (1 + 1 / len(values)) if len(values) > 1 else 0.0
    freedom = (len(values) - 1) * ((apart + shared_variance) / apart) ** 2 if apart else np.inf
    return Measurement(float(np.mean(values)), influence, apart + shared_variance, freedom)


def shared_error(question: Question, solution: Solution, affinity: np.ndarray) -> Measurement:
    """Returns the sum of the residuals under weights that the solve has not balanced. It is 0 if Q is right.

    The truth is the estimate plus the residuals' sum under the true density ratio. ω cannot show that sum, since it is
    made of the same features as Q. Carried a few steps along the episodes by importance ratios, it is still a density
    ratio, and now also tells apart the states that the features confuse.
    """
    terms = question.by_row(carried_ratios(question, solution, affinity, question.start_mass()) * solution.residuals)
    balanced = question.by_row(solution.density_ratios * solution.residuals)
    return Measurement(float(terms.sum()), terms - balanced)


def carried_ratios(question: Question, solution: Solution, affinity: np.ndarray, start_mass: np.ndarray) -> np.ndarray:
    """Returns the weights of `shared_error`."""
    data, decay = question.data, np.sqrt(_TRACE_MOMENT / max(1.0, np.mean(affinity**2)))
    inflow = (1 - decay) * solution.density_ratios + decay * affinity * start_mass
    growth = 2 if data.num_actions else 1  # A continuous action's ratio is blurred, and its errors would compound.
    carry = question.discount * np.roll(data.discounts, 1).astype(float)
    return sums_so_far(inflow, np.minimum(decay * carry * affinity, growth) * (data.steps > 0))


def marginalised_weighting(question: Question, solution: Solution, fitted: Measurement) -> Measurement:
    """Returns the rewards' sum under ω, once that is made a true ratio: not negative, and with the right total.

    Under ω as it is, the sum is just the fitted value. This one cannot extrapolate, so the gap shows how much that did.
    """
    ratios = np.maximum(solution.density_ratios, 0)
    total = np.mean(ratios * (1 - question.discount * question.data.discounts))
    value = float(np.mean(ratios * question.data.rewards) / total) if total > 0 else question.offset
    return Measurement(value, fitted.influence, fitted.fit_variance + (value - fitted.value) ** 2, fitted.fit_freedom)
