import dataclasses
import tempfile
import warnings
from pathlib import Path

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.data import DatasetStream, load, stream_dataset, summarize
from acme_ext.data.formats import parquet, registry
from acme_ext.data.storage import stream
from acme_ext.data.storage.concatenation import concatenate
from acme_ext.data.storage.parts import NotStreamableError
from acme_ext.errors import InputError, InputWarning
from tests import logs


@pytest.fixture(autouse=True, scope="module")
def small_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet, "SHARD_BYTES", 600)
        patch.setattr(stream, "PART_BYTES", 1000)
        patch.setattr(stream, "_SAMPLE_ROWS", 300)
        yield


def frame(lengths, seed=0):
    """The observation names its episode and step. Only the last episode takes the action `stop`, or meets snow."""
    rng = np.random.default_rng(seed)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    step = np.concatenate([np.arange(length) for length in lengths])
    last, ends = episode == len(lengths) - 1, step == np.repeat(lengths, lengths) - 1
    terminated = ends & (np.repeat(lengths, lengths) < 8)
    return pd.DataFrame(
        {
            "episode": episode,
            "step": step,
            "obs_place": episode * 100.0 + step,
            "obs_weather": np.where(last, "snow", "sun"),
            "action": np.where(last, "stop", rng.choice(["go", "wait"], len(step))),
            "reward": rng.normal(size=len(step)),
            "terminated": terminated,
            "truncated": ends & ~terminated,
        }
    )


@hypothesis.settings(derandomize=True, deadline=None, max_examples=25)
@hypothesis.given(
    st.lists(st.integers(2, 8), min_size=8, max_size=30),
    st.sampled_from(
        [[], ["episode"], ["episode", "step"], ["terminated", "truncated"], ["episode", "step", "truncated"]]
    ),
    st.booleans(),
)
def test_the_parts_add_up_to_the_log_as_it_loads_whole(lengths, dropped, resaved):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        frame(lengths).drop(columns=dropped).to_parquet(path := Path(folder) / "log.parquet")
        whole = load_dataset(path, time_limit=8)
        if resaved:
            whole.save(path)
        opened = stream_dataset(path, time_limit=8)
        parts = list(opened.parts())
    assert len(parts) > 1 or sum(lengths) < 60
    assert opened.fingerprint() == concatenate(parts).fingerprint() == whole.fingerprint()
    assert opened.episode_lengths.tolist() == whole.episode_lengths.tolist()


def outcome(read, path, **options):
    try:
        log = read(path, **options)
    except NotStreamableError:
        raise
    except InputError as error:
        return str(error)
    reading = stream.in_memory(log).reading
    return log.terminated.tolist(), log.fingerprint(), reading.problems, reading.notes


@hypothesis.settings(derandomize=True, deadline=None, max_examples=30)
@hypothesis.given(
    st.lists(st.sampled_from([1, 2, 5, 8, 8, 8]), min_size=12, max_size=20),
    st.sets(st.sampled_from(["episode", "step", "terminated", "truncated", "next_obs", "time"])),
    st.sampled_from([None, 8, 8, 7]),
    st.sampled_from(["none", "gaps", "copies", "unmarked", "all terminal", "reversed", "empty"]),
    st.integers(0, 80),
)
def test_a_stream_says_and_refuses_what_a_whole_load_does(lengths, dropped, time_limit, fault, start):
    table = frame(lengths).drop(columns="obs_weather").rename(columns={"obs_place": "obs"})
    table = table.assign(next_obs=table.obs + 1, time=table.index)
    stretch = (table.index >= start) & (table.index < start + 30)
    if fault in ("gaps", "copies"):
        table = table.loc[table.index.repeat(np.where(stretch & (table.step % 2 == 1), 2 * (fault == "copies"), 1))]
    elif fault in ("unmarked", "all terminal"):
        marked = (table.terminated | table.truncated) & ~(stretch & (fault == "unmarked"))
        table = table.assign(terminated=marked, truncated=False)
    elif fault == "reversed":
        table = table.iloc[np.lexsort((np.where(table.episode > start // 8, -table.step, table.step), table.episode))]
    elif fault == "empty":
        table = table.astype({"terminated": float, "truncated": float}).mask(pd.Series(stretch), axis=0)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        table.drop(columns=list(dropped)).to_parquet(path := Path(folder) / "log.parquet", index=False)
        try:
            streamed = outcome(stream_dataset, path, time_limit=time_limit)
        except NotStreamableError:
            assert "episode" in dropped
        else:
            assert streamed == outcome(load_dataset, path, time_limit=time_limit)


@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
def test_episodes_keep_the_order_of_the_files(tmp_path):
    table = frame([3] * 40)
    table.assign(episode=-table.episode, reward=table.episode).to_parquet(tmp_path / "log.parquet")
    assert stream_dataset(tmp_path / "log.parquet").episode_returns.tolist() == list(range(0, 120, 3))


def test_the_sample_is_whole_episodes_from_all_over_the_log():
    log = logs.two_states(episodes=1000, length=5)
    opened = DatasetStream.of(log)
    assert opened.sample.fingerprint() == log.select(opened.sampled_episodes).fingerprint()
    assert opened.sample.num_transitions == 300
    assert np.bincount(opened.sampled_episodes // 250).min() >= 8
    assert summarize(opened).returns == summarize(log).returns


@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_a_stream_saves_what_the_whole_log_does(tmp_path, name):
    frame([5] * 150 + [8]).to_parquet(source := tmp_path / "source.parquet")  # Only the last has a cut step.
    stream_dataset(source).save(tmp_path / "parts" / name)
    load_dataset(source).save(tmp_path / "whole" / name)
    by_parts, whole = (load_dataset(tmp_path / folder / name) for folder in ("parts", "whole"))
    assert by_parts.fingerprint() == whole.fingerprint()
    assert by_parts.cut_steps.rewards.tolist() == whole.cut_steps.rewards.tolist() != []


def test_a_selection_streams_too():
    log = logs.two_states(episodes=60, length=5)
    mask = np.arange(60) % 7 == 0
    opened = DatasetStream.of(log)
    for indices in (mask, [3, 4, 41, -1]):
        assert opened.select(indices=indices).fingerprint() == log.select(indices=indices).fingerprint()
    for wrong in ([], [60], [4, 3], [3, 3], mask[1:], mask & False):
        with pytest.raises(InputError):
            opened.select(wrong)


@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
@pytest.mark.parametrize(
    ("large", "resaved", "passes"), [(False, False, 1), (False, True, 1), (True, False, 2), (True, True, 1)]
)
def test_learning_the_size_of_a_log_costs_no_pass(tmp_path, monkeypatch, large, resaved, passes):
    frame([5] * 60).to_parquet(path := tmp_path / "log.parquet")
    (tmp_path / "README").write_text("Not data.")
    if resaved:
        load_dataset(path).save(path)
    whole, opened, read = load_dataset(tmp_path), [], registry.Format.read
    monkeypatch.setattr(registry.Format, "read", lambda self, file: opened.append(file) or read(self, file))
    monkeypatch.setattr(load, "_LARGE_ROWS", 100 if large else 300)
    log = load.open_log(tmp_path)
    assert (isinstance(log, DatasetStream), len(opened)) == (large, passes)
    assert log.fingerprint() == whole.fingerprint()
    assert stream.in_memory(log).reading.notes == whole.reading.notes
    assert "README" in whole.reading.notes[0]


@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
def test_batches_come_evenly_from_all_of_a_sorted_file(tmp_path):
    frame([5] * 300).to_parquet(tmp_path / "log.parquet", row_group_size=100)
    dataset = stream_dataset(tmp_path / "log.parquet").as_tf_dataset(100, seed=1)
    batches = list(dataset.take(12).as_numpy_iterator())
    places = np.stack([batch.observation[:, 0] for batch in batches])
    assert np.bincount(places[0].astype(int) // 10_000).min() > 15
    assert len(np.unique(places)) > 600  # More than one pool holds.
    assert np.array_equal(next(dataset.as_numpy_iterator()).reward, batches[0].reward)
    going_on = batches[0].discount == 1
    assert np.array_equal(batches[0].next_observation[going_on, 0], places[0, going_on] + 1)


def test_a_bad_cell_far_into_the_file_is_named_by_its_row(tmp_path):
    table = frame([5] * 60)
    table.loc[251, "reward"] = np.nan
    table.to_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match="row 252 of"):
        stream_dataset(tmp_path / "log.parquet")


def test_problems_are_counted_over_all_parts(tmp_path):
    table = frame([7] * 60)
    table["next_obs_place"], table["next_obs_weather"] = table.obs_place + 1, table.obs_weather
    table.drop([3, 213, 416]).to_parquet(tmp_path / "log.parquet")
    with pytest.warns(InputWarning):
        problems = summarize(stream_dataset(tmp_path / "log.parquet")).problems
    assert [(problem.kind, problem.count) for problem in problems] == [("step_gap", 3), ("time_limit_as_terminal", 57)]


def test_a_large_shuffled_log_cannot_stream_and_is_read_whole(tmp_path, monkeypatch):
    table = frame([5] * 60)
    table.sample(frac=1, random_state=0).to_parquet(path := tmp_path / "log.parquet")
    with pytest.raises(InputError, match="Sort it by episode"):
        stream_dataset(path)
    monkeypatch.setattr(load, "_LARGE_ROWS", 100)
    with warnings.catch_warnings(record=True, action="always") as said:
        assert load.open_log(path).fingerprint() == load_dataset(table).fingerprint()
    assert "read whole" in str(said[0].message)


def test_a_log_that_changes_while_it_streams_is_refused(tmp_path):
    logs.corridor(40).save(path := tmp_path / "log.parquet")
    opened = stream_dataset(path)
    for changed in (logs.corridor(30), dataclasses.replace(opened.sample, rewards=2 * opened.sample.rewards)):
        changed.save(path)
        with pytest.raises(InputError, match="has changed"):
            list(opened.parts())
