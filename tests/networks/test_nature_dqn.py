import numpy as np
import pytest
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from acme_ext.errors import InputError
from acme_ext.networks import Scaling, create_variables, get_net, get_workload
from acme_ext.networks.nature_dqn import NatureDQN
from acme_ext.saving import Snapshotter

FRAMES = np.random.default_rng(0).integers(256, size=(2, 4, 84, 84), dtype=np.uint8)


def forward(frames, parameters):
    """The paper's network in NumPy, channels first."""
    x, p = frames.astype(np.float64), {name: value.numpy() for name, value in parameters.items()}
    for name, size, stride in [("conv1", 8, 4), ("conv2", 4, 2), ("conv3", 3, 1)]:
        windows = sliding_window_view(x, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]
        x = np.einsum("bcyxij,ijco->boyx", windows, p[f"{name}_weight"], optimize=True)
        x = np.maximum(0, x + p[f"{name}_bias"][:, None, None])
    x = np.maximum(0, x.transpose(0, 2, 3, 1).reshape(len(x), -1) @ p["dense1_weight"] + p["dense1_bias"])
    return x @ p["dense2_weight"] + p["dense2_bias"]


def test_the_defaults_have_the_known_number_of_parameters():
    assert sum(np.prod(variable.shape) for variable in get_net(1).trainable_variables) == 1_693_362


@pytest.mark.parametrize(
    ("axes", "dtype"), [((0, 1, 2, 3), "float32"), ((0, 2, 3, 1), "uint8"), ((0, 1, 2, 3), np.float64)]
)
def test_the_workload_matches_numpy(axes, dtype):
    frames = (FRAMES if dtype == "uint8" else FRAMES / 255).transpose(axes).astype(dtype)
    function, parameters = get_workload(2, image_shape=frames.shape[1:], dtype=dtype)
    rng = np.random.default_rng(1)
    for name, variable in parameters.items():
        if name.endswith("bias"):  # They start at 0, which would hide one that is left out.
            variable.assign(rng.normal(0, 0.1, variable.shape))
    assert sum(np.prod(variable.shape) for variable in parameters.values()) == 1_693_362
    np.testing.assert_allclose(function(frames), forward(FRAMES / 255, parameters), atol=1e-5)


def test_one_module_takes_either_order_and_its_snapshot_any_batch(tmp_path):
    frames = FRAMES[:, :, :36, :50]
    network = get_net(1, 3, frames.shape[1:], "uint8")
    values = network(frames)
    np.testing.assert_allclose(network(frames.transpose(0, 2, 3, 1) / np.float32(255)), values, atol=1e-6)
    Snapshotter({"q": network}, directory=tmp_path).save(force=True)
    np.testing.assert_allclose(tf.saved_model.load(str(tmp_path / "snapshots" / "q"))(frames), values, atol=1e-6)


def test_every_part_of_a_nest_counts_and_illegal_actions_are_masked():
    parts = {"large": FRAMES[:, 0], "small": FRAMES[:, 1, :16, :16], "speed": np.array([[1.0], [5.0]])}
    nest = {"observation": parts, "legal_actions": np.array([[1, 0, 1]] * 2), "terminal": np.zeros((2, 1))}
    network = NatureDQN(3, [16], scaling=Scaling.fit(nest), longest_side=42)
    values = network(nest).numpy()
    assert (values[:, 1] == -1e9).all()
    assert network.hidden[0].w.shape[0] == 64 + 256 + 5  # One cell of 42x42, the small stack, and the columns.
    for name, part in parts.items():
        assert not np.allclose(network(nest | {"observation": parts | {name: part[::-1]}})[:, 0], values[:, 0])


def test_a_fitted_scaling_makes_the_units_of_an_image_irrelevant():
    images = [FRAMES[:, :, :50, :50].astype(np.float32) * scale + shift for scale, shift in [(1, 0), (40, 3000)]]
    networks = [NatureDQN(2, [8], scaling=Scaling.fit(each)) for each in images]
    assert create_variables(networks[0], [tf.TensorSpec(images[0].shape[1:])]) == tf.TensorSpec([2])
    np.testing.assert_allclose(networks[0](images[0]), networks[1](images[1]), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_shape": (4, 35, 84)}, "sides of 36 or more"),
        ({"image_shape": 84}, "image_shape is 84"),
        ({"dtype": "int32"}, "dtype is 'int32'"),
        ({"batch_size": 0}, "batch_size"),
        ({"num_actions": 0}, "num_actions"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        get_net(**{"batch_size": 1} | options)


def test_other_frames_are_refused_by_their_shape():
    network = get_net(1, image_shape=(4, 36, 36))
    for shape in [(4, 36, 36), (36, 36, 4), (1, 3, 36, 36), (1, 4, 20, 20)]:
        with pytest.raises(InputError, match="36x36 pixels by 4 channels, but was given"):
            network(np.zeros(shape, np.uint8))
