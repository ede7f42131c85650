"""Small logs and networks that the learners' tests share."""

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.data import Dataset
from acme_ext.learners import DFIVLearner

VARIANTS = ["difference", "next_feature"]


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


class Fixed(snt.Module):
    """Features with nothing to learn."""

    def __init__(self, function, size):
        super().__init__()
        self._function, self._size = function, size

    def feature_dim(self):
        return self._size

    def __call__(self, observation, action):
        return self._function(observation, action)
