"""Brings a fit on a sample of the episodes to bear on all of them, one part at a time.

The start values are averaged over every episode, and corrected by the mean of ω·δ over every row. That is one Newton
step from the sample's solve toward the whole log's. What it leaves is the error of Q times the error of ω.
"""

from __future__ import annotations

import threading

import numpy as np

from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.q_on_log import FittedQ, mean_of_members
from acme_ext.ope.task import EvaluationTask

_ONE_AT_A_TIME = threading.Lock()  # Each pass holds a part of the log in memory.


def fitted_value(task: EvaluationTask, q: FittedQ) -> Measurement:
    """Returns what `q_on_log.fitted_value` does for a log in memory."""
    assert task.stream is not None
    count, seen, unbalanced = task.num_units, 0, 0.0
    episodes, rows = np.zeros((2, count))
    starts, corrections = np.zeros((2, len(q.members), count))
    with _ONE_AT_A_TIME:
        for part in task.parts():
            task.options.monitor.advance("whole log", seen / task.stream.num_episodes)
            episode_units = (seen + np.arange(part.log.num_episodes) % part.num_logged) % count
            row_units, members = episode_units[part.log.episode_indices[part.sources]], q.on(part)
            seen += part.num_logged
            episodes += np.bincount(episode_units, minlength=count)
            rows += np.bincount(row_units, minlength=count)
            starts += [np.bincount(episode_units, member.start_values, count) for member in members]
            corrections += [np.bincount(row_units, member.errors, count) for member in members]
            unbalanced += float(np.mean([member.unbalanced.sum() for member in members]))
    terms = [(starts, episodes), (corrections, rows)]
    values = np.sum([sums.sum(1) / counts.sum() for sums, counts in terms], axis=0)
    influence = np.sum([_influence(sums.mean(0), counts) for sums, counts in terms], axis=0)
    return mean_of_members(values.tolist(), influence, (unbalanced / rows.sum()) ** 2)


def _influence(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns each unit's share of the error in the mean `sums.sum() / counts.sum()`."""
    return (sums - counts * sums.sum() / counts.sum()) / counts.sum()
