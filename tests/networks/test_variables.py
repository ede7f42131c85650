import collections
import os

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tensorflow_probability as tfp
from acme import specs
from acme.tf import savers

from acme_ext.errors import InputError
from acme_ext.networks import create_variables, get_input_signature

OLT = collections.namedtuple("OLT", "observation legal_actions terminal")


def spec(*shape):
    return specs.Array(shape, np.float32)


def batched(*shape):
    return tf.TensorSpec((None, *shape), tf.float32)


def test_builds_variables_and_returns_unbatched_specs():
    network = snt.Sequential([snt.Linear(2), lambda x: (x, tf.reduce_sum(x), tfp.distributions.Normal(x, 1.0))])
    assert create_variables(network, [spec(3)]) == (tf.TensorSpec([2]), tf.TensorSpec([]), None)
    assert [variable.shape for variable in network.variables] == [(2,), (3, 2)]
    assert network._input_signature == [batched(3)]


def test_only_the_legal_actions_of_an_olt_are_ones_at_any_depth():
    seen = []
    create_variables(snt.Sequential([seen.append]), [{"player": OLT(spec(2), spec(3), spec(1))}])
    assert [part.numpy().tolist() for part in seen[0]["player"]] == [[[0, 0]], [[1, 1, 1]], [[0]]]


def test_a_core_gets_its_state():
    core = snt.LSTM(4)
    output, state = create_variables(core, [spec(3)])
    assert output == state.hidden == tf.TensorSpec([4])
    assert get_input_signature(core) == [batched(3), snt.LSTMState(batched(4), batched(4))]


def test_the_signature_is_found_through_wrappers_and_left_unchanged():
    core = snt.GRU(4)
    create_variables(core, [spec(3)])
    outer = snt.DeepRNN([snt.DeepRNN([core, snt.Linear(2)]), snt.GRU(5)])
    assert get_input_signature(outer) == [batched(3), ((batched(4),), batched(5))]
    assert core._input_signature == [batched(3), batched(4)]


def test_a_deep_rnn_adds_its_state_to_a_stateless_first_layer():
    layer = snt.Linear(2)
    create_variables(layer, [spec(3)])
    assert get_input_signature(snt.DeepRNN([snt.Sequential([layer]), snt.GRU(5)])) == [batched(3), (batched(5),)]


@pytest.mark.parametrize("module", [snt.Linear(1), snt.Sequential([]), snt.DeepRNN([tf.nn.relu, snt.GRU(1)])])
def test_no_signature(module):
    assert get_input_signature(module) is None


@pytest.mark.parametrize("bad", [spec(3), {"a": spec(3)}, [batched(3)], [3]])
def test_a_bad_spec_is_refused(bad):
    with pytest.raises(InputError, match="input_spec"):
        create_variables(snt.Linear(1), bad)


def test_acmes_snapshotter_takes_dict_observations(tmp_path):
    network = snt.Sequential([lambda obs: obs["a"] - obs["b"], snt.Linear(2)])
    create_variables(network, [{"a": spec(3), "b": spec(3)}])
    snapshotter = savers.Snapshotter({"net": network}, directory=str(tmp_path))
    snapshotter.save(force=True)
    obs = {"a": tf.ones((5, 3)), "b": tf.zeros((5, 3))}
    loaded = tf.saved_model.load(os.path.join(snapshotter.directory, "net"))
    np.testing.assert_allclose(loaded(obs), network(obs), atol=1e-6)
