"""Q networks, actors and critics that take raw observations, and the policies made from them."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import check_count
from acme_ext.networks import modes
from acme_ext.networks.described import DescribedLayers, Hidden
from acme_ext.networks.layers import dense, heads
from acme_ext.networks.layers.actions import ActionBox, mask_illegal
from acme_ext.networks.layers.inputs import Encoder, Scaling
from acme_ext.networks.variables import SavedNames

_LOG_SCALE_RANGE = (-20.0, 2.0)  # As in the code of Haarnoja et al. (2018).


class _Network(snt.Module):
    """An encoder and hidden layers. They and the subclass's head all draw their weights from `_rng`."""

    saved_names = SavedNames(encoder="_encoder", hidden="_hidden", head="_head")

    def __init__(
        self,
        hidden_sizes: Hidden,
        scaling: Scaling | None,
        seed: dense.Seed,
        name: str | None,
        layer_norm: bool = False,
    ) -> None:
        super().__init__(name=name)
        self._rng = np.random.default_rng(seed)
        self._hidden: snt.Module
        if isinstance(hidden_sizes, Mapping):
            self._hidden = DescribedLayers(hidden_sizes, scaling, self._rng)
        else:
            self._encoder = Encoder(scaling, self._rng)
            sizes = [check_count("A width in hidden_sizes", size) for size in hidden_sizes]
            self._hidden = dense.hidden_layers(sizes, self._rng, tf.nn.relu, layer_norm)

    def _features(self, observation: Any, *columns: tf.Tensor, is_training: bool) -> tf.Tensor:
        if isinstance(self._hidden, DescribedLayers):
            return self._hidden(observation, *columns, is_training=is_training)
        return self._hidden(tf.concat([self._encoder(observation), *columns], axis=1))


class QNetwork(_Network):
    """Maps observations to Q-values or logits `[B, A]`. The illegal actions of an OLT get -1e9."""

    def __init__(
        self,
        num_actions: int,
        hidden_sizes: Hidden = (64, 64),
        *,
        dueling: bool = True,
        scaling: Scaling | None = None,
        seed: dense.Seed = 0,
        name: str | None = None,
    ) -> None:
        """`hidden_sizes` is the widths of ReLU layers, or a description as for `get_layer` with short type names only.

        `scaling` standardises the whole nest of an observation. Without it, columns are taken as they are.
        """
        super().__init__(hidden_sizes, scaling, seed, name)
        self._head = heads.q_head(num_actions, dueling, self._rng)

    def __call__(self, observation: Any, is_training: bool = False) -> tf.Tensor:
        return mask_illegal(self._head(self._features(observation, is_training=is_training)), observation)


class _BoundedNetwork(_Network):
    """A network for continuous actions, which it handles in their unit form."""

    def __init__(
        self,
        action_spec: Any,
        hidden_sizes: Hidden = (256, 256),
        *,
        scaling: Scaling | None = None,
        seed: dense.Seed = 0,
        name: str | None = None,
        layer_norm: bool = False,
    ) -> None:
        """`action_spec` gives the bounds of an action. `hidden_sizes` and `scaling` are as for `QNetwork`.

        With `layer_norm`, each of the layers whose widths are given ends with one.
        """
        super().__init__(hidden_sizes, scaling, seed, name, layer_norm)
        self._box = ActionBox(action_spec)
        self._head = heads.plain_head(self._num_outputs(), self._rng)

    @abc.abstractmethod
    def _num_outputs(self) -> int: ...


class PolicyNetwork(_BoundedNetwork):
    """Maps observations to float32 actions inside the bounds of `action_spec`."""

    def _num_outputs(self) -> int:
        return math.prod(self._box.shape)

    def __call__(self, observation: Any, is_training: bool = False) -> tf.Tensor:
        return self._box.from_unit(tf.tanh(self._head(self._features(observation, is_training=is_training))))


class SquashedGaussianPolicy(_BoundedNetwork):
    """The tanh of a Gaussian whose spread depends on the state. A plain call takes the tanh of its mean."""

    def _num_outputs(self) -> int:
        return 2 * math.prod(self._box.shape)

    def __call__(self, observation: Any, is_training: bool = False) -> tf.Tensor:
        return self._box.from_unit(tf.tanh(self.moments(observation, is_training)[0]))

    def moments(self, observation: Any, is_training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the Gaussian's mean and standard deviation `[B, K]`, before the tanh."""
        mean, log_scale = tf.split(self._head(self._features(observation, is_training=is_training)), 2, axis=1)
        return mean, tf.exp(tf.clip_by_value(log_scale, *_LOG_SCALE_RANGE))


class CriticNetwork(_BoundedNetwork):
    """Maps observations and continuous actions, which it scales by their bounds, to Q-values `[B]`."""

    def _num_outputs(self) -> int:
        return 1

    def __call__(self, observation: Any, action: tf.Tensor, is_training: bool = False) -> tf.Tensor:
        features = self._features(observation, self._box.to_unit(action), is_training=is_training)
        return tf.squeeze(self._head(features), axis=1)


class GreedyPolicy(snt.Module):
    """Takes the legal action with the highest Q-value, as int32 `[B]`. Its snapshot also offers `q_values`."""

    saved_names = SavedNames(network="_network")

    def __init__(self, network: snt.Module, name: str | None = None) -> None:
        super().__init__(name=name)
        self._network = network

    @classmethod
    def in_units(cls, network: snt.Module, reward_scale: float) -> GreedyPolicy:
        """Takes a network that learned from rewards divided by `reward_scale`, and undoes that in `q_values`."""
        return cls(snt.Sequential([network, lambda values: reward_scale * values]))

    def __call__(self, observation: Any) -> tf.Tensor:
        return tf.argmax(self.q_values(observation), axis=1, output_type=tf.int32)

    def q_values(self, observation: Any) -> tf.Tensor:
        """Returns `[B, A]`, with -1e9 for illegal actions."""
        return mask_illegal(modes.call(self._network, observation), observation)

    def snapshot_functions(self) -> dict[str, Callable[..., tf.Tensor]]:
        return {"q_values": self.q_values}


class CategoricalPolicy(snt.Module):
    """Takes the legal action with the highest logit. Its snapshot also offers `probabilities` and `sample`."""

    saved_names = SavedNames(network="_network")

    def __init__(self, network: snt.Module, name: str | None = None) -> None:
        super().__init__(name=name)
        self._network = network

    def __call__(self, observation: Any) -> tf.Tensor:
        return tf.argmax(self._logits(observation), axis=1, output_type=tf.int32)

    def probabilities(self, observation: Any) -> tf.Tensor:
        """Returns `[B, A]`, with 0 for illegal actions."""
        return tf.nn.softmax(self._logits(observation))

    def sample(self, observation: Any, seed: tf.Tensor) -> tf.Tensor:
        """Draws int32 actions `[B]` that depend only on `seed`, a pair of integers."""
        return tf.random.stateless_categorical(self._logits(observation), 1, seed, tf.int32)[:, 0]

    def snapshot_functions(self) -> dict[str, Callable[..., tf.Tensor]]:
        return {"probabilities": self.probabilities, "sample": self.sample}

    def _logits(self, observation: Any) -> tf.Tensor:
        return mask_illegal(modes.call(self._network, observation), observation)


class GaussianPolicy(snt.Module):
    """Returns a policy's action and a learned standard deviation, which starts at a quarter of the actions' range."""

    saved_names = SavedNames(mean="_mean")

    def __init__(self, mean: snt.Module, spec: Any, name: str | None = None) -> None:
        super().__init__(name=name)
        self._mean = mean
        box = ActionBox(spec)
        span = np.broadcast_to(spec.maximum - spec.minimum, box.shape)
        self.log_scale = tf.Variable(np.log(np.where(span > 0, span, 1) / 4), dtype=tf.float32)

    def __call__(self, observation: Any, is_training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        mean = tf.cast(modes.call(self._mean, observation, is_training=is_training), tf.float32)
        return mean, tf.exp(self.log_scale) + tf.zeros_like(mean)


def state_value(hidden_sizes: Hidden, **options: Any) -> snt.Module:
    """Returns a network from observations to V `[B, 1]`. `options` are those of `QNetwork`."""
    # Inside a list, an observation's mask is only more columns, and is not applied to the one output.
    return snt.Sequential([lambda each: [each], QNetwork(1, hidden_sizes, dueling=False, **options)])
