import tracemalloc

import numpy as np
import pytest
import tree
from acme import specs, types
from hypothesis import given
from hypothesis import strategies as st

from acme_ext.replay import ReplayBuffer
from acme_ext.saving import Checkpointer
from tests.replay.episodes import SCALAR, SPEC, play

IMAGES = st.sampled_from(
    [((16, 17), np.uint8), ((3, 16, 17), np.uint8), ((16, 17, 3), np.float32), ((2, 16, 17, 3), np.uint8)]
)
PAIRS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=15)


def picture(number, shape, dtype):
    """Picture 0 is blank, so all its frames are the same."""
    return np.random.default_rng(number).integers(1 + 50 * number, size=shape).astype(dtype)


def make(image, capacity):
    observations = {"a": specs.Array(*image), "b": SCALAR, "c": specs.Array(*image)}
    return ReplayBuffer(SPEC._replace(observations=observations), capacity=capacity)


def transition(pair, image):
    before, after = ({"a": picture(n, *image), "b": n, "c": picture(5 - n, *image)} for n in pair)
    return types.Transition(before, 0, 0.0, 1.0, after)


def assert_holds(replay, pairs, image):
    info, data = replay.sample(8)
    wanted = tree.map_structure(lambda *rows: np.stack(rows), *(transition(pairs[key], image) for key in info.key))
    tree.map_structure(np.testing.assert_array_equal, data, wanted)
    assert data.observation["a"].dtype == image[1]


@given(image=IMAGES, capacity=st.integers(1, 6), early=PAIRS, late=PAIRS)
def test_images_come_back_as_they_went_in_and_a_checkpoint_resumes_exactly(
    tmp_path_factory, image, capacity, early, late
):
    folder, late = tmp_path_factory.mktemp("run"), [*late, (1, 2)]
    first, second = make(image, capacity), make(image, capacity)
    second.add(transition((4, 3), image))
    for pair in early:
        first.add(transition(pair, image))
    Checkpointer({"replay": first}, directory=folder).save(force=True)
    assert Checkpointer({"replay": second}, directory=folder).restored
    for replay in (first, second):
        for pair in late:
            replay.add(transition(pair, image))
        assert_holds(replay, early + late, image)
    tree.map_structure(np.testing.assert_array_equal, first.save(), second.save())


@pytest.mark.parametrize(("axis", "n_step"), [(0, 1), (-1, 10)])
def test_a_transition_of_stacked_frames_costs_little_more_than_one_frame(axis, n_step):
    frames = np.random.default_rng(0).integers(256, size=(604, 84, 84), dtype=np.uint8)

    def stack(step):
        return np.stack(frames[step : step + 4], axis)

    replay = ReplayBuffer(SPEC._replace(observations=specs.Array(stack(0).shape, np.uint8)), capacity=200)
    tracemalloc.start()
    play(replay.adder(n_step, 0.9), [0.0] * 600, observe=stack)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / len(replay) < 1.15 * 84 * 84
    assert replay.save()["frames"][0].nbytes / len(replay) < 1.1 * 84 * 84
