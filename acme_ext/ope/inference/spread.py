"""Finds how one episode's return varies under a policy."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.ope.assessment import Assessment
from acme_ext.ope.cache import per_log
from acme_ext.ope.inference.distribution import Distribution, Sample
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.folds import SURE_OF_SEVERAL
from acme_ext.ope.nuisances.ratios import trajectory
from acme_ext.ope.nuisances.stitching import Stitcher
from acme_ext.ope.task import EvaluationTask

_DRAWS = 40  # Of the bootstrap. A standard error is then known to 11%, and Student's quantile allows for that.
_MOST_CUT_SHORT = 0.1


def of_returns(task: EvaluationTask, found: Assessment) -> Distribution:
    """Reweights whole episodes where the answer does, or where history matters. Otherwise it stitches new ones."""
    view = found.view or task
    rng = np.random.default_rng([task.options.seed, _DRAWS])
    weights = trajectory.weights(view)
    needs_episodes = view.memory is not None or task.policy.is_logged
    follows_episodes = found.estimator is not None and found.estimator.reweights_episodes(task)
    can_reweight = trajectory.is_exact(view) and weights.reach_the_end and _are_enough(weights.of_episodes)
    limits = task.value_range
    unknown = found.coverage.unsupported_share
    if can_reweight and (needs_episodes or follows_episodes):
        return Distribution(_reweighted(view, weights.of_episodes, rng), limits, unknown)
    return _calibrated(Distribution(_stitched(view, rng), limits, unknown), task, found.answer)


def _are_enough(weights: np.ndarray) -> bool:
    return bool(weights.sum() ** 2 > trajectory.FEWEST_EFFECTIVE * (weights @ weights))


def _reweighted(task: EvaluationTask, weights: np.ndarray, rng: np.random.Generator) -> list[Sample]:
    """Draws by the Bayesian bootstrap."""
    counted = np.flatnonzero(weights)
    returns = task.log.returns(task.discount, task.horizon)[counted]
    units = task.units.of_episodes[counted]
    return [Sample.of(returns, weights[counted] * _unit_weights(task, rng)[units]) for _ in range(_DRAWS)]


def _stitched(task: EvaluationTask, rng: np.random.Generator) -> list[Sample]:
    stitcher = Stitcher(task, rng)
    return [Sample.of(stitcher.returns(_unit_weights(task, rng))) for _ in range(_DRAWS)]


def _unit_weights(task: EvaluationTask, rng: np.random.Generator) -> np.ndarray:
    return rng.exponential(size=len(task.units))


def _calibrated(stitched: Distribution, task: EvaluationTask, value: Measurement) -> Distribution:
    """Stitching blurs the state, so two things check it: the policy's value, and the spread of the logger's returns."""
    mean = stitched.mixture.mean
    noise = float(np.var([each.mean for each in stitched.samples], ddof=1))
    shift, shift_error = _correction(value.value - mean, max(noise, value.sampling_variance) + value.fit_variance)
    shift_error = float(np.sqrt(shift_error**2 + value.fit_variance))
    stretch, scale_error = _correction(*_missed_spread(task.for_logger(), task.horizon))
    samples = [
        each._replace(returns=each.returns + shift + np.expm1(stretch) * (each.returns - mean))
        for each in stitched.samples
    ]
    return dataclasses.replace(stitched, samples=samples, shift_error=shift_error, scale_error=scale_error)


def _correction(gap: float, variance: float) -> tuple[float, float]:
    """Returns as much of a gap as is surely no noise, and the bias that may be left."""
    if gap**2 <= SURE_OF_SEVERAL**2 * variance:
        return 0.0, float(np.sqrt(max(0.0, gap**2 - variance)))
    return gap * (1 - SURE_OF_SEVERAL**2 * variance / gap**2), abs(gap) / 2


@per_log
def _missed_spread(logged: EvaluationTask, horizon: int | None) -> tuple[float, float]:
    """Returns the logarithm of the logged returns' spread over that of stitched ones, and its variance.

    Both count only as many steps as nearly all of the cut episodes show.
    """
    log = logged.log
    rng = np.random.default_rng([logged.options.seed, _DRAWS, 1])
    lengths = log.episode_lengths
    steps = int(np.quantile(lengths[log.truncated], _MOST_CUT_SHORT)) if log.truncated.any() else int(lengths.max())
    task = logged.asking(("horizon", steps := min(steps, horizon or steps)), horizon=steps)
    is_whole = ~log.truncated | (lengths >= steps)
    real = _reweighted(task, task.units.start_weights * is_whole, rng)
    made = _stitched(task, rng)
    logarithms = np.log([[each.spread + task.tolerance for each in samples] for samples in (real, made)])
    return float(logarithms[0].mean() - logarithms[1].mean()), float(logarithms.var(1, ddof=1).max())
