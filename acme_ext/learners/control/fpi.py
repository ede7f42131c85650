"""Least-squares policy iteration (Lagoudakis and Parr 2003), with pessimism (Jin et al. 2021)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tree
from scipy import special

from acme_ext.errors import check_range
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.loops import WholeLogLoop
from acme_ext.learners.control.regressions import Regressions, own_action
from acme_ext.networks.linear import LinearQ
from acme_ext.replay import InMemoryBatches

_MOST_ROWS, _ROWS_AT_ONCE = 400_000, 16_384
_LEAST_DISCOUNTING = 1e-4  # With none, a policy that never ends would have no value.


class FPILearner(Learner):
    """A step values the greedy policy on the whole log, which makes the next greedy policy a better one.

    Q is fitted in three parts. The reward and the chance of going on are fitted once, so a small cost and a rare
    ending are each seen without the noise of the other, or of the future. A coded category bears on the reward alone.
    """

    metric_names = ("td_loss",)

    def __init__(self, network: LinearQ, discount: float, dataset: InMemoryBatches, **options: Any) -> None:
        """Fits what does not depend on the policy, and resumes if there is a checkpoint."""
        super().__init__(dataset, **options)
        order = np.random.default_rng(self._seed).permutation(len(dataset.transitions.reward))
        counts_for = np.ones(len(order)) if dataset.sample_weights is None else dataset.sample_weights
        kept = np.sort(order[counts_for[order] > 0][:_MOST_ROWS])
        self._sample_weights = counts_for[kept]
        rows = tree.map_structure(lambda leaf: leaf.numpy()[kept], dataset.transitions)
        longest = max(1.0, rows.discount.max())  # A short step is discounted by less than γ.
        self._discount = min(check_range("discount", discount, 0, 1) * longest, 1 - _LEAST_DISCOUNTING)
        self._network = network
        self._rewards = rows.reward.astype(float)
        self._survival = rows.discount / float(longest)
        self._following = rows.next_observation
        self._next_features = np.nan_to_num(_in_chunks(network.basis, self._following))  # An end may hold anything.
        features = _in_chunks(network.basis, rows.observation)
        self._fit = Regressions(
            features, rows.action, network.basis.groups, network.reward.shape[1], self._sample_weights
        )
        categories = [each.numpy() for each in network.scaling.categories(rows.observation)]
        counts = [each.shape[0] for each in network.effects]
        weights, effects, variances = self._fit.with_effects(self._rewards, categories, counts)
        for variable, value in zip(
            [network.reward, *network.effects, *network.variances], [weights, *effects, *variances], strict=True
        ):
            variable.assign(value)
        self._effects = _effects(network, rows.observation, rows.action)
        network.survival.assign(self._fit.logistic(self._survival.astype(float)))
        network.whitening.assign(self._fit.whitening())
        self._track({"network": network})

    @functools.cached_property
    def _loop(self) -> WholeLogLoop:
        return WholeLogLoop(self._source, self._advance)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        network = self._network
        fit = self._fit
        features = self._next_features
        actions = _in_chunks(network, self._following).argmax(1)
        reward, survival = network.reward.numpy(), network.survival.numpy()
        next_reward = self._discount * (
            own_action(features, reward, actions) + _effects(network, self._following, actions)
        )
        next_survival = self._discount * special.expit(own_action(features, survival, actions))
        if self._survival.any():
            onward = features * next_survival[:, None], actions
            network.onward.assign(fit.least_squares(next_reward, self._survival.astype(float), onward))
        weights = network.onward.numpy()
        q_tm1 = fit.predict(reward) + self._effects + special.expit(fit.predict(survival)) * fit.predict(weights)
        v_t = next_reward + next_survival * own_action(features, weights, actions)
        loss = np.average((self._rewards + self._survival * v_t - q_tm1) ** 2, weights=self._sample_weights)
        network.noise.assign(np.sqrt(loss + 0.01 * q_tm1.var()))  # Even with no noise, an untried action is unknown.
        return {"td_loss": tf.constant(loss)}


def _effects(network: LinearQ, observations: Any, actions: np.ndarray) -> np.ndarray | int:
    """Returns what each row's coded categories add to the reward of its action."""
    pairs = zip(network.effects, network.scaling.categories(observations), strict=True)
    return sum(effects.numpy()[rows.numpy(), actions] for effects, rows in pairs)


def _in_chunks(function: Callable[[Any], tf.Tensor], observations: Any) -> np.ndarray:
    starts = range(0, len(tree.flatten(observations)[0]), _ROWS_AT_ONCE)
    parts = (tree.map_structure(lambda leaf, i=i: leaf[i : i + _ROWS_AT_ONCE], observations) for i in starts)
    return np.concatenate([function(part) for part in parts])
