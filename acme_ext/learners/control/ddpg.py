"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree
from acme import types
from acme.utils import counting, loggers

from acme_ext.errors import InputError, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import LearningRate, make_optimizer
from acme_ext.learners.common.priorities import Exponent, Priorities
from acme_ext.learners.common.targets import Targets
from acme_ext.learners.control import networks
from acme_ext.networks import modes
from acme_ext.networks.compiled import compile_flat
from acme_ext.networks.variables import trainable_variables

# As in Acme.
_LEARNING_RATE = 1e-4
_MAX_GRADIENT_NORM = 40.0
_MAX_SLOPE = 1.0


class DDPGLearner(Learner):
    """Learns a critic, and a deterministic policy that climbs it. It takes the arguments of Acme's learner.

    It snapshots `policy` and `critic`, each behind the observation network.
    """

    metric_names = ("critic_loss", "policy_loss")

    def __init__(
        self,
        policy_network: snt.Module,
        critic_network: snt.Module,
        target_policy_network: snt.Module,
        target_critic_network: snt.Module,
        discount: float,
        target_update_period: int,
        dataset: batches.Source,
        observation_network: Callable[[Any], Any] | None = None,
        target_observation_network: Callable[[Any], Any] | None = None,
        policy_optimizer: snt.Optimizer | None = None,
        critic_optimizer: snt.Optimizer | None = None,
        clipping: bool = True,
        counter: counting.Counter | None = None,
        logger: loggers.Logger | None = None,
        checkpoint: bool = True,
        *,
        target_update_rate: float = 1.0,
        policy_learning_rate: LearningRate | None = None,
        critic_learning_rate: LearningRate | None = None,
        importance_sampling_exponent: Exponent = 0.0,
        replay_client: Any = None,
        **options: Any,
    ) -> None:
        """Builds the networks, sets the targets equal to them, and resumes if there is a checkpoint.

        Args:
          policy_network: Maps observations to actions.
          critic_network: Maps `(observation, action)` to Q, `[B]` or `[B, 1]`.
          target_policy_network: A deep copy of the policy.
          target_critic_network: A deep copy of the critic.
          discount: Multiplies the batch's own discount, which for n-step transitions holds the other n - 1 factors.
          target_update_period: The number of steps from one move of the targets to the next.
          dataset: See `Learner`.
          observation_network: A module or function that comes before both networks. Only the critic's loss trains it.
          target_observation_network: Its target. By default a deep copy.
          policy_optimizer: A Sonnet optimiser to use instead of Adam.
          critic_optimizer: Likewise.
          clipping: Whether to shorten each row's dQ/da to a norm of 1, and each network's gradient to 40.
          counter: See `Learner`.
          logger: See `Learner`.
          checkpoint: See `Learner`.
          target_update_rate: The share of the way that the targets move. For soft targets, use a period of 1.
          policy_learning_rate: Adam's, by default 1e-4.
          critic_learning_rate: Likewise.
          importance_sampling_exponent: How far to undo the bias of prioritised sampling in the critic's loss: a number,
            or a function of the number of steps.
          replay_client: Gets each sampled row's absolute TD error as its new priority.
          **options: The other options of `Learner`.
        """
        super().__init__(dataset, counter=counter, logger=logger, checkpoint=checkpoint, **options)
        if policy_optimizer is not None and policy_optimizer is critic_optimizer:
            raise InputError("policy_optimizer and critic_optimizer are one object. Give each network its own.")
        self._priorities = Priorities(replay_client, importance_sampling_exponent, self._steps)
        self._discount = check_range("discount", discount, 0, 1)
        self._max_slope = _MAX_SLOPE if clipping else None
        self._encoder = observation_network or _unchanged
        self._target_encoder = target_observation_network or copy.deepcopy(self._encoder)
        self._policy = policy_network
        self._target_policy = target_policy_network
        self._critic = critic_network
        self._target_critic = target_critic_network

        policy, critic = self._build(self._encoder, policy_network, critic_network)
        target_policy, target_critic = self._build(self._target_encoder, target_policy_network, target_critic_network)
        self._targets = Targets(
            [target_policy, target_critic], [policy, critic], target_update_period, target_update_rate
        )
        self.sync_targets()
        max_norm = _MAX_GRADIENT_NORM if clipping else None
        self._policy_optimizer, self._critic_optimizer = (
            make_optimizer(trainable_variables(network), rate, optimizer, max_norm, default_rate=_LEARNING_RATE)
            for network, rate, optimizer in (
                (policy_network, policy_learning_rate, policy_optimizer),
                (critic, critic_learning_rate, critic_optimizer),
            )
        )
        self._regularized = critic
        self._aliases = {"critic": critic_network}  # As in Acme, it is served without the observation network.
        self._track(
            {"policy": policy, "critic": critic},
            target_policy=target_policy,
            target_critic=target_critic,
            policy_optimizer=self._policy_optimizer,
            critic_optimizer=self._critic_optimizer,
        )

    def sync_targets(self) -> None:
        """Sets the targets equal to the online networks, as is due after those were given other weights."""
        self._targets.move(1.0)

    def td_error(self, transition: types.Transition) -> float:
        """Returns the TD error of one unbatched transition, as a priority to enter replay with. It changes nothing."""
        leaves = zip(tree.flatten(transition), tree.flatten(self.spec), strict=True)
        return self._error_of([np.asarray(leaf, spec.dtype.as_numpy_dtype)[None] for leaf, spec in leaves]).item()

    @functools.cached_property
    def _error_of(self) -> Callable[[list[np.ndarray]], np.ndarray]:
        def error(*leaves: tf.Tensor) -> tf.Tensor:
            row = batches.as_float32(tree.unflatten_as(self.spec, leaves))
            action = tf.cast(row.action, self._action_dtype)
            q_tm1 = networks.critic_value(self._critic, modes.call(self._encoder, row.observation), action)
            q_t = self._next_value(row.next_observation)
            return losses.td_error(q_tm1, row.reward, self._discount * row.discount, q_t)

        return compile_flat(error, [tf.TensorSpec([1, *spec.shape], spec.dtype) for spec in tree.flatten(self.spec)])

    def _next_value(self, observation: Any) -> tf.Tensor:
        o_t = modes.call(self._target_encoder, observation)
        return networks.critic_value(self._target_critic, o_t, modes.call(self._target_policy, o_t))

    def _build(self, encoder: Callable[[Any], Any], policy: snt.Module, critic: snt.Module) -> list[snt.Module]:
        whole_policy, whole_critic = _Encoded(encoder, policy), _Encoded(encoder, critic)
        action = networks.build_policy(whole_policy, self.spec)
        networks.build_critic(whole_critic, self.spec.observation, action)
        self._action_dtype = action.dtype
        return [whole_policy, whole_critic]

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        with tf.GradientTape(persistent=True) as tape:
            o_tm1 = modes.call(self._encoder, batch.observation, is_training=True)
            o_fixed = tree.map_structure(tf.stop_gradient, o_tm1)
            action = modes.call(self._policy, o_fixed, is_training=True)
            q_tm1 = networks.critic_value(self._critic, o_tm1, tf.cast(batch.action, action.dtype), is_training=True)
            q_policy = networks.critic_value(self._critic, o_fixed, action)
            with tape.stop_recording():
                self._targets.prime(self._steps)
                q_t = self._next_value(batch.next_observation)
                slope = tape.gradient(q_policy, action, unconnected_gradients="zero")
            error = losses.td_error(q_tm1, batch.reward, self._discount * batch.discount, q_t)
            critic_loss = tf.reduce_mean(batch.weight * losses.huber(error, None))
            critic_objective = critic_loss + losses.regularization(self._regularized)
            policy_objective = losses.policy_gradient(action, slope, self._max_slope)
            policy_objective += losses.regularization(self._policy)
        critic_gradients = tape.gradient(critic_objective, self._critic_optimizer.targets)
        policy_gradients = tape.gradient(policy_objective, self._policy_optimizer.targets)
        self._critic_optimizer.apply(critic_gradients)
        self._policy_optimizer.apply(policy_gradients)
        self._targets.follow(self._steps + 1)
        return {"critic_loss": critic_loss, "policy_loss": -tf.reduce_mean(q_policy), "priorities": tf.abs(error)}


class _Encoded(snt.Module):
    """A network behind the observation network. Its variables come in that order, which `VariableClient` relies on."""

    def __init__(self, encoder: Callable[[Any], Any], network: snt.Module) -> None:
        super().__init__(name="encoded")
        self.encoder = encoder
        self.network = network

    def __call__(self, observation: Any, *action: tf.Tensor) -> tf.Tensor:
        return modes.call(self.network, modes.call(self.encoder, observation), *action)


def _unchanged(observation: Any) -> Any:
    return observation
