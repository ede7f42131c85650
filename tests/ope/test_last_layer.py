import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from acme_ext.ope.nuisances.neural import last_layer
from acme_ext.ope.recurrences import sums_to_go


@given(seed=st.integers(0, 1000), size=st.integers(1, 5), cut=st.integers(1, 79))
def test_chunks_solve_weighted_lstd_and_the_estimate_is_a_weighted_sum_of_rewards(seed, size, cut):
    rng = np.random.default_rng(seed)
    phi, r, u, start = rng.normal(size=(80, size)), rng.normal(size=80), rng.random(80), rng.normal(size=size)
    x = phi - 0.5 * rng.normal(size=phi.shape)
    moments = last_layer.Moments.sum((phi[rows], x[rows], r[rows], u[rows]) for rows in (slice(cut), slice(cut, 80)))
    weight, alpha = last_layer.solve(moments, start, rng.normal(size=size), damping=0, penalty=0)
    np.testing.assert_allclose(weight, np.linalg.solve((u * phi.T) @ x, (u * phi.T) @ r), atol=1e-8)
    np.testing.assert_allclose(np.mean(u * (phi @ alpha) * r), start @ weight, atol=1e-8)


def test_a_feature_that_the_log_never_shows_keeps_its_prior():
    phi = np.tile([1.0, 0.0], (10, 1))
    moments = last_layer.Moments.sum([(phi, 0.5 * phi, np.ones(10), np.ones(10))])
    weight, _ = last_layer.solve(moments, np.ones(2), np.array([0.0, 7.0]), damping=0, penalty=1e-9)
    np.testing.assert_allclose(weight, [2, 7], rtol=1e-6)


def test_sums_to_go():
    np.testing.assert_allclose(sums_to_go(np.array([1.0, 2, 3, 4]), np.array([0.5, 0, 1, 0])), [2, 2, 7, 4])
