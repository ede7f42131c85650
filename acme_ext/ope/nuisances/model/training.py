"""Trains one of the model's networks, with a curve and checkpoints, and keeps the weights that held-out rows favour."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tree
from acme import types

from acme_ext.learners.common.optimizers import annealed
from acme_ext.learners.common.targets import update_target
from acme_ext.learners.evaluation.supervised import SupervisedLearner
from acme_ext.ope.nuisances.neural import checkpoints
from acme_ext.ope.options import SHARED
from acme_ext.ope.task import EvaluationTask
from acme_ext.replay import InMemoryBatches

_RECIPE = 1  # Fits are a cache. Raising this discards those that an earlier recipe left in a run folder.
_LOOKS = 8
_STEPS_AT_ONCE = 100  # A fit can save, and stop, only between calls.
_WEIGHT_DECAY = 0.04


class MemberBatches(InMemoryBatches):
    """Each batch holds as many rows for each member in turn, from those that the member may see."""

    def __init__(self, transitions: types.Transition, weights: np.ndarray, rows_each: int) -> None:
        """Takes how often each member draws each row `[M, N]`."""
        super().__init__(transitions, len(weights) * rows_each)
        pools = [np.repeat(np.arange(len(each)), each) for each in weights]
        self._pool = tf.constant(np.concatenate(pools), tf.int32)
        sizes = np.array([len(each) for each in pools])
        self._starts = np.repeat(np.cumsum(sizes) - sizes, rows_each)
        self._sizes = np.repeat(sizes, rows_each)

    def sample(self, arrays: tuple[types.Transition, tf.Tensor], seed: tf.Tensor) -> types.Transition:
        transitions, pool = arrays
        draws = tf.random.stateless_uniform(self._sizes.shape, seed, 0, tf.int64.max, tf.int64)
        rows = tf.gather(pool, draws % self._sizes + self._starts)
        return tree.map_structure(lambda leaf: tf.gather(leaf, rows), transitions)


def train(
    task: EvaluationTask,
    name: str,
    network: Any,
    batches: InMemoryBatches,
    *,
    steps: int,
    rate: float,
    held_out_loss: Callable[[], float],
) -> np.ndarray:
    """Trains a module on its `loss`, or resumes that. Returns the held-out losses at even steps from first to last."""
    monitor = task.options.monitor.shared()
    learner = SupervisedLearner(
        network,
        network.loss,
        batches,
        learning_rate=annealed(rate, steps),
        weight_decay=_WEIGHT_DECAY,
        period=int(np.clip(steps // 30, 15, 60)),
        seed=task.options.seed,
        checkpoint=False,
    )
    best = copy.deepcopy(network)
    losses = tf.Variable(np.full(_LOOKS + 1, held_out_loss()), trainable=False)
    state = {"learner": learner, "best": best, "losses": losses}
    checkpointer = checkpoints.resume(task.options, SHARED, name, f"v{_RECIPE}-{task.log.fingerprint()[:12]}", state)
    monitor.start(name, learner.num_steps, learner.num_steps == steps)
    looks = np.linspace(0, steps, _LOOKS + 1, dtype=int)
    marks = np.union1d(looks, np.arange(0, steps, _STEPS_AT_ONCE))
    for start, stop in itertools.pairwise(marks[marks >= learner.num_steps].tolist()):
        learner.run(stop - start)
        if stop in looks:
            loss = held_out_loss()
            monitor.record(name, {"steps": stop, "held_out_loss": loss})
            if loss < np.min(losses):
                update_target(best, network)
            losses.assign(np.where(looks == stop, loss, losses))
        checkpoints.pause(checkpointer, monitor, "model", 0.8 * stop / steps)
        if stop == steps:
            checkpointer.save(force=True)
    update_target(network, best)
    batches.close()
    return losses.numpy()
