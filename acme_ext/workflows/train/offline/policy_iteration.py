"""Trains trees on a table: the log's logging policy is improved a step at a time, within any limits."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from acme_ext.agents.algorithms.from_scores import FromScores
from acme_ext.data.frozen import Nest
from acme_ext.data.schema import LEGAL, Schema
from acme_ext.errors import InputError
from acme_ext.ope import EvaluationTask, Measurement
from acme_ext.ope.inference import advantages
from acme_ext.ope.nuisances.logger import support
from acme_ext.policies import Policy
from acme_ext.policies.io import batches
from acme_ext.trees import boosting, nodes
from acme_ext.trees.bins import BinnedTable
from acme_ext.trees.columns import as_matrix, columns_of
from acme_ext.trees.nodes import Forest
from acme_ext.trees.outcomes import Outcomes
from acme_ext.workflows.evaluate import questions

_WATCHED_ONE_IN = 5
_OTHER_BUDGETS = 6
_CORRECTIONS = 3
_ROUNDING = 1e-5  # Of a column's spread. The fits are in float32.
_ERROR_OF_A_SUM = 1e-3  # Over many steps, even a policy that spends nothing is valued at up to this.
_UNSPENT = 0.05  # The share of a limit that is not worth another fit.
_SLOPES = 0.5, 4.0  # Of the true spending against the foreseen. A tree's moves in jumps, which would mislead a secant.


class LimitError(InputError):
    """No policy was found that keeps to the limits.

    Attributes:
      excess: By how much the one that came nearest misses them, in units of each column's spread.
    """

    def __init__(self, limits: Mapping[str, float], least: np.ndarray, excess: float) -> None:
        asked = " and ".join(f"{name!r} at or under {limit:g}" for name, limit in limits.items())
        spent = " and ".join(f"{each:z.3g} of {name!r}" for name, each in zip(limits, least, strict=True))
        super().__init__(
            f"No policy was found that keeps {asked}. The least that is possible is about {spent}, as a discounted sum "
            "over an episode. Raise the limit above that."
        )
        self.excess = excess


class Iterate(NamedTuple):
    """A policy, with its value and its spending `[1 + K]` on the log that it learns from, and how to improve it."""

    forest: Forest
    totals: np.ndarray
    outcomes: Outcomes


class PolicyIteration:
    """The search on one log. Its algorithms share the logging policy's scores and the model of that policy."""

    def __init__(self, task: EvaluationTask, limits: Mapping[str, float] | None) -> None:
        """Takes a task of the logging policy, whose features are taken for the whole state."""
        log = task.log
        self._task = task.for_logger()
        self._limits = dict(limits or {})
        self._costs = [questions.metric(log, name) for name in self._limits]
        self._table = BinnedTable(columns_of(log.schema), as_matrix(log.schema, log.observations, log.num_transitions))
        self._scales = np.array([cost.ask(self._task).scale for cost in self._costs])
        self._ceilings = np.array(list(self._limits.values())) + _ROUNDING * self._scales

    def run(self, algorithm: FromScores, on_step: Callable[[dict[str, Any]], None] = lambda row: None) -> Iterate:
        """Returns the best policy that keeps to the limits, of all that it values on the way."""
        tried: list[Iterate] = []

        def valued(outcomes: Outcomes, room: np.ndarray) -> Iterate:
            forest = algorithm.improve(self._table, dataclasses.replace(outcomes, room=room), self._task.log.schema)
            if not (known := [each for each in tried if each.forest == forest]):
                policy = as_policy(forest, self._task.log.schema)
                tried.append(Iterate(forest, *self._scored(self._task.for_policy(policy))))
            return known[0] if known else tried[-1]

        def best() -> Iterate:
            return min(tried, key=lambda each: (self._excess(each), -each.totals[0]))

        names = ["value", *(f"sum of {name}" for name in self._limits)]
        outcomes = self._scored(self._task)[1]
        for step in range(algorithm.steps if self._task.carry.any() else 1):  # With no future, scores never change.
            count = len(tried)
            found = self._calibrated(functools.partial(valued, outcomes), outcomes.room)
            if len(tried) == count:
                break
            on_step({"steps": step + 1, **dict(zip(names, found.totals, strict=True))})
            outcomes = (best() if self._limits else found).outcomes
        if self._excess(best()):
            valued(best().outcomes, np.full(len(self._limits), -np.inf))
        if excess := self._excess(best()):
            least = best().totals[1:]
            raise LimitError(self._limits, np.where(abs(least) > _ERROR_OF_A_SUM * self._scales, least, 0), excess)
        return best()

    def _calibrated(self, valued: Callable[[np.ndarray], Iterate], room: np.ndarray) -> Iterate:
        """Corrects the room by the secant method, until the policy that it gives spends about what is allowed.

        The scores foresee spending only to first order. A gift that keeps a customer also buys all the later gifts.
        """
        found = valued(room)
        slopes = np.ones(len(room))
        for _ in range(_CORRECTIONS):
            left = found.outcomes.room
            if not self._excess(found) and np.all(left <= _UNSPENT * abs(self._ceilings)):
                break
            room = room + left / slopes
            earlier = found
            found = valued(room)
            if found is earlier and not self._excess(found):
                break
            slopes = np.clip(slopes * (1 - found.outcomes.room / np.where(left == 0, 1, left)), *_SLOPES)
        return found

    def gains(self, found: Iterate) -> Forest:
        """Returns each action's expected advantage in the reward, where that policy follows it."""
        return boosting.advantages(self._table, found.outcomes)

    def at_other_budgets(self, algorithm: FromScores, found: Iterate) -> list[Forest]:
        """Returns a step from the policy for several limits on the first column, from the lowest to none."""

        def within(room: float) -> Forest:
            outcomes = dataclasses.replace(found.outcomes, room=np.append(room, found.outcomes.room[1:]))
            return algorithm.improve(self._table, outcomes, self._task.log.schema)

        def actions(forest: Forest) -> np.ndarray:
            return nodes.scores(forest, self._table.matrix).argmax(1)

        ends = [within(-np.inf), within(np.inf)]
        least, most = (found.outcomes.total(actions(each))[1] for each in ends)
        forests = [ends[0], *map(within, np.linspace(least, most, _OTHER_BUDGETS)[1:-1]), ends[1]]
        distinct = {actions(each).tobytes(): each for each in [*forests, found.forest]}
        return [each for each in distinct.values() if each is not found.forest]

    def _excess(self, iterate: Iterate) -> float:
        return float(np.max((iterate.totals[1:] - self._ceilings) / self._scales - _ERROR_OF_A_SUM, initial=0))

    def _scored(self, task: EvaluationTask) -> tuple[np.ndarray, Outcomes]:
        """The next policy aims a standard error under each limit, since what it will spend is only estimated."""
        task.options.monitor.advance("policy iteration", 0.0)
        found = [advantages.of_actions(each) for each in (task, *(cost.ask(task) for cost in self._costs))]
        values: list[Measurement] = [each.value for each in found]
        room = self._ceilings - [each.value + each.sampling_variance**0.5 for each in values[1:]]
        direct = np.stack([each.direct for each in found], axis=2)
        robust = np.stack([each.robust for each in found], axis=2)
        robust, direct = (self._within_the_log(each, direct) for each in (robust, direct))
        outcomes = Outcomes(robust, direct, found[0].weights, room, task.folds(_WATCHED_ONE_IN) == 0)
        return np.array([each.value for each in values]), outcomes

    def _within_the_log(self, scores: np.ndarray, direct: np.ndarray) -> np.ndarray:
        """An illegal action stands for the mean of the legal ones, since the policy will fall back on one of those.

        One that the logger never takes there is put below all that it does take, by the spread of the returns.
        """
        task = self._task
        is_legal = np.ones(scores.shape[:2], bool)
        if task.log.schema.legal_columns:
            is_legal = task.log.observations[LEGAL] > 0
        usual = np.mean(direct, axis=1, where=is_legal[:, :, None], keepdims=True)
        scores = np.where(is_legal[:, :, None], scores, usual)
        is_unknown = is_legal & support.never_taken(task, np.ones(is_legal.shape, np.float32))
        worst = np.min(direct[:, :, 0], axis=1, where=~is_unknown, initial=0, keepdims=True)
        scores[:, :, 0] = np.where(is_unknown, worst - task.scale, scores[:, :, 0])
        return scores


def as_policy(forest: Forest, schema: Schema) -> Policy:
    """Returns the policy in NumPy, for logs with this schema."""

    def act(observations: Nest) -> np.ndarray:
        scores = nodes.scores(forest, as_matrix(schema, observations, batches.size(observations)))
        return (np.where(observations[LEGAL] > 0, scores, -np.inf) if schema.legal_columns else scores).argmax(1)

    return Policy(act, "trained", schema=schema).for_log(schema)
