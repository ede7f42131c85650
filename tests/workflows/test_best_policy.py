import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

from acme_ext.networks import create_variables
from acme_ext.workflows.train import testing
from acme_ext.workflows.train.online.best_policy import BestPolicy


@pytest.mark.parametrize(("keep", "kept"), [(None, 5), ("last", 3)])
def test_keeps_the_weights_of_the_best_test_and_always_tries_the_last_step(keep, kept):
    policy, one = snt.Linear(1, with_bias=False), np.ones((1, 1), np.float32)
    create_variables(policy, [tf.TensorSpec([1])])
    best = BestPolicy(policy, lambda tried: {"test_return": float(tried(one)[0, 0])}, 5000, testing.Testing(keep=keep))
    rows = []
    for weight, before, after in [(9, 0, 1500), (2, 1500, 2100), (5, 2100, 4000), (3, 4000, 5000)]:
        policy.w.assign([[weight]])
        rows.append(best.challenge(before, after).get("test_return"))
        assert best.network(one) == weight or before == 4000
    assert rows == [None, 2, 5, 3]
    assert best.network(one) == kept
