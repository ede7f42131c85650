"""Order, closing rows and problems, on logs whose episodes are known."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acme_ext.data import load_dataset, summarize
from acme_ext.data.episodes import division
from acme_ext.data.notes import Notes
from acme_ext.data.options import Options
from acme_ext.data.steps.plan import Plan
from acme_ext.data.tables.table import Table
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


@given(EPISODES, st.sampled_from(["", "step", "step next_obs", "step timestamp", "episode step"]), st.integers(0, 99))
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
def test_no_transition_crosses_an_episode_whole_or_in_parts(lengths_and_ends, without, form):
    lengths, ends = zip((2, True), *lengths_and_ends, strict=True)
    frame = walk(lengths, ends) if form == "plain" else with_closing_rows(walk(lengths, ends), form != "closing")
    frame = frame.drop(columns=list(without), errors="ignore")
    data, _ = read(frame)
    assert (data.next_observations - data.observations == 1)[data.discounts == 1].all()
    assert (data.observations[:, 0] % 100 == data.steps).all()
    if form != "plain" or "next_obs" in frame:
        assert contents(data) == contents(read(walk(lengths, ends))[0])
    plan = Plan.of(Table.from_frame(frame), Options(), Notes())
    starts = np.flatnonzero(frame.obs % 100 == 0)
    for size in range(1, len(frame) + 1, 3):
        assert division.finished_rows(Table.from_frame(frame[:size]), plan) == starts[starts < size][-1]


def test_finished_rows_of_a_log_that_marks_no_episodes():
    table = Table.from_frame(walk()[["obs", "action", "reward"]][:10])
    plans = [Plan.of(table, Options(time_limit=limit), Notes()) for limit in (None, 4, 20)]
    assert [division.finished_rows(table, plan) for plan in plans] == [10, 8, 0]


@pytest.mark.parametrize("without", ["episode timestamp", "episode step timestamp"])
def test_shuffled_transitions_are_chained(without):
    data, problems = read(walk().sample(frac=1, random_state=0), without)
    assert contents(data) == contents(read(walk())[0])
    assert list(problems) == ["order"]


def test_shuffled_transitions_among_few_states():
    frame = walk([12] * 30, [False] * 30)
    states = np.random.default_rng(0).integers(1, 4, (30, 13)) * (np.arange(13) > 0)
    frame = frame.assign(obs=states[:, :-1].ravel(), next_obs=states[:, 1:].ravel()).sample(frac=1, random_state=0)
    data, problems = read(frame, "episode timestamp")
    assert data.episode_lengths.tolist() == [12] * 30 and not data.observations[data.first_rows].any()
    assert "swapped" in problems["order"].message
    assert "--columns=episode=NAME" in read(frame, "episode step timestamp")[1]["shuffled"].message


@pytest.mark.parametrize("stamps", [lambda x: x, lambda x: x.astype(str), lambda x: x.astype("int64")])
@pytest.mark.parametrize("without", ["step next_obs", "episode step next_obs", "episode next_obs", "episode step"])
def test_a_newest_first_log_is_turned_round(stamps, without):
    data, problems = read(walk().assign(timestamp=stamps(walk().timestamp))[::-1], without)
    assert data.fingerprint() == read(walk(), without)[0].fingerprint()
    assert "--columns=time=" in problems["order"].message


def test_a_time_that_is_no_clock_leaves_the_order_alone():
    for time in (100 - walk().step, walk().step, "noon"):
        for without in ("step", "step next_obs", "episode step", "episode step next_obs"):
            assert contents(read(walk().assign(timestamp=time), without)[0]) == contents(read(walk(), without)[0])


def test_resets_that_no_flag_marks():
    data, problems = read(walk(), "episode step truncated")
    assert contents(data) == contents(read(walk())[0])
    assert problems["unflagged_reset"].rows == at(18, 39)
    assert not read(walk(), "episode step truncated", time_limit=12)[1]
    data, _ = read(walk(), "episode step terminated truncated", time_limit=12)
    assert contents(data) == contents(read(walk())[0])


def test_gaps():
    data, problems = read(walk().drop(index=[3, 10]))
    assert (list(problems), problems["step_gap"].rows, data.num_transitions) == (["step_gap"], at(3, 9), 56)
    data, problems = read(walk().drop(index=[3, 10]), "next_obs")
    assert problems["step_gap"].count == 2 and data.episode_lengths.tolist() == [5, 9, 9, 11, 10, 8]
    assert (data.next_observations - data.observations == 1)[data.discounts == 1].all()
    with pytest.raises(InputError, match="too many rows.*--columns=step="):
        read(walk()[walk().step % 3 != 2], "next_obs")


@pytest.mark.parametrize("without", ["", "episode", "next_obs"])
def test_repeats(without):
    frame = walk().iloc[[*range(7), 6, *range(7, 10), 9, *range(10, 58)]].reset_index(drop=True)
    data, problems = read(frame, without)
    assert data.fingerprint() == read(walk(), without)[0].fingerprint()
    assert problems["repeated_step"].rows == at(7, 11)
    data, problems = read(frame.drop(index=7).assign(reward=range(59)), without)
    assert problems["repeated_step"].rows == at(10) and data.returns().sum() == sum(range(59))


def test_a_next_observation_that_differs_but_not_by_rounding():
    frame = walk().assign(obs=walk().obs / 3, next_obs=(walk().next_obs / 3).astype(np.float32))
    frame.loc[20, "next_obs"] = -1
    data, problems = read(frame)
    assert problems["next_observation_differs"].rows == at(20) and data.next_observations[20] == -1


def test_late_starts():
    assert read(walk()[walk().step > 2])[1]["late_start"].count == 6
    assert not read(walk().assign(step=walk().step + 1))[1]
    assert not read(walk().assign(step=range(500, 558)))[1]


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
