"""The networks that predict what follows a state and an action, and their losses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree
from scipy import special

from acme_ext.networks.stacked import StackedMLP
from acme_ext.ope.nuisances.model.outcomes import Outcomes

MEMBERS = 3

_LEAST_SPREAD = 0.01
_HEAVIEST_END = 6
_NEGLIGIBLE_ERROR = 0.01  # As a share of the variance that the linear regression leaves.


class Heads(NamedTuple):
    """A prediction.

    Attributes:
      means: Those of `Outcomes.targets` `[..., 1 + Q]`.
      spreads: The standard deviations of the quantities `[..., Q]`.
      survival: The log odds that the episode goes on `[..., 1]`.
      logits: Those of each factor `[..., K]`.
    """

    means: tf.Tensor
    spreads: tf.Tensor
    survival: tf.Tensor
    logits: tuple[tf.Tensor, ...]


class Ensemble(snt.Module):
    """Members that each learn without another fold of the episodes. They start as the linear regression."""

    def __init__(self, outcomes: Outcomes, hidden: Sequence[int], rng: np.random.Generator) -> None:
        super().__init__(name="ensemble")
        survival = outcomes.survival
        count = len(outcomes.states.quantities)
        odds = special.logit((survival.sum(dtype=float) + 0.01) / (len(survival) + 0.02))
        logits = [np.log(np.bincount(factor.labels, survival) + 0.01) for factor in outcomes.states.factors]
        bias = np.concatenate([np.zeros(1 + 2 * count), [odds], *(each - each.mean() for each in logits)])
        self.network = StackedMLP(MEMBERS, [outcomes.inputs.shape[1], *hidden], bias, rng)
        self._sizes = (1 + count, count, 1, *map(len, logits))
        self._end_weight = 1 / max(2 * float(np.std(survival == 0)), 1 / _HEAVIEST_END)  # In units of its spread.

    def __call__(self, inputs: tf.Tensor) -> Heads:
        """Returns each member's prediction `[M, B, ...]`."""
        means, log_spreads, survival, *logits = tf.split(self.network(inputs), list(self._sizes), axis=-1)
        spreads = _LEAST_SPREAD + tf.exp(tf.minimum(log_spreads, 5.0))
        return Heads(means, spreads, survival, tuple(logits))

    def loss(self, batch: Any) -> tf.Tensor:
        """Takes `Outcomes.transitions`: as many rows for each member in turn.

        The reward's loss is a plain square, since only its mean matters. A quantity's is its negative log likelihood
        times its spread, so that the easy rows do not starve the rest (β-NLL: Seitzer et al. 2022).
        """
        inputs, rewards, survival, following, extras = tree.map_structure(
            _by_member, (batch.observation, batch.reward, batch.discount, batch.next_observation, batch.extras)
        )
        heads = self(inputs)
        errors = (heads.means[..., 1:] - following) / heads.spreads
        surprises = (tf.square(errors) / 2 + tf.math.log(heads.spreads)) * tf.stop_gradient(heads.spreads)
        losses = tf.square(heads.means[..., 0] - rewards) + tf.reduce_sum(extras["weights"] * surprises, -1)
        losses += _cross_entropy(heads, survival, extras["labels"], self._end_weight)
        return tf.reduce_mean(extras["share"] * losses)

    def shrink(self, factors: np.ndarray) -> None:
        """Multiplies the means by these `[1 + Q]`."""
        last = self.network.layers[-1]
        last.assign(last * np.pad(factors, (0, last.shape[-1] - len(factors)), constant_values=1).astype(np.float32))


def held_out_loss(heads: Heads, outcomes: Outcomes, rows: np.ndarray) -> float:
    """Returns the negative log likelihood of some rows, in nats for each, given their prediction `[n, ...]`.

    Each quantity has one spread for all rows here. Otherwise a few overconfident rows would decide it.
    """
    weights = outcomes.weights[rows]
    squares = np.sum(weights * (heads.means - outcomes.targets[rows]) ** 2, 0) / np.maximum(weights.sum(0), 1e-9)
    labels = [factor.labels[rows] for factor in outcomes.states.factors]
    discrete = np.mean(_cross_entropy(heads, outcomes.survival[rows], labels))
    return float(np.log(squares + _NEGLIGIBLE_ERROR).sum() / 2 + discrete)


def _cross_entropy(heads: Heads, survival: Any, labels: Sequence[Any], end_weight: float = 1.0) -> tf.Tensor:
    """Returns each row's, for the end and the factors."""
    total = end_weight * tf.nn.sigmoid_cross_entropy_with_logits(survival, heads.survival[..., 0])
    for own, logits in zip(labels, heads.logits, strict=True):
        total += survival * tf.nn.sparse_softmax_cross_entropy_with_logits(own, logits)
    return total


def _by_member(rows: tf.Tensor) -> tf.Tensor:
    return tf.reshape(rows, [MEMBERS, rows.shape[0] // MEMBERS, *rows.shape[1:]])
