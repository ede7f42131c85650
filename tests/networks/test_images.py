import numpy as np
import pytest
import tensorflow as tf
from dm_env import specs

from acme_ext.networks import QNetwork, Scaling
from acme_ext.networks.layers.images import is_image, thumbnail, thumbnails
from acme_ext.networks.layers.inputs import Encoder


def frames(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((16, 16), np.uint8, (16, 16, 1)),
        ((48, 40, 3), np.uint8, (48, 40, 3)),
        ((4, 84, 84), np.uint8, (28, 28, 4)),
        ((2, 64, 64, 3), np.float64, (32, 32, 6)),
        ((210, 160), np.float32, (30, 32, 1)),
        ((480, 640, 3), np.uint8, (32, 32, 3)),
        ((97, 17, 16), np.bool_, (25, 17, 16)),
        ((784,), np.uint8, None),
        ((10, 10, 4), np.uint8, None),
        ((50, 50), np.float32, None),
        ((20, 20, 20), np.uint8, None),
    ],
)
def test_which_arrays_are_images_and_a_network_takes_their_thumbnails_alike(shape, dtype, expected):
    batch = (frames(3, *shape) % 2).astype(dtype)
    assert is_image(batch) == (expected is not None)
    if expected:
        small = thumbnails(batch)
        assert small.shape[1:] == expected
        encoder = Encoder(Scaling.fit(batch))
        np.testing.assert_array_equal(encoder(batch), encoder(small))
        assert 0.1 < np.std(encoder(batch)) < 3


def test_a_thumbnail_is_the_mean_of_each_block_wherever_the_channels_are():
    batch = frames(2, 84, 64, 3)
    expected = batch.reshape(2, 28, 3, 32, 2, 3).mean((2, 4))
    for arranged in (batch, batch.transpose(0, 3, 1, 2)):
        np.testing.assert_allclose(thumbnail(arranged), expected, rtol=1e-3)


def test_every_place_in_an_image_gives_other_features():
    dots = 255 * np.eye(17 * 19, dtype=np.uint8).reshape(-1, 17, 19)
    assert len(np.unique(Encoder()(dots), axis=0)) == len(dots)


def test_images_join_the_columns_and_are_seeded():
    nest = {"a": frames(5, 16, 16), "b": np.arange(5.0), "c": {"d": np.zeros((5, 20, 20, 3), np.uint8)}}
    scaling = Scaling.fit(nest)
    assert scaling.sample.shape == (5, 1)
    first, again, other = (Encoder(scaling, seed)(nest).numpy() for seed in (0, 0, 1))
    np.testing.assert_allclose(first[:, 0], (np.arange(5) - 2) / 2**0.5, atol=1e-6)
    np.testing.assert_array_equal(first, again)
    assert np.isfinite(first).all()
    assert not np.allclose(first, other)


def test_columns_alone_take_no_variables_and_no_random_draws():
    network = QNetwork(2, [3], dueling=False, seed=7)
    network(tf.ones([1, 4]))
    assert len(network.variables) == 4
    (first,) = (variable for variable in network.variables if variable.shape == (4, 3))
    np.testing.assert_allclose(first, np.random.default_rng(7).normal(0, 0.5**0.5, (4, 3)), rtol=1e-6)


def test_an_environments_bounds_scale_its_images_and_columns():
    nest = {"a": specs.Array((16, 16), np.uint8), "b": specs.BoundedArray((1,), np.uint8, 100, 200)}
    scaling = Scaling.of_specs(nest | {"c": specs.BoundedArray((16, 16, 1), np.float32, -2, 2)})
    np.testing.assert_allclose(scaling({"b": np.array([[100], [200]], np.uint8)}), [[-1], [1]])
    np.testing.assert_allclose(scaling.images[0](np.full((1, 16, 16), 255, np.uint8)), 1)
    np.testing.assert_allclose(scaling.images[1](np.zeros((1, 16, 16, 1), np.float32)), 0.5)
