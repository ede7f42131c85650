"""The networks that our learners and their TensorFlow rivals share."""

from __future__ import annotations

from collections.abc import Callable

import acme
import sonnet as snt
import tensorflow as tf

from acme_ext import networks
from acme_ext.networks.layers import dense
from benchmarks.speed import work as shared


def target_policy(work: shared.Work) -> Callable[[tf.Tensor], tf.Tensor]:
    """Returns the greedy policy of an untrained Q network, which is what the peer evaluates too."""
    network = snt.nets.MLP([*work.hidden, shared.NUM_ACTIONS])
    return lambda observation: tf.argmax(network(tf.convert_to_tensor(observation)), 1, tf.int32)


class ActionValue(snt.Module):
    """Q(s, a), from a network with an output for each action."""

    def __init__(self, work: shared.Work) -> None:
        super().__init__()
        self._network = networks.QNetwork(shared.NUM_ACTIONS, work.hidden, dueling=False)

    def __call__(self, observation: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._network(observation) * tf.one_hot(action, shared.NUM_ACTIONS), axis=1)


class Features(snt.Module):
    """The last hidden layer of a network of the observation and the action, and a constant."""

    def __init__(self, work: shared.Work, seed: int) -> None:
        super().__init__()
        self._network, self._size = dense.hidden_layers(work.hidden, seed, tf.nn.relu), work.hidden[-1] + 1

    def feature_dim(self) -> int:
        return self._size

    def __call__(self, observation: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        hidden = self._network(tf.concat([observation, tf.one_hot(action, shared.NUM_ACTIONS)], axis=1))
        return tf.pad(hidden, [[0, 0], [0, 1]], constant_values=1)


def stepper(loop: acme.EnvironmentLoop) -> Callable[[int], int]:
    """Plays until learning is about to start. Returns a function that plays at least so many steps, and counts them."""

    def play(steps: int) -> int:
        done = 0
        while done < steps:
            done += loop.run_episode()["episode_length"]
        return done

    play(shared.MIN_OBSERVATIONS)
    return play
