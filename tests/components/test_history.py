import numpy as np
import pytest
import tensorflow as tf

from acme_ext.components.history_network import HistoryQNetwork
from acme_ext.networks import create_variables

SPEC = {"observation": tf.TensorSpec([4]), "history": tf.TensorSpec([5, 2])}


@pytest.mark.parametrize("dueling", [True, False])
def test_either_head_follows_an_lstm_and_two_layers_as_in_numpy(dueling):
    network, rng = HistoryQNetwork(3, dueling=dueling), np.random.default_rng(0)
    assert create_variables(network, [SPEC]).shape == [3]
    observation, history = rng.normal(size=(6, 4)), rng.normal(size=(6, 5, 2))
    weights = {"/".join(v.name[:-2].split("/")[-2:]): v.numpy() for v in network.variables}

    hidden = cell = np.zeros((6, 20))
    for step in history.swapaxes(0, 1):
        gates = np.split(step @ weights["lstm/w_i"] + hidden @ weights["lstm/w_h"] + 0.1, 4, axis=1)
        enter, keep, _, leave = 1 / (1 + np.exp(-np.array(gates)))
        cell = keep * cell + enter * np.tanh(gates[2])
        hidden = leave * np.tanh(cell)
    x = np.hstack([hidden, observation])
    for layer in range(2):
        x = np.maximum(x @ weights[f"linear_{layer}/w"] + 0.1, 0)
    x = x @ weights["linear_2/w"] + 0.1
    expected = x[:, :1] + x[:, 1:] - x[:, 1:].mean(axis=1, keepdims=True) if dueling else x

    np.testing.assert_allclose(network({"observation": observation, "history": history}), expected, atol=1e-5)
    assert np.concatenate([w.ravel() for w in weights.values() if w.ndim == 2]).std() == pytest.approx(0.3, abs=0.02)
