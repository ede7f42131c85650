import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.networks import create_variables, get_rnn_cell
from acme_ext.networks.layers import randomness
from acme_ext.saving import Snapshotter

X = tf.constant(np.random.default_rng(0).normal(size=(3, 32)), tf.float32)
SMALL = {"kwargs": {"num_units": 32}}


def first_output(cell, **options):
    return cell(X, cell.initial_state(3), **options)[0].numpy()


def test_the_default_is_an_lstm_of_256():
    assert isinstance(get_rnn_cell(), snt.LSTM)
    assert first_output(get_rnn_cell()).shape == first_output(get_rnn_cell({"type": "GRUCell"})).shape == (3, 256)
    assert first_output(get_rnn_cell({"type": snt.VanillaRNN, "kwargs": {"hidden_size": 5}})).shape == (3, 5)


@pytest.mark.parametrize("shortcut", ["residual", "highway"])
def test_shortcuts_start_at_the_second_layer(shortcut):
    below, above = (first_output(get_rnn_cell(SMALL | {"num_layers": count})) for count in (1, 2))
    np.testing.assert_array_equal(first_output(get_rnn_cell(SMALL | {shortcut: True})), below)
    cell = get_rnn_cell(SMALL | {"num_layers": 2, shortcut: True})
    output, expected = first_output(cell), below + above
    if shortcut == "highway":
        carry = tf.sigmoid(cell._layers[1].gate(below))
        expected = carry * below + (1 - carry) * above
    np.testing.assert_allclose(output, expected, atol=1e-6)


@pytest.mark.parametrize("key", ["input_keep_prob", "output_keep_prob", "state_keep_prob"])
def test_mode_switches_dropout(key):
    def run(hparams, mode=None):
        cell = get_rnn_cell(SMALL | {"num_layers": 2} | hparams, mode)
        return snt.static_unroll(cell, tf.stack([X, X]), cell.initial_state(3))[0].numpy()

    np.testing.assert_array_equal(run({"dropout": {key: 0.5}}, "eval"), run({}))
    assert not np.allclose(run({"dropout": {key: 0.5}}, "train"), run({}))


@pytest.mark.parametrize("variational", [False, True])
def test_masks_follow_from_the_seed_and_only_variational_ones_last_through_a_loop(variational):
    cell = get_rnn_cell(SMALL | {"dropout": {"output_keep_prob": 0.5, "variational_recurrent": variational}}, "train")
    first_output(cell)

    @tf.function
    def dropped(seed):
        with randomness.seeded(seed):
            return snt.dynamic_unroll(cell, tf.stack([X] * 3), cell.initial_state(3))[0] == 0

    masks, again, other = (dropped(tf.constant([seed, 0], tf.int64)).numpy() for seed in (0, 0, 1))
    assert 0.3 < masks.mean() < 0.7
    assert (masks == again).all()
    assert (masks != other).any()
    assert (masks[1] == masks[2]).all() == variational


def test_a_stack_snapshots_without_its_dropout(tmp_path):
    dropout = {"input_keep_prob": 0.5, "variational_recurrent": True, "input_size": [32, 32]}
    cell = get_rnn_cell(SMALL | {"num_layers": 2, "highway": True, "dropout": dropout}, "train")
    create_variables(cell, [tf.TensorSpec([32])])
    Snapshotter({"cell": cell}, directory=tmp_path).save(force=True)
    snapshot = tf.saved_model.load(str(tmp_path / "snapshots" / "cell"))
    output, _ = snapshot(X, snapshot.initial_state(3))
    np.testing.assert_allclose(output, first_output(cell, is_training=False), atol=1e-6)


@pytest.mark.parametrize(
    ("hparams", "message"),
    [
        ({"dropout": {"keep_prob": 0.5}}, "dropout has the unknown key 'keep_prob'"),
        ({"dropout": {"input_keep_prob": 2}}, "input_keep_prob is 2"),
        ({"num_layers": "2"}, "num_layers is '2'"),
        ({"residual": 1}, "residual is 1"),
        ({"type": snt.GRU(2), "num_layers": 2}, "is an instance"),
    ],
)
def test_an_error_names_the_key(hparams, message):
    with pytest.raises(InputError, match=message):
        get_rnn_cell(hparams)
