import base64
import json
import pickle

import lz4.frame
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st

from acme_ext import load_dataset
from acme_ext.data.formats.rllib import pickled
from acme_ext.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")

ROWS = np.arange(6)
COLUMNS = {
    "eps_id": np.array([7, 7, 7, 7, 90, 90]),
    "t": np.array([0, 1, 2, 3, 0, 1]),
    "obs": np.stack([ROWS, -ROWS], axis=1) / 4,
    "new_obs": np.stack([ROWS + 1, -ROWS - 1], axis=1) / 4,
    "actions": ROWS % 2,
    "rewards": ROWS * 1.0,
    "action_prob": np.full(6, 0.5),
    "terminateds": ROWS == 5,
    "truncateds": ROWS == 3,
    "agent_index": ROWS * 0,
    **dict.fromkeys(["prev_actions", "prev_rewards", "action_logp", "unroll_id", "state_in_0"], ROWS * 9),
}


def pack(value):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value))).decode()


def batch(rows=slice(None), packed=(), **changes):
    columns = {key: value[rows] for key, value in (COLUMNS | changes).items() if value is not None}
    return {key: pack(value) if key in packed else value.tolist() for key, value in columns.items()}


def saved(path, *lines):
    path.write_text("".join(json.dumps({"type": "SampleBatch"} | line) + "\n" for line in lines))
    return path


def multi_agent(**batches):
    return {"type": "MultiAgentBatch", "count": 6, "policy_batches": batches}


class Trap:
    def __reduce__(self):
        return pytest.fail, ("An array was unpickled.",)


@pytest.mark.parametrize("packed", [(), ("obs", "new_obs")])
def test_json_and_parquet_give_the_arrays_that_were_written(packed, tmp_path):
    parts = [batch(rows, packed) for rows in (slice(2), slice(2, 3), slice(3, 6))]
    steps = [batch(row, packed) for row in ROWS]
    for folder in ("json", "parquet"):
        (tmp_path / folder).mkdir()
    saved(tmp_path / "json/1", parts[0] | {"infos": [{}, {"a": 1}]}, multi_agent(only=parts[1]))
    saved(tmp_path / "json/2", parts[2])
    pq.write_table(pa.Table.from_pylist(steps[:3]), tmp_path / "parquet/1")
    pq.write_table(pa.Table.from_pylist(steps[3:]), tmp_path / "parquet/2")
    pq.write_table(pa.Table.from_pylist(parts), tmp_path / "batches")
    saved(tmp_path / "steps", *steps)
    for name in ("json", "parquet", "batches", "steps"):
        log = load_dataset(tmp_path / name)
        assert (log.returns().tolist(), log.terminated.tolist()) == ([6, 9], [False, True])
        assert (log.actions.tolist(), log.action_probs.tolist()) == ([0, 1] * 3, [0.5] * 6)
        np.testing.assert_array_equal(log.observations, COLUMNS["obs"], strict=True)
        np.testing.assert_array_equal(log.next_observations, COLUMNS["new_obs"], strict=True)


def test_old_flags_log_probabilities_and_dict_observations(tmp_path):
    old = batch(terminateds=None, truncateds=None, dones=np.isin(ROWS, (3, 5)), action_prob=None, action_logp=-ROWS)
    old |= {"obs": {"x": old["obs"]}, "new_obs": [{"x": row} for row in old["new_obs"]]}
    log = load_dataset(saved(tmp_path / "log", old), time_limit=4)
    assert log.terminated.tolist() == [False, True]
    np.testing.assert_allclose(log.action_probs, np.exp(-ROWS))
    np.testing.assert_array_equal(log.next_observations["x"], COLUMNS["new_obs"])


def test_agents_that_share_a_policy_have_their_own_episodes(tmp_path):
    lines = [multi_agent(shared=batch(agent_index=ROWS * 0 + agent, rewards=ROWS * agent)) for agent in (1, 2)]
    assert sorted(load_dataset(saved(tmp_path / "log", *lines)).returns()) == [6, 9, 12, 18]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([multi_agent(cat=batch(), mouse=batch())], "several policies: 'cat', 'mouse'"),
        ([multi_agent(cat=batch()), multi_agent(mouse=batch())], "several policies"),
        ([batch(), batch() | {"rewards": [1]}], "Line 2 of .* differ in length"),
        ([batch(rewards=None)], "lacks 'rewards'"),
        ([batch() | {"obs": pack(Trap())}], "nothing is ever unpickled"),
        ([batch() | {"obs": pack(np.array([Trap()] * 6))}], "nothing is ever unpickled"),
        ([batch() | {"obs": pack(np.zeros(6, "f4,f4"))}], "nothing is ever unpickled"),
        ([batch() | {"obs": pack(np.ma.zeros(6))}], "nothing is ever unpickled"),
        ([batch() | {"obs": pack(np.zeros(6))[:-8]}], "cut short"),
    ],
)
def test_bad_batches_are_explained(lines, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_dataset(saved(tmp_path / "log", *lines))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@given(
    array=numpy_st.arrays(
        st.sampled_from(["?", "u1", ">i2", "i8", "f2", "f4", ">f8"]), numpy_st.array_shapes(min_dims=0, min_side=0)
    ),
    shift=st.integers(0, 2),
)
def test_any_plain_array_is_read_from_its_pickle(protocol, array, shift):
    array = array.transpose(np.roll(np.arange(array.ndim), shift))
    np.testing.assert_array_equal(pickled.read_array(pickle.dumps(array, protocol)), array, strict=True)


@given(protocol=st.integers(2, 5), changes=st.dictionaries(st.integers(0, 120), st.integers(0, 255), max_size=3))
def test_a_garbled_pickle_gives_numbers_or_a_value_error(protocol, changes):
    content = bytes(changes.get(index, byte) for index, byte in enumerate(pickle.dumps(np.ones((1, 2)), protocol)))
    try:
        array = pickled.read_array(content)
    except ValueError:
        assert changes
    else:
        assert array.dtype.kind in "biuf"


@pytest.mark.parametrize("cumulative", [True, False])
def test_recordings_that_repeat_earlier_rows_count_once(tmp_path, cumulative):
    steps = np.arange(12)
    for worker in (1, 2):
        columns = {
            "eps_id": [f"{worker}-{n}" for n in steps // 3],
            "obs": steps,
            "actions": steps % 2,
            "rewards": steps,
        }
        rows = pa.table(columns | {"new_obs": steps + 1, "terminateds": steps % 3 == 2, "truncateds": steps < 0})
        for stop in (4, 8, 12):
            (folder := tmp_path / f"run-00000{worker}-{stop:05}").mkdir()
            start = 0 if cumulative else stop - 4
            pq.write_table(rows[start : stop - 1], folder / "0.parquet")
            pq.write_table(rows[stop - 1 : stop], folder / "1.parquet")
    assert load_dataset(tmp_path).returns().tolist() == [3, 12, 21, 30] * 2


def test_episode_objects_name_the_setting_to_change(tmp_path):
    pq.write_table(pa.table({"item": [b"\x8a\xa3id_"]}), tmp_path / "log.parquet")
    with pytest.raises(InputError, match="output_write_episodes=False"):
        load_dataset(tmp_path)
