import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, InputWarning
from acme_ext.networks import ReparameterizedStochasticConnector, StochasticConnector, create_variables
from acme_ext.saving import Snapshotter

NORMAL = {"loc": tf.fill([4, 3], 2.0), "scale_diag": tf.fill([4, 3], 0.5)}


def test_gradients_pass_through_one_connector_and_not_the_other():
    stopping, passing = StochasticConnector(5), ReparameterizedStochasticConnector(5)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(NORMAL)
        stopped = stopping(distribution_kwargs=NORMAL, transform=True)
        passed, sample = passing(distribution_kwargs=NORMAL)
    assert tape.gradient(stopped, NORMAL) == {"loc": None, "scale_diag": None}
    assert all(np.any(each) for each in tape.gradient(stopped, stopping.trainable_variables))
    gradients, slope = tape.gradient(passed, NORMAL), passing.trainable_variables[1].numpy().sum(1)
    np.testing.assert_allclose(gradients["loc"], np.tile(slope, (4, 1)), atol=1e-5)
    np.testing.assert_allclose(gradients["scale_diag"], slope * (sample - 2) / 0.5, atol=1e-5)


def test_scalar_events_get_a_last_axis():
    output = StochasticConnector(1)(None, "Categorical", {"probs": [0.2, 0.8]}, num_samples=2000, seed=[0, 1])
    assert (output.shape, output.dtype) == ([2000, 1], tf.float32)
    assert np.mean(output) == pytest.approx(0.8, abs=0.03)


def test_the_output_has_the_nest_and_the_activation_that_were_asked_for():
    import tensorflow_probability as tfp

    size = snt.LSTMState(2, tf.TensorShape([3, 2]))
    connector = ReparameterizedStochasticConnector(size, {"activation_fn": "sigmoid"})
    output, sample = connector(tfp.distributions.MultivariateNormalDiag(tf.zeros(7)), num_samples=4)
    assert (output.hidden.shape, output.cell.shape, sample.shape) == ([4, 2], [4, 3, 2], [4, 7])
    assert 0 < np.min(output.cell) < np.max(output.cell) < 1


@pytest.mark.parametrize(
    ("batch", "draws", "shape"),
    [([], None, [5]), ([], 4, [4, 5]), ([2], 4, [4, 2, 5]), ([2, 3], None, [2, 5]), ([2, 3], 4, [4, 2, 5])],
)
def test_scalar_events_keep_their_draws_and_their_batch(batch, draws, shape):
    arguments = None, "Normal", {"loc": tf.zeros(batch), "scale": 1.0}, True, draws
    assert ReparameterizedStochasticConnector(5)(*arguments)[0].shape == shape
    assert StochasticConnector(5)(*arguments).shape == shape


def test_an_untransformed_sample_is_split_into_the_nest_and_an_integer_seeds_it():
    whole = StochasticConnector(3)(distribution_kwargs=NORMAL, seed=7)
    first, rest = StochasticConnector((1, 2))(distribution_kwargs=NORMAL, seed=7)
    np.testing.assert_array_equal(first, whole[:, :1])
    np.testing.assert_array_equal(rest, whole[:, 1:])
    assert np.all(whole != StochasticConnector(3)(distribution_kwargs=NORMAL, seed=8))
    with pytest.raises(InputError, match="seed is 'a'"):
        StochasticConnector(3)(distribution_kwargs=NORMAL, seed="a")


def test_an_idle_activation_gives_a_warning():
    with pytest.warns(InputWarning, match="transform=True"):
        StochasticConnector(3, activation_fn="relu")(distribution_kwargs=NORMAL)


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="Categorical cannot be reparameterized"):
        ReparameterizedStochasticConnector(2)("Categorical", distribution_kwargs={"logits": [0.0, 0.0]})
    with pytest.raises(InputError, match="output_size is 2"):
        StochasticConnector(2)(distribution_kwargs=NORMAL)
    with pytest.raises(InputError, match="unknown key 'lock'"):
        StochasticConnector(2)(distribution_kwargs={"lock": [0.0]})


def test_a_network_with_a_connector_snapshots(tmp_path):
    class Encoder(snt.Module):
        def __init__(self):
            super().__init__()
            self.connector = ReparameterizedStochasticConnector(2)

        def __call__(self, loc):
            return self.connector(distribution_kwargs={"loc": loc}, seed=[1, 2])[0]

    network = Encoder()
    assert create_variables(network, [tf.TensorSpec([3])]) == tf.TensorSpec([2])
    Snapshotter({"encoder": network}, directory=tmp_path).save(force=True)
    snapshot = tf.saved_model.load(str(tmp_path / "snapshots" / "encoder"))
    np.testing.assert_allclose(snapshot(NORMAL["loc"]), network(NORMAL["loc"]), atol=1e-6)
