import gc

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tensorflow_probability as tfp
from acme.tf import savers, utils
from dm_env import specs

from acme_ext import load_policy
from acme_ext.errors import InputError
from acme_ext.networks import create_variables
from acme_ext.saving import Snapshotter

TWO = specs.DiscreteArray(2)
OBS = np.log([[1.0, 3.0], [4.0, 1.0]])  # float64, which a float32 network does not take as it is.
SOFTMAX = [[0.25, 0.75], [0.8, 0.2]]
FLOATS = tf.TensorSpec([None, 2], tf.float32)


def identity(*more):
    return snt.Sequential([snt.Linear(2, w_init=snt.initializers.Identity()), *more])


def save_with_acme(network, path):
    utils.create_variables(network, [specs.Array((2,), np.float32)])
    tf.saved_model.save(savers.make_snapshot(network), str(path))


def test_a_sonnet_module_with_a_categorical_head():
    policy = load_policy(identity(lambda logits: tfp.distributions.Categorical(logits)), policy_output="logits")
    np.testing.assert_allclose(policy.distribution(OBS, TWO), SOFTMAX, rtol=1e-5)


def test_a_continuous_distribution_is_sampled_by_the_seed():
    policy = load_policy(identity(lambda mean: tfp.distributions.Normal(mean, 0.5)))
    spec, observations = specs.BoundedArray((2,), np.float32, -9, 9), np.tile([1.0, -2.0], (1000, 1))
    samples = policy.distribution(observations, spec, seed=3)
    np.testing.assert_allclose(samples.mean(axis=(0, 1)), [1, -2], atol=0.03)
    np.testing.assert_allclose(samples.std(axis=(0, 1)), [0.5, 0.5], atol=0.03)
    np.testing.assert_array_equal(samples, policy.distribution(observations, spec, seed=3))


def test_our_own_snapshot(tmp_path):
    network = identity(tf.nn.softmax)
    create_variables(network, [specs.Array((2,), np.float32)])
    Snapshotter({"policy": network}, directory=tmp_path).save(force=True)
    for dtype in (np.float32, np.float64):
        np.testing.assert_allclose(load_policy(tmp_path).distribution(OBS.astype(dtype), TWO), SOFTMAX, rtol=1e-5)


def test_acmes_snapshot_of_q_values(tmp_path):
    save_with_acme(identity(), tmp_path / "snapshots/network")
    policy = load_policy(tmp_path / "snapshots/network", policy_output="q_values")
    gc.collect()
    assert policy.name == "network"
    np.testing.assert_array_equal(policy.distribution(OBS, TWO), [[0, 1], [1, 0]])
    with pytest.raises(InputError, match=r"takes observations of shape \(None, 2\)"):
        policy.distribution(np.zeros((4, 3)), TWO)
    with pytest.raises(InputError, match=r"Name one of its snapshots: .*network"):
        load_policy(tmp_path)


@pytest.mark.filterwarnings("ignore:Encoding a StructuredValue")
def test_acmes_snapshot_of_a_distribution(tmp_path):
    save_with_acme(identity(lambda logits: tfp.distributions.Categorical(logits)), tmp_path)
    np.testing.assert_allclose(load_policy(tmp_path).distribution(OBS, TWO), SOFTMAX, rtol=1e-5)


def test_a_run_folder_prefers_probabilities_and_feeds_a_nest(tmp_path):
    model = tf.Module()
    signature = [{"x": FLOATS, "scale": tf.TensorSpec([None], tf.int32)}]
    model.__call__ = tf.function(lambda obs: tf.argmax(obs["x"], 1), input_signature=signature)
    model.probabilities = tf.function(lambda obs: tf.nn.softmax(obs["x"]), input_signature=signature)
    tf.saved_model.save(model, str(tmp_path / "dqn/snapshots/policy"))
    for path in ("dqn", "dqn/snapshots/policy/"):
        policy = load_policy(f"{tmp_path}/{path}", policy_output="q_values")
        assert policy.name == "dqn"
        np.testing.assert_allclose(policy.distribution({"x": OBS, "scale": np.ones((2, 1))}, TWO), SOFTMAX, rtol=1e-5)


def test_a_serving_signature_alone(tmp_path):
    serve = tf.function(lambda state: {"out": tf.nn.softmax(state)}).get_concrete_function(FLOATS)
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures=serve)
    np.testing.assert_allclose(load_policy(tmp_path).distribution(OBS, TWO), SOFTMAX, rtol=1e-5)


def test_a_damaged_snapshot(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"not a model")
    with pytest.raises(InputError, match="Cannot load the snapshot"):
        load_policy(tmp_path)
