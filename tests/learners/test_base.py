import dataclasses

import pytest
import tensorflow as tf

from acme_ext.errors import InputError
from acme_ext.learners import Learner
from tests import logs
from tests.learners.problems import PLAIN, Replay
from tests.learners.test_conformance import LEARNERS, LOG, ROWS, state_bits, stream


def test_with_xla_run_still_equals_single_steps():
    fused, single = (LEARNERS["fqe"](LOG, checkpoint=False, jit_compile=True) for _ in range(2))
    fused.run(260)  # More than one fused call.
    for _ in range(260):
        single.step()
    assert state_bits(fused) == state_bits(single)


def test_transitions_tuples_and_numpy_samples_teach_the_same():
    as_columns = (ROWS.observation, ROWS.action, ROWS.reward[:, None], ROWS.discount[:, None], ROWS.next_observation)
    sources = [stream(ROWS), stream(as_columns), Replay(*(column.numpy() for column in ROWS[:5]))]
    learners = [LEARNERS["dqn"](source, **PLAIN) for source in sources]
    untrained = state_bits(learners[0])
    for learner in learners:
        learner.run(3)  # Longer than a dataset, which starts again.
    named, plain, sampled = map(state_bits, learners)
    assert named == plain == sampled
    assert named[0] != untrained[0]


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


def test_an_update_can_draw_categories_from_its_seed_and_sees_the_logged_next_action():
    class Counting(Learner):
        metric_names = ("drawn", "shown", "follows")

        def __init__(self, dataset):
            super().__init__(dataset, checkpoint=False, jit_compile=True)
            self._track({})

        def _update(self, batch, seed):
            drawn = tf.random.stateless_categorical(tf.math.log([[0.25, 0.75]]), 100, seed)
            is_shown = batch.extras["has_logged_next_action"]
            follows = ~is_shown | (batch.extras["logged_next_action"] == batch.action + 1)
            found = {"drawn": drawn, "shown": is_shown, "follows": follows}
            return {name: tf.reduce_mean(tf.cast(each, tf.float32)) for name, each in found.items()}

    log = logs.corridor()
    learner = Counting(dataclasses.replace(log, actions=log.steps, num_actions=5, action_probs=None, schema=None))
    learner.run(50)
    assert learner.metrics == pytest.approx({"drawn": 0.75, "shown": 0.8, "follows": 1}, abs=0.02)
