"""All the estimates for one policy, the one that answers, and the reasons to doubt it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from acme_ext.ope import estimators, nuisances
from acme_ext.ope.auto import selection
from acme_ext.ope.diagnostics import checks as diagnostics
from acme_ext.ope.diagnostics import markov
from acme_ext.ope.diagnostics.checks import Caveat, Coverage
from acme_ext.ope.estimators.base import Estimator
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.measuring import measure
from acme_ext.ope.nuisances.q.q_on_log import FittedQ
from acme_ext.ope.request import Request
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(frozen=True, eq=False)
class Assessment:
    """What the log says of one policy.

    Attributes:
      estimates: Those to report.
      chosen: The name of the one that is the answer.
      reason: Why that one, in a sentence.
      coverage: How well the log shows what the policy would do.
      caveats: Reasons to doubt the answer.
      q: The Q function on which the answer rests, if any.
      titles: What the estimators' names stand for.
      estimator: The one that is the answer.
    """

    estimates: Mapping[str, Measurement]
    chosen: str
    reason: str
    coverage: Coverage
    caveats: tuple[Caveat, ...]
    q: FittedQ | None = None
    titles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    estimator: Estimator | None = None

    @property
    def answer(self) -> Measurement:
        return self.estimates[self.chosen]

    @property
    def grave_caveats(self) -> list[Caveat]:
        return [caveat for caveat in self.caveats if caveat.is_grave]


def assess(task: EvaluationTask, request: Request) -> Assessment:
    """Runs what was asked for, and nothing else."""
    asked = request.to_run(task)
    chosen, reason, shown = selection.choose(task) if request.choice else (asked[0], "It was asked for.", asked)
    run = {each.name: each for each in (*shown, *asked)} | {each.name: each for each in shown}
    estimates = {name: measure(task, each) for name, each in run.items()}
    for name, each in run.items():
        if (parent := each.builds_on(task)) in run:
            reason += f" {name} starts from the fit of {parent}, so it is no check of it."

    q = chosen.q_function(task)
    coverage = _coverage(task, chosen, q)
    others = [*shown, *map(estimators.find, request.named)]
    witnesses = {each.name: estimates[each.name] for each in _witnesses(task, chosen, others)}
    caveats = (
        diagnostics.poor_coverage(task, coverage, chosen.follows_episodes),
        diagnostics.out_of_range(task, estimates[chosen.name]),
        diagnostics.estimators_disagree(task, chosen.name, witnesses),
        diagnostics.bad_propensities(nuisances.propensities(task).fault),
        None if chosen.follows_episodes else markov.check_policy(task),
        *(q.caveats if q else ()),
    )
    titles = {name: each.title for name, each in run.items()}
    return Assessment(estimates, chosen.name, reason, coverage, tuple(filter(None, caveats)), q, titles, chosen)


def _witnesses(task: EvaluationTask, chosen: Estimator, shown: Sequence[Estimator]) -> list[Estimator]:
    """Plain importance sampling is skewed, so its interval misses too often to accuse another estimator."""
    can_reweight = diagnostics.can_reweight(nuisances.importance_weights(task).effective_episodes)
    return [chosen, *(each for each in shown if each.name != "pdis" and (can_reweight or not each.follows_episodes))]


def _coverage(task: EvaluationTask, chosen: Estimator, q: FittedQ | None) -> Coverage:
    """Goes by the answer's own density ratio, or by a linear fit's if it has none."""
    weights, unsupported = nuisances.importance_weights(task), nuisances.propensities(task).unsupported(task.target)
    if q is None and not chosen.follows_episodes and (linear := estimators.find("linear")).unsuited(task) is None:
        q = linear.q_function(task)
    ratios, outflow = (weights.density_ratios, 1.0) if q is None else (q.on_log.density_ratios, q.on_log.outflow)
    return Coverage.measure(task, ratios, outflow, unsupported, weights.effective_episodes)
