import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from acme_ext import Dataset, load_dataset
from acme_ext.data import CutSteps, summarize
from acme_ext.data.frozen import map_nest
from acme_ext.data.storage import writing
from acme_ext.errors import InputError, InputWarning
from tests import logs

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")

GOLDEN = Path(__file__).parents[1] / "golden" / "log_v1.parquet"
DTYPES = st.sampled_from(["bool", "uint8", "int16", "int64", "uint64", "float16", "float32", "float64"])
LEAVES = st.tuples(DTYPES, st.sampled_from([(), (1,), (3,), (300,), (2, 1), (4, 4, 3)]))
KEYS = st.text("ab/%_0é ", max_size=3)
NESTS = st.recursive(LEAVES, lambda parts: st.dictionaries(KEYS, parts, min_size=1, max_size=3), max_leaves=4)


@st.composite
def datasets(draw):
    def array(dtype, *shape):
        finite = {"allow_nan": False, "allow_infinity": False} if "float" in dtype else None
        return draw(hnp.arrays(dtype, shape, elements=finite))

    lengths = draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    rows, layout = sum(lengths), draw(NESTS)
    now, following = (map_nest(lambda leaf: array(leaf[0], rows, *leaf[1]), layout) for _ in range(2))
    discrete = draw(st.booleans())
    log = Dataset(
        observations=now,
        actions=array("uint8", rows) % 3 if discrete else array("float32", rows, draw(st.integers(1, 2))),
        rewards=array("float64", rows),
        next_observations=following,
        episode_lengths=lengths,
        terminated=array("bool", len(lengths)),
        action_probs=1 / (1.0 + array("uint8", rows)) if draw(st.booleans()) else None,
        num_actions=3 if discrete else None,
        action_labels=draw(st.sampled_from([None, ("=up", "é", "1"), (-1, 0.5, 2.0)])) if discrete else None,
        observation_labels=draw(st.sampled_from([None, (("observation", ("x", "gear=é")),)])),
        durations=array("uint8", rows) if draw(st.booleans()) else None,
        step_discounts=array("uint8", rows) / 256 if draw(st.booleans()) else None,
    )
    episodes = draw(st.lists(st.integers(-1, len(lengths) - 1), max_size=3))
    arrays = {name: map_nest(lambda x: x[[0] * len(episodes)], getattr(log, name)) for name in log.step_arrays}
    return dataclasses.replace(log, cut_steps=CutSteps(episodes=episodes, positions=[0] * len(episodes), **arrays))


def example():
    pixels = np.arange(12, dtype=np.uint8).reshape(3, 2, 2)
    return Dataset(
        observations={"camera": {"left": pixels}, "speed": [0.1, 0.2, 0.3]},
        actions=[0, 2, 0],
        rewards=[1.0, 2.0, 3.0],
        next_observations={"camera": {"left": pixels + 1}, "speed": [0.2, 0.4, 0.5]},
        episode_lengths=[2, 1],
        terminated=[True, False],
        action_probs=[0.5, 0.25, 1.0],
        num_actions=3,
        action_labels=("down", "stay", "up"),
        cut_steps=CutSteps(
            episodes=[1],
            observations={"camera": {"left": pixels[2:] + 1}, "speed": [0.5]},
            actions=[0],
            rewards=[7.0],
            action_probs=[1.0],
        ),
    )


@given(datasets())
def test_any_dataset_survives(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "any.parquet"
    data.save(path)
    loaded = load_dataset(path)
    assert loaded.fingerprint() == data.fingerprint()
    np.testing.assert_equal(tuple(loaded.timeline(data.step_arrays)), tuple(data.timeline(data.step_arrays)))
    assert loaded.schema == data.schema


def test_the_first_format_is_still_read():
    log = load_dataset(GOLDEN)
    assert log.fingerprint() == example().fingerprint()
    assert summarize(log).columns["observation"] == ["obs/camera/left", "obs/speed"]


def test_the_second_format_is_still_read():
    log = load_dataset(GOLDEN.with_name("log_v2.parquet"))
    assert log.returns(0.5).tolist() == [1 + 0.25 * 2, 4 + 0.5 * 8]
    assert (log.cut_steps.episodes.tolist(), log.cut_steps.actions.tolist()) == ([1, -1], [0, 1])
    assert log.action_labels == ("call", "wait") and np.isnan(log.observations[1, 0])


def test_pandas_reads_it_and_row_groups_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_GROUP_BYTES", 2000)
    logs.corridor().save(path := tmp_path / "log.parquet")
    frame, metadata = pd.read_parquet(path), pq.read_metadata(path)
    assert " ".join(frame) == "episode step obs_0 action reward terminated truncated next_obs_0"
    assert load_dataset(frame).fingerprint() == load_dataset(path).fingerprint() == logs.corridor().fingerprint()
    assert metadata.num_row_groups == 5  # Of 2000 // 46 rows.


def test_saved_files_follow_each_other(tmp_path):
    example().save(tmp_path / "a.parquet")
    example().select([1]).save(tmp_path / "b.parquet")
    assert load_dataset(tmp_path).fingerprint() == example().select([0, 1, 1]).fingerprint()
    logs.corridor().save(tmp_path / "c.parquet")
    with pytest.raises(InputError, match="differ in their observation"):
        load_dataset(tmp_path)


def test_a_file_edited_with_arrow(tmp_path):
    path = tmp_path / "log.parquet"
    pq.write_table(pq.read_table(GOLDEN).filter(pc.field("episode") == 1), path)
    assert load_dataset(path).fingerprint() == example().select([1]).fingerprint()
    logs.corridor().save(path)
    pq.write_table(pq.read_table(path).filter(pc.field("step") > 0), path)
    with pytest.warns(InputWarning, match="changed since it was saved"):
        assert load_dataset(path).returns().tolist() == [4] * 40


def test_a_newer_format_is_refused(tmp_path):
    table = pq.read_table(GOLDEN).replace_schema_metadata({"acme_ext": json.dumps({"format_version": 4})})
    pq.write_table(table, tmp_path / "log.parquet")
    with pytest.raises(InputError, match="Upgrade"):
        load_dataset(tmp_path / "log.parquet")


def test_options_for_reading(tmp_path):
    logs.corridor().save(path := tmp_path / "log.parquet")
    log = load_dataset(path, time_limit=5, num_actions=4)
    assert log.terminated.all() and log.num_actions == 4
    with pytest.warns(InputWarning, match="plain table"):
        assert load_dataset(path, columns={"reward": "step"}).returns()[0] == 10
    for options in ({"action_type": "continuous"}, {"time_limit": 4}, {"num_actions": 1}):
        with pytest.raises(InputError):
            load_dataset(path, **options)


def test_csv_keeps_every_number(tmp_path):
    rng = np.random.default_rng(0)
    now, actions = rng.normal(size=(2, 200, 2)).astype(np.float32)
    following = np.roll(now, -1, axis=0)
    data = dataclasses.replace(
        logs.treadmill(), observations=now, next_observations=following, actions=actions, num_actions=None
    )
    data.save(tmp_path / "log.csv")
    wide = dataclasses.replace(data, observations=now.astype(float), next_observations=following.astype(float))
    assert load_dataset(tmp_path / "log.csv").fingerprint() == wide.fingerprint()


def test_csv_says_what_it_loses(tmp_path):
    with pytest.raises(InputError, match="nested.*log.parquet"):
        example().save(tmp_path / "log.csv")
    images = np.zeros((3, 2, 2), bool)
    with pytest.warns(InputWarning, match=r"shape \[2, 2\].*--num_actions=3.*labels"):
        flat = dataclasses.replace(example(), observations=images, next_observations=images, cut_steps=None)
        flat.save(tmp_path / "log.csv")
    assert load_dataset(tmp_path / "log.csv", num_actions=3).observations.shape == (3, 4)


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    example().save(path := tmp_path / "log.parquet")
    monkeypatch.setattr(pq.ParquetWriter, "write_table", interrupt)
    with pytest.raises(KeyboardInterrupt):
        logs.corridor().save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert load_dataset(path).fingerprint() == example().fingerprint()
