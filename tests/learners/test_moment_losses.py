"""The objectives, against their closed forms."""

import numpy as np
import pytest
import tensorflow as tf

from acme_ext.learners.evaluation import moment_losses

DELTA = tf.constant([3.0, -1, 3, -1])  # Its mean is 1, and its mean square 5.


@pytest.mark.parametrize(
    ("payoff", "best", "value"),
    [
        (lambda f: moment_losses.agmm(DELTA, f), 1 / 2, 1 / 4),
        (lambda f: moment_losses.asem(DELTA, f, tf.fill([4], 2.0), 0.1), 1, 1 / 2 + 0.4),
        (lambda f: moment_losses.deep_gmm(DELTA, f, DELTA**2), 2 / 5, 1 / 5),
    ],
)
def test_the_best_test_function_leaves_the_squared_mean_residual(payoff, best, value):
    values = [float(payoff(tf.fill([4], best + change))) for change in (-0.1, 0.0, 0.1)]
    assert values[1] == pytest.approx(value)
    assert values[0] == pytest.approx(values[2])
    assert values[0] < values[1]


def test_products_of_draws_leave_out_the_noise():
    deltas = np.random.default_rng(0).normal(0.5, 1, (3, 100_000))
    assert float(moment_losses.residual_product(tf.constant(deltas))) == pytest.approx(0.25, abs=0.01)


def test_no_row_predicts_itself():
    predicted = moment_losses.jackknife(DELTA, tf.fill([4, 1], 0.5))
    assert predicted.numpy() == pytest.approx((4 - DELTA.numpy()) / 4)
