import warnings

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from acme_ext.components.load_history import LoadHistory
from acme_ext.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")


def vector(number):
    return np.array([number], np.float32)


def decide(history, observation, next_load):
    history.remember(vector(observation), 0, history.window())
    history.append(vector(next_load))


def windows(history, observation, load, next_load):
    return [w[:, 0].tolist() for w in history.windows(vector(observation), 0, vector(load), vector(next_load))]


@hypothesis.given(st.lists(st.integers(0, 1), min_size=1, max_size=30), st.randoms())
def test_any_order_of_storing_gives_the_windows_that_were_seen_though_loads_repeat(loads, random):
    history, past = LoadHistory(3, 1, 5), [0, 0, 0, *loads]
    for step, load in enumerate(loads):
        decide(history, step, load)
    for step in random.sample(range(len(loads)), len(loads)):
        assert windows(history, step, past[step + 2], past[step + 3]) == [past[step:][:3], past[step + 1 :][:3]]


def test_equal_observations_are_told_apart_by_their_loads():
    history = LoadHistory(3, 1, 5)
    for load in (1, 2, 1, 3):
        decide(history, 7, load)
    assert windows(history, 7, 1, 3)[0] == [1, 2, 1]
    assert windows(history, 7, 1, 2)[0] == [0, 0, 1]


def test_the_load_of_a_reset_that_the_history_never_got_is_not_trained_on():
    history = LoadHistory(2, 1, 5)
    history.append(vector(4))
    decide(history, 7, 5)
    assert windows(history, 7, 0, 5) == [[0, 4], [4, 5]]


def test_clearing_the_history_between_episodes_leaves_the_old_episode_its_windows():
    history = LoadHistory(2, 1, 5)
    decide(history, 1, 4)
    decide(history, 2, 5)
    history.recent.clear()
    decide(history, 3, 6)
    assert windows(history, 3, 0, 6) == [[0, 0], [0, 6]]
    assert windows(history, 2, 4, 5) == [[0, 4], [4, 5]]


@pytest.mark.parametrize("delay", [0, 3])
def test_a_steady_delay_settles_what_the_values_cannot(delay):
    history, past = LoadHistory(3, 1, 5), [0, 0, 0, 5, *np.random.default_rng(0).integers(2, size=60).tolist()]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for now, load in enumerate(past[3:]):
            decide(history, 7, load)
            if (step := now - delay) >= 0:
                assert windows(history, 7, past[step + 2], past[step + 3])[0] == past[step:][:3]
    assert any("fits several steps" in str(warning.message) for warning in caught) == bool(delay)


def test_an_action_chosen_elsewhere_is_placed_by_its_loads():
    history = LoadHistory(3, 1, 5)
    for load in (1, 2, 1, 3, 4):
        history.append(vector(load))
    assert windows(history, 7, 1, 3) == [[1, 2, 1], [2, 1, 3]]
    with pytest.warns(InputWarning, match="blank past"):
        assert windows(history, 7, 8, 9) == [[0, 0, 8], [0, 8, 9]]


def test_a_log_stored_in_order_supplies_its_own_history():
    history = LoadHistory(3, 1, 5)
    assert [windows(history, 7, load, load + 1)[0] for load in (1, 2, 3)] == [[0, 0, 1], [0, 1, 2], [1, 2, 3]]
