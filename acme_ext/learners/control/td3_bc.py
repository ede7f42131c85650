"""TD3+BC (Fujimoto and Gu 2021): TD3, with a policy that is held near the logged actions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.batches import Batch
from acme_ext.learners.common.optimizers import LearningRate
from acme_ext.learners.control import networks
from acme_ext.learners.control.td3 import TD3Learner

_ALPHA = 2.5  # The paper's weight of Q against the cloning term.


class TD3BCLearner(TD3Learner):
    """Learns continuous control from a log. The distance to the logged action is in half-ranges of its bounds."""

    def __init__(
        self,
        policy_network: snt.Module,
        critic_networks: Sequence[snt.Module],
        discount: float,
        dataset: batches.Source,
        *,
        action_spec: Any,
        learning_rate: LearningRate = 3e-4,
        target_update_rate: float = 0.005,
        conservative_weight: float = 1.0,
        target_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        policy_update_period: int = 2,
        **options: Any,
    ) -> None:
        """Takes the arguments of `TD3Learner`, and `conservative_weight`.

        That is the weight of cloning against Q, which is scaled by its own mean size. The paper's alpha is 2.5 divided
        by it. 0 is plain TD3, and a large one clones the log.
        """
        self._alpha = _ALPHA / max(check_range("conservative_weight", conservative_weight, 0), 1e-6)
        super().__init__(
            policy_network,
            critic_networks,
            discount,
            dataset,
            action_spec=action_spec,
            learning_rate=learning_rate,
            target_update_rate=target_update_rate,
            target_noise=target_noise,
            target_noise_clip=target_noise_clip,
            policy_update_period=policy_update_period,
            **options,
        )

    def _policy_loss(self, batch: Batch, action: tf.Tensor) -> tf.Tensor:
        q = networks.critic_value(self._critics.online[0], batch.observation, action)
        distance = tf.reduce_mean(tf.square(self._box.to_unit(action) - self._box.to_unit(batch.action)))
        return distance - self._alpha * losses.relative_mean(q)
