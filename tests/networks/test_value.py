import numpy as np
import pytest
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.learners import FQELearner
from acme_ext.networks import StateActionFeatures, ValueFunction
from acme_ext.saving import load_snapshot
from tests.learners.problems import random_log

SIGNAL = np.random.default_rng(1).normal(size=(60, 2))
CONTINUOUS = {"actions": 100 * SIGNAL[::-1], "num_actions": None}


def nested_log(offset=0.0, scale=1.0, **changes):
    nest = {"arm": {"angle": offset + scale * SIGNAL}, "open": SIGNAL[:, 0] > 0, "version": np.full(60, 7)}
    return random_log(observations=nest, next_observations=nest, **changes)


def features_of(log, seed=0):
    return StateActionFeatures(log, (4, 3), seed=seed)(log.observations, log.actions).numpy()


@pytest.mark.parametrize(("changes", "size"), [({}, 8), (CONTINUOUS, 4)])
def test_q_is_linear_in_features_that_span_a_constant(changes, size):
    log = nested_log(**changes)
    value, features = ValueFunction(StateActionFeatures(log, (4, 3))), features_of(log)
    assert features.shape == (60, size)
    assert value.feature_dim() == value._feature.feature_dim() == size
    np.testing.assert_array_equal(features[:, 3::4].sum(1), 1)
    weight = np.random.default_rng(0).normal(size=(size, 1)).astype(np.float32)
    value.weight.assign(weight)
    np.testing.assert_allclose(value(log.observations, log.actions), features @ weight, atol=1e-5)


def test_probabilities_give_the_mean_over_actions():
    log = nested_log()
    feature = StateActionFeatures(log, (4, 3))
    first, second = (feature(log.observations, np.full(60, action)) for action in (0, 1))
    mixed = feature(log.observations, np.tile([0.2, 0.8], (60, 1)))
    np.testing.assert_allclose(mixed, 0.2 * first + 0.8 * second, atol=1e-6)


def test_features_depend_on_the_seed_and_not_on_the_units():
    plain = features_of(nested_log())
    np.testing.assert_allclose(features_of(nested_log(offset=1.7e9, scale=3.0)), plain, atol=1e-4)
    assert not np.allclose(features_of(nested_log(), seed=1), plain)


def test_dict_observations_train_and_snapshot(tmp_path):
    log = nested_log(offset=1.7e9, **CONTINUOUS)
    value = ValueFunction(StateActionFeatures(log, (4,)))
    FQELearner(value, lambda s: tf.zeros_like(s["arm"]["angle"]), 0.9, log, directory=tmp_path, jit_compile=False).run(
        5
    )
    expected = value(log.observations, log.actions).numpy()
    assert expected.std() > 0
    snapshot = load_snapshot(tmp_path / "snapshots" / "value_func")
    np.testing.assert_allclose(snapshot(log.observations, log.actions), expected, atol=1e-6)


@pytest.mark.parametrize("sizes", [(), (4, 0)])
def test_unusable_sizes_are_refused(sizes):
    with pytest.raises(InputError, match="hidden_sizes is"):
        StateActionFeatures(nested_log(), sizes)
