"""Builds and calls the networks that a control learner is given, and refuses those that do not fit its data."""

from __future__ import annotations

from typing import Any

import sonnet as snt
import tensorflow as tf
from acme import types

from acme_ext.errors import InputError
from acme_ext.learners.common import losses
from acme_ext.networks import modes
from acme_ext.networks.layers.actions import mask_illegal
from acme_ext.networks.variables import create_variables


def build_q_network(network: snt.Module, spec: types.Transition) -> None:
    """Builds a network that gives one value for each discrete action."""
    if not spec.action.dtype.is_integer or spec.action.shape.num_elements() != 1:
        raise InputError(
            f"The actions are {_describe(spec.action)}, but this learner needs one integer a step. "
            "For continuous actions use DDPGLearner or TD3BCLearner."
        )
    output = create_variables(network, [spec.observation])
    if not isinstance(output, tf.TensorSpec) or output.shape.rank != 1:
        raise InputError(f"The Q network returns {_describe(output)} for each row. Make it return [B, actions].")


def check_continuous(spec: types.Transition) -> None:
    """Refuses discrete actions."""
    if not spec.action.dtype.is_floating:
        raise InputError(
            f"The actions are {_describe(spec.action)}, but this learner needs floats. "
            "For discrete actions use DQNLearner or CQLLearner."
        )


def build_policy(network: snt.Module, spec: types.Transition) -> tf.TensorSpec:
    """Builds a network that gives a continuous action, and returns the spec of that action."""
    check_continuous(spec)
    output = create_variables(network, [spec.observation])
    if not isinstance(output, tf.TensorSpec) or output.shape != spec.action.shape:
        raise InputError(
            f"The policy returns {_describe(output)} for each row, but an action is {_describe(spec.action)}. "
            "Make it return one action a row."
        )
    return output


def build_critic(network: snt.Module, observation_spec: Any, action_spec: tf.TensorSpec) -> None:
    """Builds a network that gives one value for an observation and an action."""
    output = create_variables(network, [observation_spec, action_spec])
    if not isinstance(output, tf.TensorSpec) or output.shape.num_elements() != 1:
        raise InputError(f"The critic returns {_describe(output)} for each row. Make it return [B] or [B, 1].")


def critic_value(critic: snt.Module, observation: Any, action: tf.Tensor, is_training: bool = False) -> tf.Tensor:
    """Returns a critic's output as float32 `[B]`: a `[B, 1]` would broadcast against rewards with no error."""
    return tf.reshape(tf.cast(modes.call(critic, observation, action, is_training=is_training), tf.float32), [-1])


def build_action_value(network: snt.Module, spec: types.Transition) -> None:
    """Builds a Q network if the actions are discrete, and otherwise a critic."""
    if spec.action.dtype.is_integer:
        build_q_network(network, spec)
    else:
        build_critic(network, spec.observation, spec.action)


def action_value(network: snt.Module, observation: Any, action: tf.Tensor, is_training: bool = False) -> tf.Tensor:
    """Returns Q `[B]` from either of those."""
    if action.dtype.is_integer:
        return losses.at(tf.cast(modes.call(network, observation, is_training=is_training), tf.float32), action)
    return critic_value(network, observation, action, is_training)


def imitation_loss(policy: snt.Module, observation: Any, action: tf.Tensor) -> tf.Tensor:
    """Returns minus each action's log likelihood `[B]`, or its squared distance from a policy with no spread."""
    output = modes.call(policy, observation, is_training=True)
    if action.dtype.is_integer:
        return losses.cross_entropy(mask_illegal(output, observation), action)
    if isinstance(output, tuple):
        return losses.gaussian_nll(output[0], output[1], tf.cast(action, tf.float32))
    return tf.reduce_sum(tf.reshape(tf.square(output - tf.cast(action, tf.float32)), [tf.shape(action)[0], -1]), 1)


def _describe(spec: Any) -> str:
    return f"{spec.dtype.name}{spec.shape.as_list()}" if isinstance(spec, tf.TensorSpec) else "no single tensor"
