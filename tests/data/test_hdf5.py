import gzip
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import tree

from acme_ext import load_dataset
from acme_ext.data.formats.common import arrays
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.registry import file_format
from acme_ext.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")

WRITTEN = Path(__file__).parent / "written"
ROWS = np.arange(9)
STEPS = {"observations": ROWS[:, None] * 1.0, "actions": ROWS % 2, "rewards": np.ones((9, 1), np.float32)}
D4RL = STEPS | {"terminals": np.float32(ROWS == 1), "timeouts": np.float32(np.isin(ROWS, (5, 8)))}


def saved(path, contents, **options):
    with h5py.File(path, "w", **options) as file:
        for key, value in contents.items():
            file[key] = value
    return path


def as_arrays(log):
    names = ("observations", "next_observations", "actions", "rewards", "episode_lengths", "terminated")
    return {"/".join(path): leaf for path, leaf in tree.flatten_with_path({name: getattr(log, name) for name in names})}


@pytest.mark.parametrize("shard_bytes", [1, 1 << 24])
@pytest.mark.parametrize(
    "name",
    [
        "d3rlpy_discrete.h5",
        "d3rlpy_tuple.h5",
        "minari_cartpole",
        "minari_cartpole/data",
        "minari_hdf5/data/main_data.hdf5",
        "minari_arrow",
        "minari_parquet",
    ],
)
def test_a_log_reads_as_the_tool_that_wrote_it_reads_it(name, shard_bytes, monkeypatch):
    monkeypatch.setattr(arrays, "SHARD_BYTES", shard_bytes)
    found = as_arrays(load_dataset(WRITTEN / name))
    with np.load(WRITTEN / f"{Path(Path(name).parts[0]).stem}.expected.npz") as expected:
        assert set(found) == set(expected)
        for key, array in expected.items():
            np.testing.assert_array_equal(found[key].squeeze(), array.squeeze(), key)
            assert "observations" not in key or found[key].dtype == array.dtype


def test_minari_gives_the_number_of_actions_and_datasets_are_shards(tmp_path):
    for name in ("minari_arrow", "minari_hdf5"):
        shutil.copytree(WRITTEN / name, tmp_path / name)
    log = load_dataset(tmp_path)
    assert (log.num_actions, log.episode_lengths.tolist()) == (7, [3, 1, 3, 1])
    assert "observations/mission" in " ".join(log.reading.notes)
    shutil.rmtree(tmp_path / "minari_arrow/data/1")
    with pytest.raises(InputError, match="1 of its 2 episodes"):
        load_dataset(tmp_path)


def test_minari_imports_no_environment(tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("raise SystemExit('Imported.')")
    monkeypatch.syspath_prepend(tmp_path)
    folder = shutil.copytree(WRITTEN / "minari_cartpole/data", tmp_path / "data")
    spec = json.dumps({"id": "Trap-v0", "entry_point": "trap:Env", "additional_wrappers": []})
    (folder / "metadata.json").write_text(json.dumps({"data_format": "hdf5", "env_spec": spec}))
    assert load_dataset(folder).fingerprint() == load_dataset(WRITTEN / "minari_cartpole").fingerprint()


def test_older_minari_keeps_episodes_and_the_parts_of_an_action_in_order(tmp_path):
    episode = {"observations": [[0.0], [1.0]], "terminations": [[True]], "truncations": [[False]]}
    episode |= {"actions/turn": [[1.0]], "actions/push": [[2.0, 3.0]]}
    contents = {f"episode_{i}/{key}": value for i in range(12) for key, value in (episode | {"rewards": [[i]]}).items()}
    with h5py.File(saved(tmp_path / "main_data.hdf5", contents), "a") as file:
        parts = {"turn": {"type": "Box"}, "push": {"type": "Box"}}
        file.attrs["action_space"] = json.dumps({"type": "Dict", "subspaces": parts})
    log = load_dataset(tmp_path)
    assert (log.returns().tolist(), log.actions[0].tolist()) == (list(range(12)), [1, 2, 3])


@pytest.mark.parametrize("shard_bytes", [1, 60, 1 << 24])
def test_d4rl_reads_as_its_arrays_do(shard_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "SHARD_BYTES", shard_bytes)
    extras = {"metadata/weights": np.ones(9), "metadata/algorithm": "SAC", "infos/profit": ROWS, "seed": 3}
    path = saved(tmp_path / "log", D4RL | extras, userblock_size=512)
    (tmp_path / "packed").write_bytes(gzip.compress(path.read_bytes()))
    for log in (load_dataset(path), load_dataset(tmp_path / "packed")):
        assert log.fingerprint() == load_dataset(D4RL).fingerprint()
        assert (log.returns().tolist(), log.reading.ignored) == ([2, 4, 3], ("infos/profit",))
    assert load_dataset(path, columns={"reward": "infos/profit"}).returns().tolist() == [1, 14, 21]


@pytest.mark.parametrize("suffix", ["h5", "npz"])
def test_flat_arrays_are_read_in_slices(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "SHARD_BYTES", 4 * 20)
    saved(tmp_path / "log.h5", STEPS)
    np.savez_compressed(tmp_path / "log.npz", **STEPS)
    file = File(tmp_path / f"log.{suffix}")
    shards = list(file_format(file).read(file))
    assert [(shard.first_row, shard.rows.num_rows) for shard in shards] == [(0, 4), (4, 4), (8, 1)]
    assert shards[1].rows["observations"].to_pylist() == [[4], [5], [6], [7]]


def test_a_last_episode_with_no_flag_ends_with_its_file(tmp_path):
    for name in "ab":
        saved(tmp_path / name, D4RL | {"timeouts": ROWS == 5})
    with pytest.warns(InputWarning, match="No end flag"):
        assert load_dataset(tmp_path).returns().tolist() == [2, 4, 3] * 2


def test_without_timeouts_the_time_limit_cuts_between_terminals(tmp_path):
    log = load_dataset(saved(tmp_path / "log", STEPS | {"terminals": np.isin(ROWS, (1, 8))}), time_limit=4)
    assert (log.returns().tolist(), log.terminated.tolist()) == ([2, 4, 3], [True, False, True])
    with pytest.raises(InputError, match="--time_limit=3"):
        load_dataset(saved(tmp_path / "log", STEPS | {"terminals": ROWS % 3 == 2}))


def test_flat_d3rlpy_tells_cuts_from_true_ends(tmp_path):
    ends = {"terminals": np.float32(ROWS == 1), "episode_terminals": np.float32(np.isin(ROWS, (1, 5, 8)))}
    log = load_dataset(saved(tmp_path / "log", STEPS | ends | {"discrete_action": False, "version": "1.0"}))
    assert (log.returns().tolist(), log.terminated.tolist(), log.num_actions) == ([2, 4, 3], [True, False, False], None)


def test_groups_nest_and_links_within_the_file_are_followed(tmp_path):
    contents = {key: value for key, value in D4RL.items() if key != "observations"}
    contents |= {"raw/x": ROWS * 2.0, "observations/arm/x": h5py.SoftLink("/raw/x"), "episode": list("aabbbbccc")}
    assert load_dataset(saved(tmp_path / "log", contents)).observations["arm"]["x"].ravel()[:3].tolist() == [0, 2, 4]


def virtual(file, other):
    layout = h5py.VirtualLayout((9,), float)
    layout[:] = h5py.VirtualSource(other, "actions", (9,))
    file.create_virtual_dataset("rewards", layout)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda file, other: file.update(rewards=h5py.ExternalLink(other, "rewards")), "another file"),
        (
            lambda file, other: file.update(rewards=h5py.SoftLink("z/rewards"), z=h5py.ExternalLink(other, "/")),
            "'rewards' refers",
        ),
        (lambda file, other: file.create_dataset("rewards", (9,), "u1", external=[(other, 0, 9)]), "another file"),
        (virtual, "another file"),
        (lambda file, _: file.update(rewards=h5py.SoftLink("rewards")), "circle"),
        (lambda file, _: file.update(loop=file["/"]), "nested more than"),
        (lambda file, _: file.create_dataset("rewards", (9, 10**10), "f8", chunks=(1, 9)), "claims to hold"),
        (lambda file, _: file.create_dataset("rewards", (9,), "f4,f4"), "holds records"),
        (lambda file, _: file.create_dataset("rewards", (8,), "f4"), "'rewards' has 8"),
    ],
)
def test_what_cannot_be_trusted_is_refused(add, message, tmp_path):
    other = saved(tmp_path / "other", D4RL)
    with h5py.File(saved(tmp_path / "log", D4RL), "a") as file:
        del file["rewards"]
        add(file, str(other))
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / "log")


@pytest.mark.parametrize(
    ("demos", "succeeded"),
    [
        ([([0, 0, 1], [0.1, 0.3, 0.4]), ([0, 0, 1], [0.2, 0.5, 1.0])], [False, True]),
        ([([0, 0, 1], [0.5, 1.0, 1.5]), ([0, 1, 1], [0.5, 2.25, 2.25]), ([0, 1], [1, 2.25])], [False, True, True]),
        ([([0, 0, 1], [0, 0, 0.5]), ([0, 0, 1], [0, 0, 0])], [True, False]),
        ([([0, 0, 1], [-1, -1, -1]), ([0, 1, 1], [-1, 0, 0])], [False, True]),
    ],
    ids=["shaped", "shaped and scaled", "sparse", "a cost for each step"],
)
def test_robomimic_tells_a_last_row_from_a_success(tmp_path, demos, succeeded):
    arrays = {}
    for number, (dones, rewards) in enumerate(demos):
        own = {"obs/arm": np.arange(len(dones))[:, None], "actions": np.ones((len(dones), 2))}
        own |= {"rewards": np.array(rewards, float), "dones": dones}
        arrays |= {f"data/demo_{number}/{key}": value for key, value in own.items()}
    assert load_dataset(saved(tmp_path / "log", arrays)).terminated.tolist() == succeeded


@pytest.mark.parametrize("with_next", [True, False])
def test_robomimic_ends_at_the_first_success(tmp_path, with_next):
    demos = {0: ([0, 0, 1, 1], [0, 0, 1, 1]), 10: ([0, 0, 1], [0, 0, 0]), 2: ([0, 0], [0, 0])}
    arrays = {"mask/train": np.array([b"demo_0"])}
    for number, (dones, rewards) in demos.items():
        states = number + np.arange(len(dones) + 1.0)[:, None]
        own = {"obs/arm": states[:-1], "actions": np.ones((len(dones), 2)), "rewards": rewards, "dones": dones}
        own |= {"states": states[:-1]} | ({"next_obs/arm": states[1:]} if with_next else {})
        arrays |= {f"data/demo_{number}/{key}": value for key, value in own.items()}
    log = load_dataset(saved(tmp_path / "log", arrays))
    assert log.observations["arm"][log.first_rows, 0].tolist() == [0, 2, 10]
    assert (log.returns(0.5).tolist(), log.terminated.tolist()) == ([0.25, 0, 0], [True, False, False])
    assert log.num_transitions + log.num_cut_steps == 8 and log.num_actions is None


def test_a_minari_data_set_by_its_id(tmp_path, monkeypatch):
    shutil.copytree(WRITTEN / "minari_cartpole", tmp_path / "classic/cartpole/random-v0")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    for name in ("minari:classic/cartpole/random-v0", "classic/cartpole/random-v0"):
        assert load_dataset(name).fingerprint() == load_dataset(WRITTEN / "minari_cartpole").fingerprint()
    with pytest.raises(InputError, match="minari download classic/cartpole/expert-v0"):
        load_dataset("minari:classic/cartpole/expert-v0")
