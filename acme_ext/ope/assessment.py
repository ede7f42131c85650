"""All the estimates for one policy, the one that answers, and the reasons to doubt it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from acme_ext.ope.diagnostics import agreement, coverage, feasibility, markov, probabilities, unlisted
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.diagnostics.coverage import Coverage
from acme_ext.ope.estimators import registry
from acme_ext.ope.estimators.common.base import Estimator
from acme_ext.ope.estimators.common.running import measure
from acme_ext.ope.inference.bounds import with_bounds
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q import cross_fitted
from acme_ext.ope.nuisances.q.on_log import FittedQ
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
      view: The task with the state and the actions that it takes.
      history: What it takes from earlier rows and from the date.
      settings: Those of each estimator that has any.
    """

    estimates: Mapping[str, Measurement]
    chosen: str
    reason: str
    coverage: Coverage
    caveats: tuple[Caveat, ...]
    q: FittedQ | None = None
    titles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    estimator: Estimator | None = None
    view: EvaluationTask | None = None
    history: tuple[str, ...] = ()
    settings: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    @property
    def answer(self) -> Measurement:
        return self.estimates[self.chosen]

    @property
    def grave_caveats(self) -> list[Caveat]:
        return [caveat for caveat in self.caveats if caveat.is_grave]


def assess(task: EvaluationTask, request: Request) -> Assessment:
    """Runs what was asked for, and nothing else."""
    run = {each.name: each for each in request.to_run(task)}
    estimates = {
        name: with_bounds(each.view(task), measure(task, each), each.q_function(task)) for name, each in run.items()
    }
    chosen = next(iter(run.values()))
    answer = estimates[chosen.name]
    reason = chosen.explain(task)
    for name, each in run.items():
        if (parent := each.builds_on(task)) in run:
            reason += f" {name} starts from the fit of {parent}, so it is no check of it."

    q = chosen.q_function(task)
    reweights_episodes = chosen.reweights_episodes(task)
    view = chosen.view(task)
    covered = Coverage.measure(view, None if reweights_episodes else (q or cross_fitted.fitted(view)).on_log)
    witnesses = [chosen, *(each for each in map(registry.find, request.named) if each.can_accuse(task))]
    caveats = (
        coverage.check(view, covered, answer, reweights_episodes),
        feasibility.check(task, answer),
        agreement.check(task, chosen.name, {each.name: estimates[each.name] for each in witnesses}),
        _check_unproven(task, chosen, answer),
        probabilities.check(view),
        None if reweights_episodes else markov.check_policy(task),
        unlisted.check(view),
        *chosen.diagnose(task),
    )
    titles = {name: each.title for name, each in run.items()}
    settings = {name: own for name, each in run.items() if (own := each.get_settings())}
    found = tuple(filter(None, caveats))
    history = tuple(chosen.findings(task))
    return Assessment(estimates, chosen.name, reason, covered, found, q, titles, chosen, view, history, settings)


def _check_unproven(task: EvaluationTask, estimator: Estimator, found: Measurement) -> Caveat | None:
    """An estimator from outside the package may state any interval, however little it has learned."""
    if registry.is_built_in(estimator) or estimator.q_function(task) is not None:
        return None
    default = registry.find("drl")
    bounded = with_bounds(default.view(task), measure(task, default), default.q_function(task))
    return agreement.check_unproven(task, estimator.name, found, bounded)
