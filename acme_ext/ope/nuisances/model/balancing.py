"""A density ratio under which the model's own features have the same mean in the log as in the rollouts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.nuisances.logger.propensities import kernel_weights, mix
from acme_ext.ope.nuisances.model.dynamics import Dynamics
from acme_ext.ope.nuisances.model.rollouts import Rollouts
from acme_ext.ope.task import EvaluationTask

_VISITS_TO_MATCH = 30_000
_STAGES = 4  # With a horizon, ω and δ are found for this many stretches of the steps.
_FOCUS = 0.9
_RIDGE = 30


class Visits(NamedTuple):
    """The middle step of each stretch, its ω `[S, N]`, and the share of the rollouts' weight that flowed out."""

    steps: list[int]
    ratios: np.ndarray
    outflow: float


def balanced(task: EvaluationTask, dynamics: Dynamics, episodes: Rollouts) -> Visits:
    """Weights the logged rows so that they look like the visits of these episodes."""
    outcomes = dynamics.outcomes
    count = task.log.num_transitions
    each_weighs = episodes.weights.sum() / _VISITS_TO_MATCH
    rows = np.searchsorted(np.cumsum(episodes.weights), (np.arange(_VISITS_TO_MATCH) + 0.5) * each_weighs)
    stages = np.array_split(rows, min(_STAGES, task.horizon or 1))
    inputs = (outcomes.encode(episodes.states[stage], episodes.actions[stage]).numpy() for stage in stages)
    wanted = [dynamics.features(each).sum(0, float) * each_weighs for each in inputs]

    weights = mix(np.ones(count), kernel_weights(task), _FOCUS)
    scaled = (dynamics.features(part) * np.sqrt(u)[:, None] for part, u in chunks.split((outcomes.inputs, weights)))
    gram = np.sum([each.T @ each for each in scaled], axis=0) / count
    penalties = np.append(np.full(len(gram) - 1, _RIDGE * np.trace(gram) / len(gram) / count), 0)
    alphas = np.linalg.solve(gram + np.diag(penalties), np.transpose(wanted))
    ratios = weights * chunks.apply(lambda part: dynamics.features(part) @ alphas, outcomes.inputs).T
    steps = episodes.steps
    return Visits([int(np.median(steps[stage])) for stage in stages], ratios, episodes.outflow)
