import numpy as np
import pytest
import tensorflow as tf
from acme import types
from hypothesis import given
from hypothesis import strategies as st

from acme_ext.errors import InputError
from acme_ext.replay import InMemoryBatches


def numbered(size, batch_size=256):
    row = np.arange(size)
    return InMemoryBatches(types.Transition({"x": row}, row + 1, row + 2, row + 3, {"x": row + 4}), batch_size)


def draw(batches, step=0):
    return batches.sample(batches.arrays, tf.constant([0, step], tf.int64))


def test_a_batch_holds_whole_rows_and_depends_on_its_seed_alone():
    batches = numbered(50, batch_size=32)
    batch = draw(batches)
    row = batch.observation["x"].numpy()
    np.testing.assert_array_equal(tf.nest.flatten(batch), row + np.arange(5)[:, None])
    assert tf.nest.map_structure(tf.TensorSpec.from_tensor, batch) == batches.element_spec
    assert (draw(batches, step=1).observation["x"].numpy() != row).any()
    np.testing.assert_array_equal(draw(batches).observation["x"], row)


@given(st.integers(1, 40), st.integers(1, 50))
def test_in_order_yields_every_row_once(size, batch_size):
    rows = [batch.observation["x"] for batch in numbered(size).in_order(batch_size)]
    np.testing.assert_array_equal(np.concatenate(rows), np.arange(size))


def test_frequencies_are_uniform_and_then_follow_the_weights():
    batches, group = numbered(1000, batch_size=100_000), np.arange(1000) // 250
    np.testing.assert_allclose(np.bincount(group[draw(batches).observation["x"]]) / 1e5, 0.25, atol=0.005)
    batches.reweight(np.array([3.0, 0, 1, 6])[group])
    np.testing.assert_allclose(np.bincount(group[draw(batches).observation["x"]]) / 1e5, [0.3, 0, 0.1, 0.6], atol=0.005)


@given(st.lists(st.just(0.0) | st.floats(1e-6, 1e6), min_size=1, max_size=30).filter(any))
def test_reweighting_rounds_each_share_by_at_most_one_row(weights):
    weights, batches = np.array(weights), numbered(len(weights))
    batches.reweight(weights)
    copies = np.bincount(batches.arrays[1], minlength=len(weights))
    np.testing.assert_allclose(copies, len(weights) * weights / weights.sum(), atol=1 + 1e-9)
    assert not copies[weights == 0].any()


@pytest.mark.parametrize("weights", [[1, 1], [1, 1, 1, 1], [0, 0, 0], [2, -1, 1], [1, np.nan, 1], [1, np.inf, 1]])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(InputError, match="3 finite weights"):
        numbered(3).reweight(np.array(weights))


def test_unusable_arrays_are_refused():
    with pytest.raises(InputError, match=r"\[2, 3\] rows"):
        InMemoryBatches(types.Transition(*[np.zeros(3)] * 4, np.zeros(2)))
    with pytest.raises(InputError, match=r"\[0\] rows"):
        numbered(0)
    with pytest.raises(InputError, match="batch_size is 0"):
        numbered(3, batch_size=0)
