import copy
import re

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.learners.common import losses
from acme_ext.learners.common.optimizers import make_optimizer
from acme_ext.networks import get_initializer, get_layer, get_regularizer
from tests.networks.builders.specs import sequence, spec

IMAGES = np.random.default_rng(0).normal(size=(2, 6, 6, 3)).astype(np.float32)
ROWS = IMAGES.reshape(12, 18)


class Gain(snt.Module):
    def __init__(self, factor: float, output_activation=None):
        super().__init__()
        self.factor, self.activation = factor, output_activation

    def __call__(self, x):
        return self.activation(self.factor * x)


@pytest.mark.parametrize(
    "layer",
    [
        spec("Dense", units=4, activation="relu", bias_initializer="ones"),
        spec("Linear", output_size=4, activation=tf.nn.relu, b_init=snt.initializers.Ones()),
        spec("sonnet.Linear", output_size=4, activation="tf.nn.relu", b_initializer=spec("constant", value=1)),
        spec(snt.Linear, units=4, activation=spec("leaky_relu", alpha=0), bias_initializer={"type": "Ones"}),
    ],
)
def test_every_spelling_gives_the_same_dense_layer(layer):
    layer, plain = get_layer(layer), get_layer(spec("Dense", units=4))
    assert isinstance(layer, snt.Linear)
    np.testing.assert_allclose(layer(ROWS), np.maximum(plain(ROWS) + 1, 0), atol=1e-6)


def test_a_type_may_be_ones_own_class_its_path_or_an_instance():
    for name in (Gain, f"{__name__}.Gain"):
        layer = get_layer(spec(name, factor=2, output_activation="tanh"))
        np.testing.assert_allclose(layer(ROWS), np.tanh(2 * ROWS), atol=1e-6)
    assert get_layer({"type": layer}) is layer


@pytest.mark.parametrize(
    ("layer", "inputs", "shape"),
    [
        ({"type": "Dense"}, ROWS, [256]),
        ({"type": "Conv1D"}, IMAGES[0], [4, 100]),
        (spec("Conv1D", filters=2, kernel_size=2, dilation_rate=2, padding="causal"), IMAGES[0], [6, 2]),
        (spec("Conv2D", filters=5, kernel_size=[3, 2], strides=2), IMAGES, [2, 3, 5]),
        (spec("Conv2D", output_channels=5, kernel_shape=3), IMAGES, [6, 6, 5]),
        (spec("Conv2D", filters=5, kernel_size=2, data_format="channels_first"), IMAGES, [5, 5, 2]),
        (spec("MaxPooling1D", pool_size=None), IMAGES[0], [3]),
        (sequence("AvgPool2D", "Flatten", "LayerNorm", spec("MLP", output_sizes=[3, 4])), IMAGES, [4]),
        (spec("Reshape", target_shape=[-1, 2]), ROWS, [9, 2]),
    ],
)
def test_shapes_and_defaults(layer, inputs, shape):
    assert get_layer(layer)(tf.constant(inputs)).shape[1:] == shape


def test_pooling_matches_numpy():
    blocks = IMAGES.reshape(2, 3, 2, 3, 2, 3)
    np.testing.assert_array_equal(get_layer("MaxPooling2D")(IMAGES), blocks.max((2, 4)))
    np.testing.assert_allclose(get_layer("AveragePooling2D")(IMAGES), blocks.mean((2, 4)), atol=1e-6)
    np.testing.assert_allclose(get_layer("GlobalAveragePooling2D")(IMAGES), IMAGES.mean((1, 2)), atol=1e-6)


def test_batch_norm_starts_as_the_identity_and_keeps_the_statistics_of_training():
    layer, rows = get_layer(sequence("Flatten", spec("BatchNormalization", epsilon=1e-8))), 5 + 3 * ROWS
    np.testing.assert_allclose(layer(rows), rows, rtol=1e-5)
    for output in (layer(rows, is_training=True), layer(rows)):
        np.testing.assert_allclose(output, (rows - rows.mean(0)) / rows.std(0), atol=1e-4)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (None, "hparams is missing"),
        ({"type": "Dense", "kwarg": {}}, "unknown key 'kwarg'. Did you mean kwargs?"),
        (spec("Dens"), "Did you mean Dense?"),
        (spec("no.such.Layer"), "cannot be imported"),
        (spec("fractions.Fraction"), "which is no layer"),
        (sequence("Flatten", spec("Dense", unit=3)), "hparams.kwargs.layers[1].kwargs has the unknown key 'unit'"),
        (spec("Dense", units="3"), "units is '3'. Give a whole number."),
        (spec("Dense", units=3.0), "units is 3.0"),
        (spec("Dense", units=True), "units is True"),
        (spec("Dense", units=0), "units is 0"),
        (spec("Dense", units=3, output_size=3), "output_size repeats units"),
        (spec("Dense", use_bias=1), "use_bias is 1. Give true or false."),
        (spec("Dense", activation=3), "activation gives a int"),
        (spec("Dense", kernel_regularizer={"kwargs": {"l3": 1}}), "kernel_regularizer.kwargs has the unknown key 'l3'"),
        (spec("Conv2D", kernel_size=[3]), "kernel_size is [3]"),
        (spec("Reshape"), "target_shape is missing"),
        (spec(snt.Flatten(), name="a"), "would be ignored"),
    ],
)
def test_an_error_names_the_key(layer, message):
    with pytest.raises(InputError, match=re.escape(message)):
        get_layer(layer)


@pytest.mark.parametrize(
    ("initializer", "mean", "spread"),
    [
        (spec("random_uniform_initializer", minval=1, maxval=3), 2, 3**-0.5),
        (spec("RandomNormal", mean=-1, stddev=0.5), -1, 0.5),
        (spec("truncated_normal_initializer"), 0, 0.8796),
        (spec("xavier_initializer"), 0, (2 / 300) ** 0.5),
        (spec("he_normal"), 0, (2 / 100) ** 0.5),
        (spec("variance_scaling_initializer", scale=3.0, mode="fan_out", distribution="uniform"), 0, (3 / 200) ** 0.5),
        (spec("orthogonal", gain=2), 0, 2 / 200**0.5),
    ],
)
def test_initializers_have_the_known_moments(initializer, mean, spread):
    values = get_initializer(initializer)([100, 200], tf.float32).numpy()
    assert (values.mean(), values.std()) == pytest.approx((mean, spread), abs=0.02 * spread)


def test_weights_follow_from_the_seed_and_differ_between_layers():
    def weights(seed):
        network = get_layer(sequence(*[spec("Dense", units=18)] * 2), seed=seed)
        network(ROWS)
        return [layer.w.numpy().tobytes() for layer in network.layers]

    assert weights(0) == weights(0)
    assert len({*weights(0), *weights(1)}) == 4
    first, second = (get_initializer(spec("random_normal", seed=7), seed=seed)([3]) for seed in range(2))
    np.testing.assert_array_equal(first, second)


def test_none_and_zero_weights_give_none():
    assert get_initializer(None) is get_regularizer(None) is get_regularizer({}) is None
    assert get_regularizer(spec("L2", l2=0)) is None
    assert get_regularizer({"kwargs": {"l1": 0.5, "l2": 2}})(tf.constant([1.0, -2.0])) == 0.5 * 3 + 2 * 5


@pytest.mark.parametrize(("rate", "optimizer"), [(0.1, None), (None, snt.optimizers.SGD(0.1))])
def test_penalties_and_constraints_survive_a_deep_copy(rate, optimizer):
    options = {"kernel_constraint": "UnitNorm", "bias_constraint": "NonNeg", "kernel_regularizer": spec("L2", l2=0.5)}
    original = get_layer(sequence(spec("Dense", units=2, **options)))
    original(ROWS)
    network = copy.deepcopy(original)
    (layer,) = network.layers
    make_optimizer([layer.w, layer.b], rate, optimizer, None).apply([tf.ones_like(layer.w), tf.constant([1.0, -1.0])])
    np.testing.assert_allclose(np.linalg.norm(layer.w, axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(layer.b, [0, 0.1], atol=1e-6)
    assert losses.regularization(network).numpy() == pytest.approx(0.5 * 2)


@pytest.mark.parametrize("name", ["Conv2D", "conv2d", "conv_2d", "snt.Conv2D", snt.Conv2D])
def test_padding_follows_the_keyword_however_the_type_is_spelled(name):
    assert get_layer(spec(name, filters=1, kernel_shape=3))(IMAGES).shape == [2, 6, 6, 1]
    assert get_layer(spec(name, filters=1, kernel_size=3))(IMAGES).shape == [2, 4, 4, 1]
    assert get_layer(spec(name, filters=1, kernel_shape=3, padding="valid"))(IMAGES).shape == [2, 4, 4, 1]


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (spec("Dropout", dilation_rate=0.5), "unknown key 'dilation_rate'. It takes rate, name."),
        (spec("BatchNorm", factor=True), "unknown key 'factor'"),
        (spec("Dense", activity_regularizer="L2"), "'activity_regularizer'. It takes units, activation,"),
        (spec("Dense", kernal_regularizer="L2"), "Did you mean kernel_regularizer?"),
        (
            spec("tf.keras.layers.Dense", units=3),
            "keras.Dense, which is no layer here, since it is not a sonnet.Module",
        ),
        (spec("MLP", output_sizes=[]), "output_sizes is empty"),
    ],
)
def test_a_refusal_points_the_right_way(layer, message):
    with pytest.raises(InputError, match=re.escape(message)):
        get_layer(layer)
