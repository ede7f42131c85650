import collections

import numpy as np
import pytest
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.learners import batches
from tests.learners.test_conformance import LEARNERS, LOG, ROWS, state_bits


def test_with_xla_run_still_equals_single_steps():
    fused, single = (LEARNERS["fqe"](LOG, checkpoint=False, jit_compile=True) for _ in range(2))
    fused.run(260)  # More than one fused call.
    for _ in range(260):
        single.step()
    assert state_bits(fused) == state_bits(single)


def test_a_replay_sample_is_unwrapped():
    sample = collections.namedtuple("ReplaySample", "info data")(info=None, data=tuple(ROWS))
    np.testing.assert_array_equal(batches.as_transition(sample).reward, LOG.rewards)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (lambda: [ROWS], "dataset is a list"),
        (lambda: tf.data.Dataset.from_tensor_slices(ROWS), r"call \.batch"),
        (lambda: tf.data.Dataset.from_tensors(ROWS[:4]), "A batch must be"),
        (lambda: tf.data.Dataset.from_tensors(ROWS).take(0), "gave no batch"),
    ],
)
def test_an_unusable_dataset_is_refused(dataset, message):
    with pytest.raises(InputError, match=message):
        LEARNERS["bc"](dataset(), checkpoint=False).step()
