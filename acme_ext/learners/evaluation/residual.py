"""What the learners share that differentiate the Bellman residual through both of its ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.soap import Soap
from acme_ext.learners.evaluation import moment_losses
from acme_ext.learners.evaluation.target_policy import Choice, TargetPolicy
from acme_ext.networks.variables import create_variables

PolicyNet = Callable[[Any], Any] | None


class ResidualLearner(Learner):
    """Learns the Q function of a fixed policy, with no target network.

    The networks run as at inference: the residual is a small difference of two Qs, so both must be the same function.

    Attributes:
      value_func: Maps `(observation, action)` to Q, `[B]` or `[B, 1]`.
      policy: Maps observations to actions, probabilities or a TFP distribution. If None, each batch holds that for
        its next observations, in `extras["next_action"]`.
      discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
    """

    def __init__(
        self, value_func: snt.Module, policy_net: PolicyNet, discount: float, dataset: batches.Source, **options: Any
    ) -> None:
        super().__init__(dataset, **options)
        self.value_func = value_func
        self.policy = policy_net
        self.discount = check_range("discount", discount, 0, 1)
        self._policy = TargetPolicy(policy_net, self.spec)
        create_variables(value_func, [self.spec.observation, self.spec.action])

    def _q(self, batch: Batch) -> tf.Tensor:
        """Returns Q(s, a) `[B]`."""
        return tf.reshape(self.value_func(batch.observation, batch.action), [-1])

    def _backup(self, batch: Batch, next_action: Choice) -> tf.Tensor:
        """Returns r + γ·d·Q(s', a') `[B]`."""
        following = self._policy.expect(self.value_func, batch.next_observation, next_action)
        return batch.reward + self.discount * batch.discount * tf.reshape(following, [-1])

    def _descend(self, optimizer: Soap, batch: Batch, draws: Sequence[tuple[Batch, Choice]]) -> Metrics:
        """Takes a step down the mean of δᵢ·δⱼ. Each draw is what follows the batch, with the policy's action there."""
        with tf.GradientTape() as tape:
            backups = tf.stack([self._backup(*draw) for draw in draws])
            loss = moment_losses.residual_product(backups - self._q(batch))
            objective = loss + losses.regularization(self.value_func)
        optimizer.apply(tape.gradient(objective, optimizer.targets))
        return {"loss": loss}
