import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")


def log(**changes):
    """Returns two episodes, of three steps and two. A change of `None` removes a column."""
    columns = {
        "episode": [0, 0, 0, 1, 1],
        "step": [0, 1, 2, 0, 1],
        "obs": [10.0, 11, 12, 20, 21],
        "action": [0, 1, 2, 1, 0],
        "reward": [1.0, 2, 4, 8, 16],
        "terminated": [0, 0, 1, 0, 0],
        "truncated": [0, 0, 0, 0, 1],
        "next_obs": [11.0, 12, 13, 21, 22],
    }
    return {name: values for name, values in (columns | changes).items() if values is not None}


NO_FLAGS = {"terminated": None, "truncated": None}


@given(st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=1, max_size=12), st.booleans(), st.randoms())
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
def test_shuffled_rows_give_the_same_episodes_and_no_transition_crosses_one(episodes, has_next, random):
    episodes = [(length + (not has_next and not ends), ends) for length, ends in episodes]
    rows = [
        (f"ep{index}", t, 10 * index + t, 0, t + 1, ends and t == length - 1, t == length - 1, 10 * index + t + 1)
        for index, (length, ends) in enumerate(episodes)
        for t in range(length)
    ]
    random.shuffle(rows)
    frame = pd.DataFrame(rows, columns=list(log()))
    data = load_dataset(frame if has_next else frame.drop(columns="next_obs"))
    assert data.terminated.tolist() == [ends for _, ends in episodes]
    assert data.returns().tolist() == [length * (length + 1) / 2 for length, _ in episodes]
    np.testing.assert_array_equal(data.observations[:, 0], 10 * data.episode_indices + data.steps)
    assert (data.next_observations - data.observations)[data.discounts == 1].tolist() == [[1]] * int(
        data.discounts.sum()
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"episode": None},
        {"episode": None, "step": None},
        {"truncated": [0, 0, 1, 0, 1]},
        {"terminated": None, "done": [0, 0, 1, 0, 1]},
        {"truncated": None, "done": [0, 0, 1, 0, 1]},
        {"terminated": ["no", "FALSE", " True", "0", "0.0"]},
        {"action": [[0.0], [1.0], [2.0], [1.0], [0.0]]},
        {"step": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03", "2020-01-03", "2020-01-04"])},
        {"comment": [object(), 1, "x", None, {}]},
        {"obs": None, "next_obs": None, "State": log()["obs"], "newObs": log()["next_obs"]},
        {"obs": None, "next_obs": None, "x": log()["obs"], "next_x": log()["next_obs"]},
        {"obs": ["[10]", "[11.]", "[ 12 ]", "[20]", "[2.1e1]"]},
    ],
)
def test_other_spellings_of_the_same_log(changes):
    assert load_dataset(log(**changes)).fingerprint() == load_dataset(log()).fingerprint()


def test_a_truncated_episodes_last_row_supplies_the_final_state():
    data = load_dataset(log(next_obs=None))
    assert data.observations[:, 0].tolist() == [10, 11, 12, 20]
    assert data.next_observations[[0, 1, 3], 0].tolist() == [11, 12, 21]
    assert data.returns().tolist() == [7, 24]
    assert (data.cut_steps.actions.tolist(), data.cut_steps.rewards.tolist()) == ([0], [16])


def test_time_limit_tells_a_cut_from_an_end():
    done = [0, 0, 1, 0, 1, 0, 0, 1]
    columns = {"obs": range(8), "next_obs": range(1, 9), "action": [0] * 8, "reward": [1] * 8}
    with pytest.raises(InputError, match="--time_limit=3"):
        load_dataset(columns | {"done": done})
    assert load_dataset(columns | {"terminated": done}).terminated.all()
    for flags in ({"done": done}, {"terminated": [0, 0, 0, 0, 1, 0, 0, 0]}, {"episode": [0, 0, 0, 1, 1, 2, 2, 2]}):
        data = load_dataset(columns | flags, time_limit=3)
        assert (data.episode_lengths.tolist(), data.terminated.tolist()) == ([3, 2, 3], [False, True, False])


@pytest.mark.parametrize(
    ("changes", "message", "lengths", "terminated"),
    [
        (NO_FLAGS, "no end flags", [3, 2], [False, False]),
        (NO_FLAGS | {"episode": None, "step": None, "next_obs": None}, "one-step", [1] * 5, [True] * 5),
        ({"truncated": None}, "No end flag is set for 1 episode", [3, 2], [True, False]),
        ({"step": [0, 1, 3, 0, 1]}, "jumps from 1 to 3 in row 2", [3, 2], [True, False]),
        ({"step": [0, 1, 2, 4, 5]}, "starts at step 4 in row 3", [3, 2], [True, False]),
    ],
)
def test_doubtful_episodes_warn(changes, message, lengths, terminated):
    with pytest.warns(InputWarning, match=message):
        data = load_dataset(log(**changes))
    assert (data.episode_lengths.tolist(), data.terminated.tolist()) == (lengths, terminated)


@pytest.mark.parametrize("labels", [(-1, 0, 1), (1, 2, 3), (0, 10, 20)])
def test_actions_that_do_not_count_from_zero_need_a_flag(labels):
    taken = [labels[index] for index in log()["action"]]
    with pytest.raises(InputError, match="--action_type=discrete"):
        load_dataset(log(action=taken))
    data = load_dataset(log(action=taken), action_type="discrete")
    assert (data.actions.tolist(), data.action_labels) == (log()["action"], labels)
    assert load_dataset(log(action=taken), action_type="continuous").actions[:, 0].tolist() == taken


def test_untaken_and_named_actions():
    data = load_dataset(log(action=[1, 2, 3, 2, 1]), num_actions=5)
    assert (data.actions.tolist(), data.num_actions) == ([1, 2, 3, 2, 1], 5)
    assert load_dataset(log(action=["right", "left", "left ", "left", "right"])).actions.tolist() == [1, 0, 0, 0, 1]


def test_nested_observations_keep_their_types_and_leave_the_callers_arrays_alone():
    pixels = np.arange(60, dtype=np.uint8).reshape(5, 2, 2, 3)
    data = load_dataset(log(obs={"pixels": pixels, "arm": {"angle": 1e9 + np.arange(5)}}, next_obs=None))
    np.testing.assert_array_equal(data.next_observations["pixels"][0], pixels[1])
    assert data.observations["pixels"].dtype == np.uint8
    assert data.observations["arm"]["angle"][1] == 1e9 + 1
    frame = pd.DataFrame(log(obs=list(pixels), next_obs=list(pixels + 12))).set_index(["episode", "step"])
    assert load_dataset(frame).observations.shape == (5, 2, 2, 3)
    rewards = np.ones(5)
    data = load_dataset(log(obs=pixels, next_obs=pixels + 12, reward=rewards))
    pixels[:], rewards[:] = 0, 0
    assert data.observations.max() == 59 and data.rewards.sum() == 5


def test_columns_are_ordered_by_number_or_as_given():
    wide = {f"{prefix}obs_{i}": [i] * 5 for i in sorted(range(11), key=str) for prefix in ("", "next_")}
    columns = log(obs=None, next_obs=None, reward=None, profit=[1] * 5, **wide)
    data = load_dataset(columns, columns={"reward": "Profit"})
    assert data.observations[0].tolist() == data.next_observations[0].tolist() == list(range(11))
    data = load_dataset(columns, columns={"reward": "profit", "observation": "obs_3,obs_1"})
    assert data.observations[0].tolist() == data.next_observations[0].tolist() == [3, 1]


def test_the_state_after_a_true_end_may_be_blank():
    assert load_dataset(log(next_obs=[[11], [12], None, [21], [22]])).next_observations[2] == 12


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"reward": None}, {}, "(?s)no reward column.*--columns=reward="),
        ({"reward": [1, 2, np.nan, 4, 5]}, {}, "'reward' is blank or NaN in row 2"),
        ({"reward": [1, 2, 3, "x", 5]}, {}, "row 3.*'x'"),
        ({"reward": [1]}, {}, "'reward' has 1"),
        ({"action": ["0", "1", "?", "1", "0"]}, {}, "row 2.*not a number"),
        ({"obs": [[1], [1], [1, 2], [1], [1]]}, {}, "row 2.*length 2"),
        ({"next_obs": [1, 1, 1, 1, np.inf]}, {}, "infinite in row 4"),
        ({"obs": None, "state": [0] * 5, "obs_count": [0] * 5}, {}, "observation could be"),
        ({"obs_0": [0] * 5}, {}, "observation could be"),
        ({"obs": None, "obs_0": [0] * 5, "obs_2": [0] * 5}, {}, "where number 1"),
        ({"episode": [0, None, 0, 1, 1]}, {}, "row 1.*blank"),
        ({"terminated": [0, 0, 2, 0, 0]}, {}, "holds 2 in row 2"),
        ({"terminated": [0, 1, 0, 0, 0]}, {}, "set in row 1.*goes on"),
        ({"episode": [0] * 5}, {}, "twice, in row 0.*and row 3.*ids are used again"),
        ({"action_prob": [1, 1, 50, 1, 1]}, {}, "probability 50 in row 2"),
        ({}, {"time_limit": 2}, "has 3 steps"),
        ({}, {"time_limit": 0}, "--time_limit"),
        ({}, {"num_actions": 2}, "has 3 actions"),
        ({}, {"columns": {"prize": "reward"}}, "The roles are"),
        ({}, {"columns": {"reward": "prize"}}, "which the log lacks"),
    ],
)
def test_bad_input_names_the_cause(changes, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(log(**changes), **options)


def test_a_dataset_passes_through_but_takes_no_options():
    data = load_dataset(log())
    assert load_dataset(data) is data
    with pytest.raises(InputError, match="read already"):
        load_dataset(data, time_limit=3)
