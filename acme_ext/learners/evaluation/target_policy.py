"""The policy under evaluation as the learners see it: what it does in each next state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf
import tree
from acme import types

from acme_ext.errors import InputError
from acme_ext.networks.variables import create_variables, get_input_signature

Choice: TypeAlias = tf.Tensor
"""Probabilities `[B, A]` over discrete actions, or one action for each row."""


class TargetPolicy:
    """Takes next actions from a network called in the graph, or from the batch's `extras["next_action"]`.

    Either gives integers `[B]` or probabilities `[B, A]` for discrete actions, and `[B, K]` or M samples `[B, M, K]`
    for continuous ones. A network may also return a TFP distribution.
    """

    def __init__(self, network: Callable[[Any], Any] | None, spec: types.Transition) -> None:
        if network is None and not (isinstance(spec.extras, dict) and "next_action" in spec.extras):
            raise InputError("There is no policy to evaluate. Pass policy_net, or put `next_action` in the extras.")
        self._network = network
        self._action_spec = spec.action
        if isinstance(network, tf.Module) and get_input_signature(network) is None:
            create_variables(network, [spec.observation])
        if network is not None:
            self._check(network(tree.map_structure(lambda s: tf.ones([2, *s.shape], s.dtype), spec.observation)))

    def _check(self, output: Any) -> None:
        """Tries the network once outside the graph, because XLA drops assertions."""
        if not tf.is_tensor(output):
            return
        if not self._is_probabilities(output):
            shape = output.shape[1:]
            wanted = self._action_spec.shape
            samples = self._action_spec.dtype.is_floating and shape[1:] == wanted
            if not samples and shape.num_elements() != wanted.num_elements():
                raise InputError(
                    f"policy_net returns shape {shape.as_list()} for each row, but an action has shape "
                    f"{wanted.as_list()}. Return one action a row, or probabilities as floats."
                )
        elif tf.reduce_any(output < 0) or tf.reduce_any(abs(tf.reduce_sum(output, -1) - 1) > 1e-3):
            raise InputError(
                f"policy_net returns {output[0].numpy()}, which are not probabilities. "
                "End it with tf.nn.softmax if they are logits, or with tf.argmax if they are Q-values."
            )

    def _is_probabilities(self, choice: Choice) -> bool:
        return self._action_spec.dtype.is_integer and choice.dtype.is_floating

    def choose(self, batch: types.Transition, seed: tf.Tensor) -> Choice:
        """Returns what the policy does in the batch's next states."""
        output = batch.extras["next_action"] if self._network is None else self._network(batch.next_observation)
        if not tf.is_tensor(output):
            if type(output).__name__ in ("Categorical", "OneHotCategorical"):
                return output.probs_parameter()
            output = output.sample(seed=tf.cast(seed, tf.int32))
        if self._is_probabilities(output):
            return output
        if output.shape.rank == self._action_spec.shape.rank + 2:
            output = tf.gather(output, seed[1] % output.shape[1], axis=1)
        return tf.reshape(tf.cast(output, self._action_spec.dtype), [-1, *self._action_spec.shape])

    def expect(self, function: Callable[[Any, tf.Tensor], tf.Tensor], observation: Any, choice: Choice) -> tf.Tensor:
        """Returns the mean of `function(observation, action)` over the choice: exactly, if it is probabilities."""
        if not self._is_probabilities(choice) or getattr(function, "takes_probabilities", False):
            return function(observation, choice)
        total = 0.0
        for action, chance in enumerate(tf.unstack(tf.cast(choice, tf.float32), axis=1)):
            actions = tf.fill([tf.shape(chance)[0], *self._action_spec.shape], tf.cast(action, self._action_spec.dtype))
            values = function(observation, actions)
            total += tf.reshape(chance, [-1] + [1] * (values.shape.rank - 1)) * values
        return total
