"""Which of a policy's actions the logger never takes. The log says nothing of what follows those."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np
from scipy import sparse

from acme_ext.data import Dataset
from acme_ext.ope.cache import of_the_rows, per_log, per_policy
from acme_ext.ope.nuisances.features import levels
from acme_ext.ope.nuisances.features.encoding import encoded, encoding_of
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.target import Target
from acme_ext.ope.task import Change, EvaluationTask

_FALSE_ALARMS = 0.01  # The chance that luck leaves some region without an action, as a rule would.
_MOST_STRAYS = 10  # A branch only approximates a rule's region, so it may hold a few takes from beyond the edge.
_HEAVIEST_STRAY = 100  # They are no support if each would have to stand for more of the target's actions than this.
_MOST_CELLS = 2**20  # The inputs to which the tree is fitted.
_MOST_CHANCES = 32  # The tree also sees the model's chances of the commonest actions, and so can cut aslant.
_HABIT = 0.02
_MOST_SETTINGS = 12  # More values than this are a grid over a quantity, between whose points Q may be interpolated.
_WIDEST_GAP = 0.1  # Of an action's standard deviation. Those 12 values, evenly spaced, leave 0.14.


@of_the_rows
@per_policy
def unsupported(task: EvaluationTask, reach: float) -> np.ndarray:
    """Returns the part of the policy's choices that has no support: chances `[N, A]`, or shares of samples `[N, M]`.

    A continuous action has none beyond `reach` times as far from the logger's mean as any logged action went.
    """
    choices = task.target.choices
    if task.target.is_logged:
        return np.zeros(choices.shape[:2], np.float32)
    if task.log.num_actions:
        return choices * never_taken(task, choices)
    return (_in_a_gap(task.log.actions, choices) | _far_from_the_logger(task, reach)) / np.float32(choices.shape[1])


def with_settings_as_choices(task: EvaluationTask) -> EvaluationTask:
    """Where a continuous action took only a few values, such as three prices, makes those discrete actions."""
    change = _as_choices(task)
    return task if change is None else task.recast(change)


def never_taken(task: EvaluationTask, choices: np.ndarray) -> np.ndarray:
    """Returns whether the logger would never take each action in each row's state `[N, A]`, for a policy's chances."""
    is_certain = propensities.fitted(task).is_certain
    is_other = task.log.actions[:, None] != np.arange(choices.shape[1])
    if is_certain.all():
        return is_other
    members, takes, is_shunned = _regions(task)
    is_empty = is_shunned & (members.T @ choices > _HEAVIEST_STRAY * takes)
    return is_other & (is_certain[:, None] | (members @ is_empty.astype(np.float32) > 0))


@per_log
def _regions(task: EvaluationTask) -> tuple[sparse.csr_matrix, np.ndarray, np.ndarray]:
    """Parts the states by what was done in them, with a decision tree.

    Were an action taken in a branch at the rate of the branch around it, m takes would be expected, and none would
    come with probability exp(-m). The tree could have chosen any of about N branches, so to be no luck that has to be
    under `_FALSE_ALARMS` / N.

    Returns:
      Whether each row is in each branch `[N, B]`, how often each action was taken there `[B, A]`, and whether it was
      shunned there `[B, A]`.
    """
    from sklearn import tree  # It takes a second to import.

    actions = task.log.actions
    count = task.log.num_actions or 0
    chances = propensities.fitted(task).fitted[:, np.argsort(-np.bincount(actions, minlength=count))[:_MOST_CHANCES]]
    inputs = np.hstack([encoded(task, encoding_of(task))[0].quantities, chances])
    rows = np.random.default_rng(task.options.seed).permutation(len(inputs))[: _MOST_CELLS // inputs.shape[1]]
    surprise = np.log(len(inputs) / _FALSE_ALARMS)
    model = tree.DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=surprise / len(rows), random_state=0)
    members = model.fit(inputs[rows], actions[rows]).decision_path(inputs).astype(np.float32)
    takes = (members.T @ levels.indicators(actions, count)).toarray()
    draws = sizes = takes.sum(1, keepdims=True)
    parents = np.zeros(len(takes), int)
    for children in (model.tree_.children_left, model.tree_.children_right):
        parents[children[children > 0]] = np.flatnonzero(children > 0)
    if task.log.clusters is not None:  # A whole cluster may have had one draw.
        clusters = (members.T @ levels.indicators(task.units.of_rows, len(task.units))) > 0
        draws = np.asarray(clusters.sum(1)).reshape(-1, 1)
        surprise = np.log(len(task.units) / _FALSE_ALARMS)
    is_shunned = (takes <= _MOST_STRAYS) & (draws * (takes / sizes)[parents] > surprise * (1 + takes))
    return members, takes, is_shunned | (takes[0] == 0)


def _in_a_gap(logged: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """Returns whether a sample `[N, M]` lies, in some dimension, far from every logged value."""
    found = np.zeros(choices.shape[:2], bool)
    for values, asked in zip(np.sort(logged, axis=0).T, np.moveaxis(choices, 2, 0), strict=True):
        above = np.searchsorted(values, asked).clip(max=len(values) - 1)
        distances = np.minimum(abs(values[above] - asked), abs(values[np.maximum(above - 1, 0)] - asked))
        found |= distances > _WIDEST_GAP * values.std()
    return found


def _far_from_the_logger(task: EvaluationTask, reach: float) -> np.ndarray:
    """Returns whether a sample `[N, M]` strays `reach` times as far from the logger's mean as any logged action did.

    A bell curve has no edge, and its model errs in some states. So that counts only where it is the policy's habit.
    """
    mean, noise = np.split(propensities.fitted(task).fitted, 2, axis=1)
    farthest = np.max(abs(task.log.actions[:, None] - mean) / noise)
    is_far = (abs(task.target.choices - mean) > reach * farthest * noise).any(2)
    return is_far & (is_far.mean() > _HABIT)


@of_the_rows
@per_log
def _as_choices(task: EvaluationTask) -> Change | None:
    if task.log.num_actions or len(np.unique(task.log.actions[:, 0])) > _MOST_SETTINGS:
        return None
    settings, counts = np.unique(task.log.actions, axis=0, return_counts=True)
    return functools.partial(_recast, settings) if len(settings) <= _MOST_SETTINGS and counts.min() > 1 else None


def _recast(settings: np.ndarray, task: EvaluationTask) -> tuple[Dataset, Target]:
    """One more action, which the log never takes, stands for every other value."""

    def chances(samples: np.ndarray) -> np.ndarray:
        matches = np.isclose(samples[:, :, None], settings, rtol=1e-6, atol=0).all(3)
        return np.dstack([matches, ~matches.any(2)]).mean(1, np.float32)

    actions = chances(task.log.actions[:, None]).argmax(1)
    log = dataclasses.replace(task.log, actions=actions, num_actions=len(settings) + 1, action_labels=None)
    target = task.target
    if target.is_logged:  # The model's draws fall between the settings.
        nearest = np.square(target.next_choices[:, :, None] - settings).sum(3).argmin(2)
        target = dataclasses.replace(target, next_choices=settings[nearest])
    return log, Target(chances(target.choices), chances(target.next_choices), target.is_logged, in_log_only=True)
