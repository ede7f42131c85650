"""Chooses the summaries that help in held-out episodes, by forward selection and then backward elimination.

A summary may predict either part of a row's outcome: its reward, or the value of what follows, which holds the chance
of ending and the next features. Both are taken as residuals, after all that the listed features and the action explain.

Where that fit is poor, the past helps by standing in for the present, and would mislead under another policy. So a
summary must explain more of an outcome than trees still can from the present alone.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from acme_ext.ope.cache import per_log
from acme_ext.ope.nuisances.features.basis import basis_of
from acme_ext.ope.nuisances.features.encoding import encoded, encoding_of
from acme_ext.ope.nuisances.folds import SURE, Folds
from acme_ext.ope.nuisances.history import summaries
from acme_ext.ope.nuisances.history.memory import Memory
from acme_ext.ope.nuisances.history.summaries import Summary
from acme_ext.ope.nuisances.q import ridge
from acme_ext.ope.nuisances.q.predictable import predictable_part
from acme_ext.ope.task import EvaluationTask

_OUTCOMES = ("the reward", "what follows")
_AS_GOOD = 0.97  # Of the best gain. Among summaries that come this near it, the plainest is taken.
_MOST_ROWS = 50_000
_MOST_SUMMARIES = 8
_FEWEST_ROWS = 100


@dataclasses.dataclass(frozen=True, eq=False)
class Finding:
    """A summary that helps.

    Attributes:
      summary: The summary.
      coefficients: Those of its probes for the reward, and for the value of what follows `[P, 2]`.
      z_scores: By how many standard errors it predicts each in held-out episodes `[2]`.
      rows: Those of the log in which it was found that are asked about.
    """

    summary: Summary
    coefficients: np.ndarray
    z_scores: np.ndarray
    rows: np.ndarray | None = None

    @property
    def bears_on_the_future(self) -> bool:
        """Whether it does more than add to the reward. Two standard errors will do: to miss that is the worse fault."""
        return bool(self.z_scores[1] > SURE)

    @property
    def memory(self) -> Memory:
        whole = self.summary.memory(self.coefficients[:, self.z_scores > SURE])
        return whole if self.rows is None else whole.take(self.rows)

    @property
    def sentence(self) -> str:
        outcome = int(self.z_scores.argmax())
        return self.summary.describe(_OUTCOMES[outcome], self.coefficients[:, outcome])


def findings(task: EvaluationTask) -> list[Finding]:
    """Returns what the task's log shows, whatever the policy and the horizon.

    A segment keeps what the whole log shows, since it may be too small to show that again.
    """
    if task.segment_of is not None and (inherited := findings(task.segment_of[0])):
        return [dataclasses.replace(each, rows=task.segment_of[1]) for each in inherited]
    if task.options.history == "none" or task.log.num_transitions < _FEWEST_ROWS or encoding_of(task).is_wide:
        return []
    return _select(task.origin if task.origin and task.origin.log is task.log else task)


def reward_residuals(task: EvaluationTask) -> np.ndarray:
    """Returns what the state and the action leave of each reward, in held-out episodes `[N]`."""
    logged = task if task.policy.is_logged else task.for_logger()
    return ridge.fitted(logged.asking(("horizon", 1), horizon=1)).on_log.residuals[0]


@per_log
def _select(task: EvaluationTask) -> list[Finding]:
    if task.log.times is None and task.log.clusters is None and task.log.episode_lengths.max() == 1:
        return []
    rows = summaries.Rows(task)
    rewards = reward_residuals(task)
    futures = _future_residuals(task, rewards) if task.mean_carry.any() else np.zeros(len(rewards))
    search = _Search(task, np.column_stack([rewards, futures]))
    chosen = search.extend([], list(summaries.of_the_log(rows)))
    left = rewards - sum(each.summary.probes() @ each.coefficients[:, 0] for each in search.findings(chosen))
    chosen = search.extend(chosen, summaries.of_the_residuals(rows, left - left.mean()))
    return search.findings(search.pruned(chosen))


def _future_residuals(task: EvaluationTask, rewards: np.ndarray) -> np.ndarray:
    """Takes the reward's residuals. Leaves out the luck of the next action, since the logger may go by the past."""
    q = ridge.fitted(task.for_logger())
    return q.on_log.residuals[0] - rewards - task.carry * q.next_advantages()


class _Search:
    """Regresses on a sample of the units. All is first cleared of the basis, so only the probes need refitting."""

    def __init__(self, task: EvaluationTask, targets: np.ndarray) -> None:
        units = task.units
        log = task.log
        ranks = units.order[units.of_rows]
        self._task = task
        self._rows = np.flatnonzero(ranks <= np.sort(ranks)[:_MOST_ROWS][-1])
        self._folds = Folds(task).of_rows[self._rows]
        self._roots = np.sqrt(units.weights[self._rows, None], dtype=np.float32)
        states = encoded(task, encoding_of(task))[0].quantities[self._rows]
        self._basis = self._roots * basis_of(task, ridge.has_room_for_actions(task))(states, log.actions[self._rows])
        self._projection = _inverse(self._basis)
        self._least = np.maximum(1e-4 * targets[self._rows].var(0), task.rounding**2)  # A smaller gain is of no use.
        self._targets = self._cleared(targets)
        misfits = (predictable_part(task.for_logger(), each) for each in targets.T)
        self._misfits = np.array([0.0 if each.is_noise else each.share for each in misfits])
        self._probes: dict[Summary, tuple[np.ndarray, np.ndarray]] = {}

    def extend(self, chosen: list[Summary], candidates: Sequence[Summary]) -> list[Summary]:
        """Adds the candidate that helps most, for as long as one surely does."""
        for summary in candidates:
            self._task.options.monitor.advance("drl", 0.1)
            self._keep(summary)
        while candidates and len(chosen) < _MOST_SUMMARIES:
            z_scores, gains = self._evidence(candidates, chosen)
            needed = np.array([[each.least_z_score] for each in candidates])
            z_scores, gains = z_scores.max(1), np.where(z_scores > needed, np.maximum(gains, 1e-12), 0).sum(1)
            if not gains.any():
                break
            chosen = [*chosen, candidates[int(np.argmax(gains >= _AS_GOOD * gains.max()))]]
            candidates = [each for each, z in zip(candidates, z_scores, strict=True) if z > 1 and each not in chosen]
        return chosen

    def pruned(self, chosen: list[Summary]) -> list[Summary]:
        """Drops each that the others have made needless."""
        for summary in list(chosen):
            if (
                self._evidence([summary], others := [x for x in chosen if x is not summary])[0].max()
                < summary.least_z_score
            ):
                chosen = others
        return chosen

    def findings(self, chosen: list[Summary]) -> list[Finding]:
        """Fits them together."""
        if not chosen:
            return []
        probes = self._joined(chosen)
        edges = np.cumsum([len(self._probes[each][1]) for each in chosen])
        parts = np.split(_inverse(probes) @ (probes.T @ self._targets), edges[:-1])
        z_scores = (self._evidence([each], [x for x in chosen if x is not each])[0, 0] for each in chosen)
        return list(map(Finding, chosen, parts, z_scores))

    def _evidence(self, candidates: Sequence[Summary], given: Sequence[Summary]) -> np.ndarray:
        """Returns how surely each predicts each outcome beyond those `given`, and what share of it `[2, C, 2]`."""
        known = self._joined(given) if given else np.zeros_like(self._roots)
        projection = _inverse(known)
        targets = _without(known, projection, self._targets)
        return np.stack([self._test(_without(known, projection, self._joined([x])), targets) for x in candidates], 1)

    def _test(self, probes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        parts = [np.flatnonzero(self._folds == fold) for fold in np.unique(self._folds)]
        grams = np.array([probes[rows].T @ probes[rows] for rows in parts], float)
        crosses = np.array([probes[rows].T @ targets[rows] for rows in parts], float)
        floor = 1e-5 * len(probes) * np.eye(probes.shape[1])
        predictions = np.zeros_like(targets)
        for rows, gram, cross in zip(parts, grams.sum(0) - grams, crosses.sum(0) - crosses, strict=True):
            predictions[rows] = probes[rows] @ np.linalg.solve(gram + floor, cross).astype(np.float32)
        products = (predictions * targets).astype(float)
        # Each pair of folds meets twice, once on either side, which doubles the variance of the sum.
        z_scores = np.array([self._task.units.z_score(each, self._rows) for each in products.T]) / np.sqrt(2)
        gains = np.mean(2 * products - predictions**2, axis=0) / (np.mean(targets**2, axis=0) + self._least)
        is_useful = (products.mean(0) > self._least) & ((gains > self._misfits) | (self._misfits == 0))
        return np.stack([z_scores * is_useful, gains])

    def _keep(self, summary: Summary) -> None:
        """There can be thousands of probes, so each is kept in half precision, as shares of its largest value."""
        probes = self._cleared(summary.probes())
        scales = np.maximum(abs(probes).max(0), 1e-30)
        self._probes[summary] = (probes / scales).astype(np.float16), scales

    def _joined(self, kept: Sequence[Summary]) -> np.ndarray:
        return np.hstack([shares * scales for shares, scales in map(self._probes.__getitem__, kept)])

    def _cleared(self, columns: np.ndarray) -> np.ndarray:
        return _without(self._basis, self._projection, self._roots * columns[self._rows].astype(np.float32))


def _inverse(columns: np.ndarray) -> np.ndarray:
    gram = (columns.T @ columns).astype(float)
    return np.linalg.inv(gram + np.diag(1e-5 * np.diag(gram) + 1e-9))


def _without(known: np.ndarray, inverse: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns the residuals of a regression on the `known` columns."""
    return columns - known @ (inverse @ (known.T @ columns)).astype(np.float32)
