"""Each gradient that is written by hand, against central differences."""

import dataclasses

import numpy as np
import pytest

from acme_ext.ope.nuisances.logger.classifier import cross_entropy
from acme_ext.ope.nuisances.model.outcomes import Outcomes
from acme_ext.ope.nuisances.perceptron import Perceptron, squared_error
from tests import logs

ROWS = np.arange(6)


def differences(function, point, step=1e-5):
    found = np.zeros(point.shape)
    for place in np.ndindex(point.shape):
        move = np.zeros(point.shape)
        move[place] = step
        found[place] = (function(point + move) - function(point - move)) / (2 * step)
    return found


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape)


@pytest.mark.parametrize(
    "loss",
    [
        lambda outputs, rows: cross_entropy(outputs, rows % 4),
        squared_error(normal(6, 4) + 1),
    ],
)
def test_a_loss(loss):
    outputs = normal(6, 4)
    assert loss(outputs, ROWS)[1] == pytest.approx(differences(lambda x: loss(x, ROWS)[0].sum(), outputs), abs=1e-6)


def test_the_loss_of_the_dynamics_with_each_quantitys_gradient_scaled_by_its_spread():
    log, rng = logs.corridor(), np.random.default_rng(0)
    states = np.column_stack([rng.normal(size=201), rng.integers(3, size=201)])
    arrays = {"observations": states[:-1], "next_observations": states[1:], "rewards": rng.normal(size=200)}
    outcomes = Outcomes(dataclasses.replace(log, **arrays, schema=None))
    outputs = normal(6, len(outcomes.bias))
    expected = differences(lambda x: outcomes.loss(x, ROWS)[0].sum(), outputs)
    expected[:, 1] /= 2 * np.std(log.discounts == 0)
    expected[:, 2:4] *= outcomes.heads(outputs).spread
    assert outcomes.loss(outputs, ROWS)[1] == pytest.approx(expected, abs=1e-4)


def test_the_layers_of_the_perceptron():
    network = Perceptron([3, 5, 4], np.zeros(2), np.random.default_rng(0))
    network.layers = [normal(*layer.shape) for layer in network.layers]
    inputs, loss = normal(6, 3), squared_error(normal(6, 2))
    found = network.gradients(inputs, loss, ROWS, np.ones(6))
    for place, layer in enumerate(list(network.layers)):

        def total(weights, place=place):
            network.layers[place] = weights
            return loss(network(inputs), ROWS)[0].sum()

        assert found[place] == pytest.approx(differences(total, layer), abs=1e-5)
        network.layers[place] = layer
