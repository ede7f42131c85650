"""Which Q serves the score: the first whose held-out residuals are noise, or else the one that comes nearest."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from acme_ext.errors import InputError
from acme_ext.ope.auto import combination
from acme_ext.ope.cache import per_policy
from acme_ext.ope.estimators import registry
from acme_ext.ope.inference import bias
from acme_ext.ope.inference.score import score
from acme_ext.ope.nuisances.features.encoding import encoding_of
from acme_ext.ope.nuisances.history import state
from acme_ext.ope.nuisances.model import suitability
from acme_ext.ope.nuisances.q import cross_fitted, ridge
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.nuisances.q.predictable import Predictable, predictable_part
from acme_ext.ope.nuisances.ratios import flow, trajectory
from acme_ext.ope.task import EvaluationTask

_ABOUT_AS_GOOD = 3.0  # A factor on the held-out loss, which is measured on one fold and known only roughly.


class Choice(NamedTuple):
    """The Q function that serves.

    Attributes:
      q: Q, with its own ω.
      task: The task with the state that it takes.
      reason: A sentence on the evidence for it.
      squared_bias: What its score may be off by, where Q and ω are not known to fail in different ways.
    """

    q: FittedQ
    task: EvaluationTask
    reason: str
    squared_bias: float


class _Candidate(NamedTuple):
    label: str
    q: FittedQ
    task: EvaluationTask
    is_model: bool = False


class _Trial(NamedTuple):
    candidate: _Candidate
    loss: Predictable


def choose(task: EvaluationTask) -> Choice:
    """Fits each candidate only if those before it have failed."""
    if why := _needs_a_network(task):
        q = registry.direct_method("fqe").q_function(task)
        return Choice(
            q,
            task,
            f"Q is FQE's network, since {why}. It is not refitted for each fold.",
            bias.by_neighbours(task, q.on_log),
        )
    tried = _try_candidates(task)
    best, loss = _best(task, tried)
    reason = (
        f"Q is {best.label}: {loss.share:.1%} of the variance of its residuals can be predicted in held-out episodes "
        f"(z = {loss.z_score:.1f})"
    )
    if others := [f"{own.size:.2g} for {each.label}" for each, own in tried if each is not best]:
        reason += f", which is {loss.size:.2g} a step against {' and '.join(others)}"
    if not task.log.num_actions and (why := suitability.unsuited(task)):
        reason = f"No model of the dynamics was tried. {why} {reason}"
    if best.is_model and not task.policy.is_logged and (both := combination.second_opinion(task, best.q)):
        reason += f". Its own error is large, so the answer weighs two fits by their held-out errors: {both.reason}."
        return Choice(both, task, reason, 0.0)
    squares = [0.0]
    if not (loss.is_noise and task.log.num_actions and isinstance(best.q, cross_fitted.CrossFitted)):
        squares.append(bias.by_neighbours(task, best.q.on_log, is_suspect=not loss.is_noise))
    if not loss.is_noise:
        reason += ". No fit is beyond doubt, so the interval reaches the others that are about as good"
        rivals = (each.q.on_log for each, own in tried if own.size < _ABOUT_AS_GOOD * loss.size)
        squares += [((score(task, each) - score(task, best.q.on_log)).value / 2) ** 2 for each in rivals]
    return Choice(best.q, best.task, f"{reason}.", max(squares))


def for_table(task: EvaluationTask) -> cross_fitted.CrossFitted:
    """Returns the better of the two fits for tables."""
    best = min(_table_trials(task), key=lambda trial: trial.loss.size).candidate.q
    assert isinstance(best, cross_fitted.CrossFitted)
    return best


def is_beyond_tables(task: EvaluationTask) -> bool:
    """Whether neither fit for tables comes near the policy's Q."""
    return bool(_needs_a_network(task)) or all(map(_is_far_off, _table_trials(task)))


def _needs_a_network(task: EvaluationTask) -> str | None:
    if task.options.network:
        return "one was given"
    if (task.horizon or 0) > ridge.LONGEST_HORIZON:
        return "the horizon is so long"
    return "the observations are so wide" if encoding_of(task).is_wide else None


def _try_candidates(task: EvaluationTask) -> list[_Trial]:
    """With discrete actions, π/μ corrects what Q gets wrong of them, so the cheapest comes first.

    A continuous action has only Q to go by, and a model gets more from a log than even an exact linear Q does.
    """
    if not task.log.num_actions:
        return _until_one_passes(task, itertools.chain(_model(task), _tables(task)))
    tried = _table_trials(task)
    return tried + _until_one_passes(task, _model(task)) if all(map(_is_far_off, tried)) else tried


@per_policy
def _table_trials(task: EvaluationTask) -> list[_Trial]:
    return _until_one_passes(task, _tables(task))


def _until_one_passes(task: EvaluationTask, candidates: Iterator[_Candidate]) -> list[_Trial]:
    tried = []
    for candidate in candidates:
        loss = predictable_part(state.with_history(task), candidate.q.on_log.residuals)
        tried.append(_Trial(candidate, loss))
        if loss.is_noise:
            break
    return tried


def _best(task: EvaluationTask, tried: list[_Trial]) -> _Trial:
    """Where a model came first and all have failed, its rollouts say where the errors matter."""
    first = tried[0].candidate
    if not first.is_model or tried[-1].loss.is_noise:
        return min(tried, key=lambda trial: trial.loss.size)
    whole = state.with_history(task)
    visits = first.q.on_log.density_ratios.clip(min=0)
    return min(tried, key=lambda trial: predictable_part(whole, trial.candidate.q.on_log.residuals, visits).size)


def _is_far_off(trial: _Trial) -> bool:
    """Whether Q's squared errors, added up over the steps that the policy lives, exceed the noise of one step.

    The score's bias is their product with the errors of ω, which also grow with that number of steps.
    """
    steps = trial.candidate.q.on_log.density_ratios.mean()
    return not trial.loss.is_noise and trial.loss.share * steps > 1


def _tables(task: EvaluationTask) -> Iterator[_Candidate]:
    plain = cross_fitted.CrossFitted.of(state.parts(task))
    yield _Candidate(plain.label, plain, state.with_history(task))
    boosted = plain.boosted()
    yield _Candidate(boosted.label, boosted, state.with_history(task))


def _model(task: EvaluationTask) -> Iterator[_Candidate]:
    """It is not worth its time where exact ratios will correct any Q: along episodes, or over all of a large log."""
    if task.policy.remembers or not task.carry.any() or suitability.unsuited(task):
        return
    if task.log.num_actions and task.stream is not None:
        return
    if task.log.num_actions and trajectory.is_preferred(task, lambda: flow.fitted(task).on_log.ratios.sum(0)):
        return
    try:
        q = registry.direct_method("model").q_function(task)
    except InputError:  # The policy fails in the states that the model makes up.
        return
    yield _Candidate("a model of the dynamics", q, task, is_model=True)
