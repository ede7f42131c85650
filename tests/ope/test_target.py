import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import acme_ext
from acme_ext.errors import InputError
from acme_ext.ope import EvaluationTask, chunks
from tests import logs

NAMED = dataclasses.replace(logs.corridor(), action_labels=("left", "right"))


@pytest.mark.parametrize("container", [np.asarray, list, lambda names: names.astype(object), tf.constant])
def test_a_policy_may_return_the_logs_names(container):
    target = EvaluationTask.create(NAMED, lambda x: container(np.where(x[:, 0] > 2, "left", "right"))).target
    np.testing.assert_array_equal(target.choices[:, 0], NAMED.observations[:, 0] > 2)


@pytest.mark.parametrize(
    ("log", "remedy"), [(NAMED, "'Left' at row 3 .* are 'left', 'right'"), (logs.corridor(), "have no names")]
)
def test_an_unknown_name_is_refused(log, remedy):
    with pytest.raises(InputError, match=remedy):
        acme_ext.evaluate(log, {"p": lambda x: np.where(x[:, 0] > 2, "Left", "right")})


def test_the_policy_also_sees_the_state_after_each_cut_episode():
    log = dataclasses.replace(logs.corridor(1700), terminated=[False] * 1700)  # Several chunks.
    target = EvaluationTask.create(log, lambda x: np.column_stack([x / 5, 1 - x / 5])).target
    np.testing.assert_allclose(target.choices[:, :1], log.observations / 5, atol=1e-6)
    np.testing.assert_allclose(target.next_choices[:, :1], log.next_observations / 5, atol=1e-6)


def test_a_pass_takes_fewer_rows_at_a_time_the_wider_they_are():
    images, sizes = np.broadcast_to(np.uint8(0), (50, 480, 640, 3)), []

    def rows(part):
        sizes.append(part["image"].nbytes)
        return part["row"]

    np.testing.assert_array_equal(chunks.apply(rows, {"image": images, "row": np.arange(50)}), np.arange(50))
    assert max(sizes) < 5e6
