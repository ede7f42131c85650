"""A task whose state has grown by what the log's history adds, and the nuisances for it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.data.truncation.completion import borrow_again
from acme_ext.ope.cache import per_log
from acme_ext.ope.nuisances.history.memory import Memory
from acme_ext.ope.nuisances.history.selection import Finding, findings, reward_residuals
from acme_ext.ope.target import Target
from acme_ext.ope.task import Change, EvaluationTask


def with_history(task: EvaluationTask) -> EvaluationTask:
    """Returns the same question about the larger state, or the very task if nothing was found."""
    return _with(task, "all", findings(task))


def with_cut_steps_mended(task: EvaluationTask) -> EvaluationTask:
    """Where earlier actions move the next features, has each cut step borrow from one with a like history."""
    if task.stream is not None:
        return task
    change = _mending(task.origin if task.origin and task.origin.log is task.log else task)
    return task if change is None else task.recast(change)


def parts(task: EvaluationTask) -> list[EvaluationTask]:
    """Returns questions whose values add up to the task's. The last has the whole state.

    Another policy leaves quite another history, so a ratio of whole states is noisy. That is a waste where the history
    moves only the reward, since most of the noise is in who leaves. The reward is then split. The part that the
    features explain is valued without those summaries. Only the small remainder needs the whole state.
    """
    found = findings(task)
    lasting = [each for each in found if each.bears_on_the_future or not each.summary.follows_actions]
    if len(lasting) == len(found):
        return [with_history(task)]
    explained, left = (task.asking(name, log=log, stream=None) for name, log in _split(task).items())
    return [_with(explained, "lasting", lasting), _with(left, "all", found)]


def trend_beyond_the_log(task: EvaluationTask, steps_beyond: float) -> float:
    """Returns how far the value could move if the later half of a trend came again, for so many discounted steps."""
    total = 0.0
    for each in findings(task):
        if (readings := each.summary.trend) is not None:
            effects = each.summary.probes() @ each.coefficients[:, 0]
            is_late = readings >= (readings.min() + readings.max()) / 2
            if np.ptp(readings[is_late]) > 0:
                total += abs(np.polyfit(readings[is_late], effects[is_late], 1)[0]) * np.ptp(readings[is_late])
    return total * steps_beyond


def _with(task: EvaluationTask, key: str, found: Sequence[Finding]) -> EvaluationTask:
    if not found:
        return task
    return task.remembering(task.log_cache.get((Memory, key), lambda: Memory.join([each.memory for each in found])))


@per_log
def _mending(task: EvaluationTask) -> Change | None:
    found = [each.memory for each in findings(task) if each.bears_on_the_future and each.summary.follows_actions]
    cut_rows = np.flatnonzero(task.units.sources != np.arange(task.log.num_transitions))
    if not (found and cut_rows.size):
        return None
    return functools.partial(_leading_to, borrow_again(task.log, cut_rows, Memory.join(found).now))


def _leading_to(next_observations: Nest, task: EvaluationTask) -> tuple[Dataset, Target]:
    log = dataclasses.replace(task.log, next_observations=next_observations)
    if task.policy.is_logged or task.target.in_log_only:
        return log, task.target
    return log, Target.run(task.policy, log, task.options.seed, task.action_spec)


@per_log
def _split(task: EvaluationTask) -> dict[str, Dataset]:
    left = reward_residuals(task)
    rewards = {"explained": task.log.rewards - left, "left": left}
    return {name: dataclasses.replace(task.log, rewards=own) for name, own in rewards.items()}
