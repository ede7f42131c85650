"""Which Q serves the score: the first whose held-out residuals are noise, or else the one that comes nearest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from acme_ext.errors import InputError
from acme_ext.ope.auto import combination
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
    q: Any
    task: EvaluationTask
    is_model: bool = False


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
    tried: list[tuple[_Candidate, Predictable]] = []
    for candidate in _candidates(task):
        tried.append((candidate, loss := predictable_part(state.with_history(task), candidate.q.on_log.residuals)))
        if loss.is_noise:
            break
    best, loss = min(tried, key=lambda pair: pair[1].size)
    reason = (
        f"Q is {best.label}: {loss.share:.1%} of the variance of its residuals can be predicted in held-out episodes "
        f"(z = {loss.z_score:.1f})"
    )
    if others := [f"{own.size:.2g} for {each.label}" for each, own in tried if each is not best]:
        reason += f", which is {loss.size:.2g} a step against {' and '.join(others)}"
    if best.is_model and not task.policy.is_logged and combination.is_in_doubt(task, best.q):
        q = combination.combine(task, best.q)
        reason += f". Its own error is large, so the answer weighs three fits by their held-out errors: {q.reason}."
        return Choice(q, task, reason, 0.0)
    squares = [0.0]
    if not (loss.is_noise and task.log.num_actions and isinstance(best.q, cross_fitted.CrossFitted)):
        squares.append(bias.by_neighbours(task, best.q.on_log, is_suspect=not loss.is_noise))
    if not loss.is_noise:
        reason += ". No fit is beyond doubt, so the interval reaches the others that are about as good"
        rivals = (each.q.on_log for each, own in tried if own.size < _ABOUT_AS_GOOD * loss.size)
        squares += [((score(task, each) - score(task, best.q.on_log)).value / 2) ** 2 for each in rivals]
    return Choice(best.q, best.task, f"{reason}.", max(squares))


def _needs_a_network(task: EvaluationTask) -> str | None:
    if task.options.network:
        return "one was given"
    if (task.horizon or 0) > ridge.LONGEST_HORIZON:
        return "the horizon is so long"
    return "the observations are so wide" if encoding_of(task).is_wide else None


def _candidates(task: EvaluationTask) -> Iterator[_Candidate]:
    """With discrete actions, π/μ corrects what Q gets wrong of them, so the cheapest comes first.

    A continuous action has only Q to go by, and a model gets more from a log than even an exact linear Q does.
    """
    for source in (_tables, _model) if task.log.num_actions else (_model, _tables):
        yield from source(task)


def _tables(task: EvaluationTask) -> Iterator[_Candidate]:
    plain = cross_fitted.CrossFitted.of(state.parts(task))
    yield _Candidate(plain.label, plain, state.with_history(task))
    boosted = plain.boosted()
    yield _Candidate(boosted.label, boosted, state.with_history(task))


def _model(task: EvaluationTask) -> Iterator[_Candidate]:
    """Where exact weights along episodes will correct any Q, a model is not worth its time."""
    if task.stream is not None or task.policy.remembers or not task.carry.any() or suitability.unsuited(task):
        return
    if task.log.num_actions and trajectory.is_preferred(task, lambda: flow.fitted(task).on_log.ratios.sum(0)):
        return
    try:
        q = registry.direct_method("model").q_function(task)
    except InputError:  # The policy fails in the states that the model makes up.
        return
    yield _Candidate("a model of the dynamics", q, task, is_model=True)
