import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from acme_ext.learners.evaluation.ridge import Ridge, mean_product


def fit(x, y, penalty):
    x, y = tf.constant(x), tf.constant(y)
    return Ridge(mean_product(x, x), penalty).solve(mean_product(x, y)).numpy()


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 8), st.floats(1e-4, 10))
def test_matches_the_solution_by_singular_values(seed, rows, columns, penalty):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(rows, columns)).astype(np.float32), rng.normal(size=(rows, 2))
    u, s, vt = np.linalg.svd(x.astype(float), full_matrices=False)
    np.testing.assert_allclose(fit(x, y, penalty), vt.T * (s / (s**2 + rows * penalty)) @ u.T @ y, atol=1e-6)


@given(st.integers(0, 2**32), st.sampled_from([1e-6, 1.0, 1e6]))
def test_collinear_features_need_no_penalty(seed, scale):
    rng = np.random.default_rng(seed)
    x, y = scale * rng.normal(size=(20, 3))[:, [0, 1, 2, 0, 1]], rng.normal(size=(20, 1))
    np.testing.assert_allclose(x @ fit(x, y, 0.0), x @ np.linalg.lstsq(x, y, rcond=None)[0], atol=1e-8)
