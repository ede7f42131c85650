import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from acme_ext.replay.sum_tree import SumTree


@given(st.sampled_from([1, 2, 2048, 2049, 4097]) | st.integers(1, 40_000), st.integers(0, 99))
def test_it_finds_what_a_cumulative_sum_finds(size, seed):
    rng = np.random.default_rng(seed)
    tree, weights = SumTree(size), np.zeros(size)
    for _ in range(3):
        rows = rng.permutation(size)[: 1 + size // 3]
        weights[rows] = rng.integers(0, 5, len(rows))
        tree.set(rows, weights[rows])
    weights[-1] = 7
    tree.set(size - 1, 7)
    fractions = np.append(rng.random(200), 0.0)
    found, total = tree.find(fractions)
    assert total == weights.sum()
    np.testing.assert_array_equal(found, weights.cumsum().searchsorted(fractions * total, side="right"))
