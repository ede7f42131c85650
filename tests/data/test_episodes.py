"""Order, closing rows and problems, on logs whose episodes are known."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.data import summarize
from acme_ext.errors import InputError

LENGTHS, ENDS = [7, 12, 9, 12, 10, 8], [True, False, True, False, True, True]
EPISODES = st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=8)


def walk(lengths=LENGTHS, ends=ENDS):
    """The observation is 100 times the episode plus the step, and so is the reward."""
    rows = [
        (index, t, 100.0 * index + t, 0, 100.0 * index + t, end and t == n - 1, not end and t == n - 1)
        for index, (n, end) in enumerate(zip(lengths, ends, strict=True))
        for t in range(n)
    ]
    frame = pd.DataFrame(rows, columns=["episode", "step", "obs", "action", "reward", "terminated", "truncated"])
    stamps = pd.Timestamp("2024-12-31 23:59") + pd.to_timedelta(7 * frame.index, "s")
    return frame.assign(next_obs=frame.obs + 1, timestamp=stamps)


def with_closing_rows(frame, flags_there=False):
    last = frame[frame.terminated | frame.truncated]
    closing = last.assign(obs=last.next_obs, step=np.nan, action=np.nan, reward=np.nan)
    off = {"terminated": False, "truncated": False}
    parts = [frame.assign(**off), closing] if flags_there else [frame, closing.assign(**off)]
    return pd.concat(parts).sort_index(kind="stable").drop(columns="next_obs").reset_index(drop=True)


def read(frame, without="", **options):
    """Returns the dataset and its problems by kind, each of which must have been a warning too."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = load_dataset(frame.drop(columns=without.split()), **options)
    problems = summarize(data).problems
    assert {problem.message for problem in problems} <= {str(warning.message) for warning in caught}
    return data, {problem.kind: problem for problem in problems}


def contents(data):
    """The episodes, in no particular order."""
    rows = np.column_stack([data.observations, data.rewards, data.next_observations])
    return sorted(zip(map(np.ndarray.tolist, np.split(rows, data.first_rows[1:])), data.terminated, strict=True))


def at(*rows):
    return tuple(f"row {row} (counting from 0)" for row in rows)


@given(EPISODES, st.sampled_from(["", "step", "step next_obs"]), st.integers(0, 99))
def test_shuffled_rows_change_nothing(lengths_and_ends, without, seed):
    frame = walk([*LENGTHS, *(n + 1 for n, _ in lengths_and_ends)], [*ENDS, *(end for _, end in lengths_and_ends)])
    clean, problems = read(frame, without)
    assert not problems
    assert read(frame.sample(frac=1, random_state=seed), without)[0].fingerprint() == clean.fingerprint()


@given(
    EPISODES,
    st.sets(st.sampled_from(["episode", "step", "next_obs", "timestamp"])),
    st.sampled_from(["plain", "closing", "flags on closing"]),
)
def test_no_transition_crosses_an_episode_and_no_step_is_lost(lengths_and_ends, without, form):
    lengths, ends = zip((2, True), *lengths_and_ends, strict=True)
    frame = walk(lengths, ends) if form == "plain" else with_closing_rows(walk(lengths, ends), form != "closing")
    data, _ = read(frame.drop(columns=list(without), errors="ignore"))
    assert (data.next_observations - data.observations == 1)[data.discounts == 1].all()
    assert (data.observations[:, 0] % 100 == data.steps).all()
    assert data.num_transitions + data.num_cut_steps == sum(lengths)
    if form != "plain" or "next_obs" not in without:
        assert contents(data) == contents(read(walk(lengths, ends))[0])


@pytest.mark.parametrize("without", ["episode timestamp", "episode step timestamp", "step timestamp"])
def test_shuffled_transitions_are_kept_but_spoil_values(without):
    frame = walk([12] * 6, [False] * 6).assign(truncated=False)
    data, problems = read(frame.sample(frac=1, random_state=0), without)
    assert data.num_transitions == 72 and (data.next_observations - data.observations == 1).all()
    assert any(problem.spoils_values for problem in problems.values())


def test_shuffled_transitions_are_found_where_most_rows_are_alike():
    frame = walk([40] * 30, [True] * 30)
    states = np.random.default_rng(0).random((30, 41)) < 0.08
    frame = frame.assign(obs=states[:, :-1].ravel(), next_obs=states[:, 1:].ravel()).sample(frac=1, random_state=0)
    assert read(frame, "episode step timestamp")[1]["shuffled"].spoils_values


@pytest.mark.parametrize("stamps", [lambda x: x, lambda x: x.astype(str), lambda x: x.astype("int64")])
@pytest.mark.parametrize("without", ["step next_obs", "episode step next_obs", "episode next_obs", "episode step"])
def test_a_newest_first_log_is_turned_round(stamps, without):
    data, problems = read(walk().assign(timestamp=stamps(walk().timestamp))[::-1], without)
    assert data.fingerprint() == read(walk(), without)[0].fingerprint() and not problems


def test_a_time_that_starts_again_with_each_episode_leaves_the_order_alone():
    for without in ("step", "step next_obs", "episode step", "episode step next_obs"):
        assert contents(read(walk().assign(timestamp=walk().step), without)[0]) == contents(read(walk(), without)[0])


@pytest.mark.parametrize("time", [100 - walk().step, "noon"])
@pytest.mark.parametrize("without", ["step next_obs", "episode step next_obs"])
def test_a_time_that_is_no_clock_is_asked_about(time, without):
    with pytest.raises(InputError, match="--columns=time="):
        read(walk().assign(timestamp=time), without)
    data, _ = read(walk().assign(timestamp=time), without, columns={"time": ""})
    assert contents(data) == contents(read(walk(), without)[0])


def test_mixed_episodes_need_something_that_shows_their_order():
    frame = walk(ends=[False] * 6).sort_values("step", kind="stable")
    with pytest.raises(InputError, match="--columns=step="):
        read(frame, "step timestamp next_obs terminated truncated")
    assert contents(read(frame, "step timestamp")[0]) == contents(read(walk(ends=[False] * 6))[0])


def test_resets_that_no_flag_marks():
    data, problems = read(walk(), "episode step truncated")
    assert contents(data) == contents(read(walk())[0])
    assert problems["unflagged_reset"].rows == at(18, 39)
    assert not read(walk(), "episode step truncated", time_limit=12)[1]
    data, _ = read(walk(), "episode step terminated truncated", time_limit=12)
    assert contents(data) == contents(read(walk())[0])


@pytest.mark.parametrize("clock", ["step", "timestamp"])
def test_gaps(clock):
    other = "timestamp" if clock == "step" else "step"
    data, problems = read(walk().drop(index=[3, 10]), other)
    assert (list(problems), problems["step_gap"].rows, data.num_transitions) == (["step_gap"], at(3, 9), 56)
    data, problems = read(walk().drop(index=[3, 10]), f"{other} next_obs")
    assert problems["step_gap"].count == 2 and data.episode_lengths.tolist() == [5, 9, 9, 11, 10, 8]
    assert data.cut_steps.rewards.tolist() == [2, 102, 111, 311]
    assert (data.next_observations - data.observations == 1)[data.discounts == 1].all()
    holed = walk()[walk().step % 3 != 2]
    with pytest.raises(InputError, match=f"--columns=step={clock}.*--columns=step=,"):
        read(holed, f"{other} next_obs")
    assert read(holed, f"{other} next_obs", columns={"step": clock})[1]["step_gap"].count == 15


@pytest.mark.parametrize("without", ["", "episode", "next_obs", "step", "step next_obs"])
def test_repeats(without):
    frame = walk().iloc[[*range(7), 6, *range(7, 10), 9, *range(10, 58)]].reset_index(drop=True)
    data, problems = read(frame, without)
    assert data.fingerprint() == read(walk(), without)[0].fingerprint()
    assert problems["repeated_step"].rows == at(7, 11)
    with pytest.raises(InputError, match="twice, in row 9 .* and row 10"):
        read(frame.drop(index=7).assign(reward=range(59)), without)


def test_next_observations_that_differ_but_not_by_rounding():
    frame = walk().assign(obs=walk().obs / 3, next_obs=(walk().next_obs / 3).astype(np.float32))
    frame.loc[20, "next_obs"] = -1
    data, problems = read(frame)
    assert problems["next_observation_differs"].rows == at(20) and data.next_observations[20] == -1
    assert not problems["next_observation_differs"].spoils_values
    frame = walk().assign(next_obs=walk().obs + 3)
    assert read(frame)[1]["next_observation_differs"].spoils_values
    assert not read(frame, columns={"next_observation": "next_obs"})[1]["next_observation_differs"].spoils_values


def test_late_starts():
    problem = read(walk()[walk().step > 2])[1]["late_start"]
    assert problem.count == 6 and problem.spoils_values
    assert not read(walk()[walk().step > 2], columns={"time": "step"})[1]
    assert not read(walk().assign(step=walk().step + 1))[1]
    assert not read(walk().assign(step=range(500, 558)))[1]


def test_episodes_that_stop_early_without_a_flag_spoil_values():
    flags = "terminated truncated"
    assert read(walk(), flags)[1]["unknown_ends"].spoils_values
    assert not read(walk(), flags, columns={"terminated": ""})[1]
    until_today = walk().assign(timestamp=walk().step - walk().groupby("episode").step.transform("max"))
    assert not read(until_today, f"step {flags}")[1]


@pytest.mark.parametrize("lengths", [[9, 4, 9, 9, 6, 9, 9], [9] * 40 + [10], [2] * 5])
def test_a_lone_done_that_piles_up_is_asked_about(lengths):
    frame = walk(lengths, [True] * len(lengths)).rename(columns={"terminated": "done"})
    with pytest.raises(InputError, match=f"--columns=terminated=done.*--time_limit={lengths[0]}"):
        read(frame, "truncated")
    assert read(frame, "truncated", columns={"terminated": "done"})[0].terminated.all()


def test_a_lone_done_on_the_last_date_is_asked_about_but_not_on_one_step_episodes():
    frame = walk(range(2, 14), [True] * 12).rename(columns={"terminated": "done"})
    assert read(frame, "truncated step")[0].terminated.all()
    with pytest.raises(InputError, match="last time.*--columns=terminated=done"):
        read(frame.assign(timestamp=frame.step - frame.episode), "truncated step")
    assert read(walk([1] * 9, [True] * 9).rename(columns={"terminated": "done"}), "truncated")[0].terminated.all()


@pytest.mark.parametrize(("without", "settled"), [("truncated", {}), ("", {"truncated": ""})])
def test_time_limits_marked_as_terminal(without, settled):
    frame = walk([9, 4, 9, 9, 6, 9, 9], [True] * 7)
    problem = read(frame, without)[1]["time_limit_as_terminal"]
    assert problem.rows == at(8, 21, 30, 45, 54)
    assert ("--time_limit=9 --columns=truncated=." if settled else "--time_limit=9.") in problem.message
    data, problems = read(frame, without, time_limit=9, columns=settled)
    assert data.truncated.sum() == 5 and not problems
    assert not read(frame, without, columns={"terminated": "terminated"})[1]
    assert not read(walk([1, 2, 3] * 9, [True] * 27), without)[1]


def test_closing_rows_in_text(tmp_path):
    (tmp_path / "log.csv").write_text(
        "action,all_action_probabilities,episode_id,reward,transition_number,state_feature_0\n"
        ',,1,,,8\n1,"[0.2,0.8]",0,-1,0,5\n0,"[0.3,0.7]",0,-2,1,6\n,,0,,,9\n1,"[0.4,0.6]",1,-4,0,7\n'
    )
    data = load_dataset(tmp_path / "log.csv", time_limit=2)
    assert data.next_observations[:, 0].tolist() == [6, 9, 8]
    assert data.action_probs.tolist() == [0.8, 0.3, 0.6]
    assert (data.returns().tolist(), data.terminated.tolist()) == ([-3, -4], [False, True])


def test_only_some_episodes_have_a_closing_row():
    frame = with_closing_rows(walk()).drop(index=[7, 20])
    data, _ = read(frame)
    assert data.episode_lengths.tolist() == [7, 11, 9, 12, 10, 8]
    assert data.returns().tolist() == read(walk())[0].returns().tolist()


@pytest.mark.parametrize("without", ["", "episode", "step", "episode step"])
def test_a_blank_action_is_no_closing_row_in_the_midst_of_an_episode_or_with_a_reward(without):
    for row, blanks in ((3, ["action", "reward"]), (6, ["action"])):
        frame = walk().astype({"action": float})
        frame.loc[row, blanks] = np.nan
        with pytest.raises(InputError, match="blank"):
            read(frame, f"next_obs {without}")
