import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tree
from acme import specs
from hypothesis import given
from hypothesis import strategies as st

from acme_ext.errors import DivergenceError, InputError, ReplayError, StorageError
from acme_ext.replay import ReplayBuffer, make_replay
from acme_ext.saving import Checkpointer
from tests.replay.episodes import NESTED, SPEC, TABLE, nested_observation, numbered, play

EXPONENTS = st.sampled_from([0.0, 0.6, 1.0])
# None adds a transition, and a dict updates priorities.
HISTORIES = st.lists(st.none() | st.dictionaries(st.integers(0, 20), st.floats(-50, 50), max_size=4), max_size=40)


def filled(count, capacity=8, **options):
    replay = ReplayBuffer(SPEC, capacity=capacity, **options)
    for number in range(count):
        replay.add(numbered(number))
    return replay


def assert_same_draws(one, other):
    tree.map_structure(np.testing.assert_array_equal, one.sample(50), other.sample(50))


@given(st.integers(1, 9), EXPONENTS, HISTORIES)
def test_it_agrees_with_a_dict_of_priorities(capacity, exponent, history):
    replay = filled(1, capacity, priority_exponent=exponent, priority_offset=0.01)
    held, highest = {0: 1.0}, 1.0
    for event in history:
        if event is None:
            key = max(held) + 1
            replay.add(numbered(key))
            held[key] = highest
            held.pop(key - capacity, None)
        else:
            replay.mutate_priorities(TABLE, event)
            held |= {key: abs(error) + 0.01 for key, error in event.items() if key in held}
            highest = max([highest, *(abs(error) + 0.01 for error in event.values())])
    info, data = replay.sample(64)
    total = sum(priority**exponent for priority in held.values())
    assert len(replay) == len(held) and set(info.table_size) == {len(held)}
    np.testing.assert_allclose(info.probability, [held[key] ** exponent / total for key in info.key.tolist()])
    np.testing.assert_array_equal(np.stack(data[:5], 1), [numbered(key)[:5] for key in info.key.tolist()])


@pytest.mark.parametrize(("exponent", "shares"), [(0.0, [0.25] * 4), (0.5, [0.1, 0.2, 0.3, 0.4])])
def test_rows_are_drawn_as_often_as_their_priorities_say(exponent, shares):
    replay = ReplayBuffer(SPEC, capacity=100_000, priority_exponent=exponent)
    for number, error in enumerate([1, -4, 9, 16]):
        replay.add(numbered(number), priority=error)
    np.testing.assert_allclose(np.bincount(replay.sample(40_000).info.key.astype(int)) / 40_000, shares, atol=0.01)


def test_nested_batches_match_the_element_spec():
    with make_replay("memory", NESTED, capacity=10) as replay:
        play(replay.adder(1, 0.9), [1.0, 2.0, 3.0], observe=nested_observation)
        dataset = replay.dataset(5)
        batch = next(iter(dataset))
    assert tree.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), batch) == dataset.element_spec
    np.testing.assert_array_equal(batch.data.next_observation["body"][0][:, 0], (batch.info.key + 1) / 3)
    np.testing.assert_array_equal(batch.data.observation["pixels"][:, 1, 1], batch.info.key)


def test_the_dataset_draws_nothing_ahead_and_outlives_an_empty_start():
    replay = filled(0, capacity=1)
    stream = iter(replay.dataset(3))
    assert replay
    with pytest.raises(ReplayError, match="empty"):
        next(stream)
    for number in range(3):
        replay.add(numbered(number))
        assert set(next(stream).data.observation) == {number}


def test_the_seed_decides_the_draws():
    assert_same_draws(filled(8, seed=1), filled(8, seed=1))
    assert filled(8, seed=1).sample(50).info.key.tolist() != filled(8, seed=2).sample(50).info.key.tolist()


@given(count=st.integers(0, 20), capacity=st.sampled_from([3, 8, 5000]), exponent=EXPONENTS)
def test_a_checkpoint_resumes_exactly(tmp_path_factory, count, capacity, exponent):
    folder = tmp_path_factory.mktemp("run")
    first = filled(count, capacity, priority_exponent=exponent)
    if count:
        first.mutate_priorities(TABLE, {key: key / 3 for key in first.sample(5).info.key.tolist()})
    Checkpointer({"replay": first}, directory=folder).save(force=True)
    assert sum(path.stat().st_size for path in folder.rglob("*.npz")) < 5000
    second = filled(30, capacity, priority_exponent=exponent, seed=9)
    assert Checkpointer({"replay": second}, directory=folder).restored
    for replay in (first, second):
        replay.add(numbered(count))
    assert_same_draws(first, second)


def test_the_first_format_still_restores():
    state = json.loads((Path(__file__).parents[1] / "golden" / "replay_v1.json").read_text(encoding="utf-8"))
    replay = filled(0, capacity=2, priority_exponent=1.0, priority_offset=0.5)
    replay.restore(state)
    info, data = replay.sample(50)
    assert set(zip(info.key, info.probability, data.reward, strict=True)) == {(1, 0.25, -1), (2, 0.75, -2)}
    with pytest.raises(StorageError, match="Upgrade"):
        replay.restore(state | {"format_version": 2})


@pytest.mark.parametrize(
    ("name", "spec", "options"),
    [("capacity", SPEC, {"capacity": 9}), ("exponent", SPEC, {"priority_exponent": 0.5}), ("pixels", NESTED, {})],
)
def test_the_state_of_another_buffer_is_refused(name, spec, options):
    replay = filled(2)
    with pytest.raises(InputError, match=name):
        replay.restore(ReplayBuffer(spec, **{"capacity": 8} | options).save())
    assert_same_draws(replay, filled(2))


def test_bad_input_changes_nothing():
    replay = filled(8, priority_exponent=1.0)
    for bad in ([1.0, 2.0], {"x": 1.0}, "text"):
        with pytest.raises(InputError, match="shapes"):
            replay.add(numbered(50)._replace(next_observation=bad))
    with pytest.raises(DivergenceError, match="nan"):
        replay.mutate_priorities(TABLE, {0: 5.0, 1: np.nan})
    with pytest.raises(DivergenceError, match="inf"):
        replay.add(numbered(50), priority=np.inf)
    with pytest.raises(InputError, match="no table 'other'"):
        replay.mutate_priorities("other", {0: 5.0})
    assert_same_draws(replay, filled(8, priority_exponent=1.0))


@pytest.mark.parametrize("where", ["disk", "localhost", "localhost:0", "localhost:99999", ":80", 8000])
def test_an_unknown_place_is_refused(where):
    with pytest.raises(InputError, match="memory, reverb, or the HOST:PORT"):
        make_replay(where, SPEC, capacity=1)


@pytest.mark.parametrize(("name", "value"), [("capacity", 0), ("priority_exponent", -1), ("seed", -1)])
def test_a_bad_option_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        make_replay("memory", SPEC, **{"capacity": 1, name: value})


def test_a_capacity_beyond_any_memory_is_refused():
    with pytest.raises(InputError, match="Lower its capacity"):
        ReplayBuffer(SPEC._replace(observations=specs.Array((1000,), np.float32)), capacity=10**15)


def test_without_the_extra_reverb_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "reverb", None)
    with pytest.raises(InputError, match=r'pip install "acme-ext\[reverb\]"'):
        make_replay("reverb", SPEC, capacity=1)
