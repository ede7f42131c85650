"""The gradient that is written by hand, against central differences."""

import numpy as np
import pytest

from acme_ext.ope.nuisances.logger.classifier import cross_entropy


def test_the_cross_entropy():
    logits, labels, step = np.random.default_rng(0).normal(0, 0.5, (6, 4)), np.arange(6) % 4, 1e-5
    expected = np.zeros(logits.shape)
    for place in np.ndindex(logits.shape):
        move = np.zeros(logits.shape)
        move[place] = step
        above, below = (cross_entropy(logits + sign * move, labels)[0].sum() for sign in (1, -1))
        expected[place] = (above - below) / (2 * step)
    assert cross_entropy(logits, labels)[1] == pytest.approx(expected, abs=1e-6)
