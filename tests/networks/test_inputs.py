import numpy as np
import pytest
import tensorflow as tf

from acme_ext.networks import Scaling
from acme_ext.networks.layers.inputs import InputLayer

SIGNAL = np.random.default_rng(0).normal(size=200)
STANDARD = (SIGNAL - SIGNAL.mean()) / SIGNAL.std()
RARE = np.arange(200) == 7


@pytest.mark.parametrize("column", [SIGNAL, 1e-9 * SIGNAL, 1e9 * SIGNAL, 1.7e9 + SIGNAL])
def test_units_and_offsets_do_not_matter(column):
    np.testing.assert_allclose(Scaling.fit(column)(column)[:, 0], STANDARD, atol=1e-5)


def test_a_nest_is_joined_with_constants_at_zero_and_flags_as_they_are():
    nest = {"a": {"constant": np.full((200, 2, 2), 1e12 + 0.1)}, "b": RARE, "c": SIGNAL}
    expected = np.column_stack([np.zeros((200, 4)), RARE, STANDARD])
    np.testing.assert_allclose(Scaling.fit(nest)(nest), expected, atol=1e-5)


@pytest.mark.parametrize(
    "columns",
    [[np.zeros(200)], [RARE], [SIGNAL, RARE, np.full(200, 5.0)], [np.maximum(SIGNAL, 1)], [SIGNAL] * 100],
    ids=["zeros", "flag", "mixed", "ties", "wide"],
)
def test_awkward_columns_give_moderate_outputs_and_finite_gradients(columns):
    rows = np.column_stack(columns)
    layer = InputLayer(Scaling.fit(rows), 8, seed=0)
    layer.sparsity.assign(0.1)
    with tf.GradientTape() as tape:
        output = layer(rows)
        loss = tf.reduce_sum(output**2) + layer.regularization_loss()
    assert output.shape == (200, 8)
    assert np.sqrt(np.mean(np.square(output))) < 3
    gradients = tape.gradient(loss, layer.trainable_variables, unconnected_gradients="zero")
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_the_lasso_starts_at_zero_and_sums_the_norms_of_each_columns_weights():
    layer = InputLayer(Scaling.fit(SIGNAL), 4, seed=0)
    assert layer.regularization_loss() == 0
    layer.sparsity.assign(2.0)
    expected = 2 * np.linalg.norm(layer.w.numpy()) + np.linalg.norm(layer.ramp_w.numpy())
    assert float(layer.regularization_loss()) == pytest.approx(expected, rel=1e-4)
