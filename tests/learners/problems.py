"""Small logs and networks that the learners' tests share."""

import collections

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree
from acme import types

from acme_ext import Dataset
from acme_ext.learners import DFIVLearner

VARIANTS = ["difference", "next_feature"]
PLAIN = {"checkpoint": False, "jit_compile": False}

OLT = collections.namedtuple("OLT", "observation legal_actions terminal")
Sample = collections.namedtuple("Sample", "info data")
Info = collections.namedtuple("Info", "key probability table_size")


def random_log(rows=60, **changes):
    rng = np.random.default_rng(0)
    fields = {
        "observations": rng.normal(size=(rows, 2)).astype(np.float32),
        "actions": rng.integers(2, size=rows),
        "rewards": rng.normal(size=rows),
        "next_observations": rng.normal(size=(rows, 2)).astype(np.float32),
        "episode_lengths": [3] * (rows // 3),
        "terminated": np.arange(rows // 3) % 2 == 0,
        "num_actions": 2,
    }
    return Dataset(**fields | changes)


def coin(observation):
    return tf.nn.softmax(observation)


def dfiv(value_func, instrumental_feature, policy_net, dataset, **changes):
    options = {
        "discount": 0.9,
        "value_learning_rate": 1e-2,
        "instrumental_learning_rate": 1e-2,
        "value_reg": 0.0,
        "instrumental_reg": 0.0,
        "stage1_reg": 1e-3,
        "stage2_reg": 1e-3,
        "instrumental_iter": 1,
        "value_iter": 1,
        "checkpoint": False,
    }
    return DFIVLearner(value_func, instrumental_feature, policy_net, dataset=dataset, **options | changes)


def linear(weights, dtype=np.float32):
    """Returns x ↦ x·weights. On one-hot observations that is a table."""
    weights = np.asarray(weights, dtype)
    return snt.Linear(weights.shape[1], with_bias=False, w_init=lambda *_: tf.constant(weights))


class Replay:
    """Yields one NumPy batch for ever, in the shape of Reverb's, and keeps the priorities that it is sent."""

    def __init__(self, *columns, probability=None):
        data = types.Transition(*columns)
        rows = len(data.reward)
        self.keys = np.arange(rows, dtype=np.uint64) + np.uint64(2**63)
        probability = np.full(rows, 1 / rows) if probability is None else probability
        self.sample = Sample(Info(self.keys, probability, np.full(rows, rows)), data)
        self.element_spec = tree.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), self.sample)
        self.written = []

    def __iter__(self):
        while True:
            yield self.sample

    def mutate_priorities(self, table, updates):
        assert table == "priority_table"
        assert list(updates) == self.keys.tolist()
        self.written.append(list(updates.values()))


class Fixed(snt.Module):
    """Features with nothing to learn."""

    def __init__(self, function, size):
        super().__init__()
        self._function, self._size = function, size

    def feature_dim(self):
        return self._size

    def __call__(self, observation, action):
        return self._function(observation, action)
