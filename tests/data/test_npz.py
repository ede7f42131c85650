import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")

STEPS = {"obs": np.arange(10.0).reshape(5, 2), "actions": np.array([[0], [1], [0], [1], [1]]), "rewards": np.ones(5)}
ENDS = {"terminals": np.float32([0, 0, 0, 0, 1]), "timeouts": np.float32([0, 0, 1, 0, 0])}


def saved(folder, **arrays):
    np.savez_compressed(folder / "log.npz", **arrays)
    return folder / "log.npz"


class Trap:
    def __reduce__(self):
        return pytest.fail, ("An array was unpickled.",)


@given(
    shape=st.sampled_from([(), (3,), (2, 2, 1)]),
    dtype=st.sampled_from(["uint8", "float32", ">f8", "bool"]),
    order=st.sampled_from("CF"),
)
def test_a_file_reads_as_its_arrays_do(tmp_path_factory, shape, dtype, order):
    states = np.random.default_rng(0).integers(3, size=(6, *shape))
    now, following = states[:-1].astype(dtype, order), states[1:].astype(dtype, order)
    arrays = {"observations": now, "next_observations": following, "actions": [0, 1, 0, 1, 1], **ENDS}
    arrays["rewards"] = np.arange(5.0)[:, None]
    log = load_dataset(saved(tmp_path_factory.getbasetemp(), **arrays))
    assert log.fingerprint() == load_dataset(arrays).fingerprint()
    assert (log.returns().tolist(), log.terminated.tolist()) == ([3, 7], [False, True])


@pytest.mark.parametrize("marks", [{"episode_starts": np.array([1, 0, 0, 1, 0], bool)}, {"episode_lengths": [3, 2]}])
def test_starts_or_lengths_mark_episodes_and_other_arrays_are_skipped(marks, tmp_path):
    path = saved(tmp_path, **STEPS, **marks, episode_returns=[3, 2], seed=7, weights=np.ones(99), infos=[Trap()] * 5)
    log = load_dataset(path.rename(tmp_path / "no_suffix"), time_limit=3)
    assert (log.returns().tolist(), log.terminated.tolist()) == ([3, 2], [False, True])
    assert log.next_observations[:3, 0].tolist() == [2, 4, 8]
    assert all(name in " ".join(log.reading.notes) for name in ("episode_returns", "seed", "weights", "infos"))


def test_slashes_nest_an_observation_and_files_are_shards(tmp_path):
    parts = {"obs/arm/angle": np.ones((5, 2), np.float32), "obs/image": np.ones((5, 4, 4), np.uint8)}
    path = saved(tmp_path, **parts, **ENDS, actions=STEPS["actions"], **{"infos/profit": np.ones(5)})
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.write(path, "inner.npz")
    log = load_dataset(tmp_path, columns={"reward": "infos/profit"})
    assert log.returns().tolist() == [3, 2, 3, 2]
    assert log.observations["arm"]["angle"].shape == (8, 2) and log.observations["image"].dtype == np.uint8


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (STEPS | {"obs": [Trap()] * 5}, "'obs' holds Python objects"),
        (STEPS | {"terminals": [0, 1]}, "'terminals' has 2"),
        (STEPS | {"rewards": [0, 1, np.nan, 0, 0]}, "'rewards' is blank or NaN in row 2 of .*log.npz"),
        ({"arr_0": np.ones(3)}, "no observation column"),
        ({"seed": 7}, "empty"),
    ],
)
def test_bad_arrays_are_explained(arrays, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_dataset(saved(tmp_path, **arrays))


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data[:80] + bytes(20) + data[100:]])
def test_damage_is_explained(damage, tmp_path):
    path = saved(tmp_path, **STEPS)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="export it again"):
        load_dataset(path)
