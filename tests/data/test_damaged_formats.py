"""Other tools' files, cut or garbled, give a log or an `InputError`."""

import io
import shutil
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.errors import InputError
from tests.data import test_hdf5, test_rllib
from tests.data.test_episodes import walk

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning", "ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(test_hdf5.WRITTEN, tmp_path_factory.mktemp("damaged") / "logs")
    test_hdf5.saved(folder / "d4rl.h5", test_hdf5.D4RL)
    np.savez(folder / "plain.npz", **test_hdf5.D4RL)
    np.savez_compressed(folder / "packed.npz", **test_hdf5.D4RL)
    test_rllib.saved(folder / "rllib.json", test_rllib.batch(slice(3), ["obs"]), test_rllib.batch(slice(3, 6)))
    pq.write_table(pa.Table.from_pylist([test_rllib.batch(row, ["obs"]) for row in range(6)]), folder / "rllib.parquet")
    walk().to_feather(folder / "log.feather", compression="uncompressed")
    walk().to_stata(folder / "log.dta", write_index=False)
    return folder


@pytest.mark.parametrize(
    "name",
    [
        "d4rl.h5",
        "minari_cartpole/data/metadata.json",
        "minari_arrow/data/0/part-0.arrow",
        "minari_parquet/data/0/part-0.parquet",
        "plain.npz",
        "packed.npz",
        "rllib.json",
        "rllib.parquet",
        "log.feather",
        "log.dta",
    ],
)
@given(seed=st.integers(0, 2**32), changes=st.sampled_from([1, 2, 8, 0]))
def test_damage_gives_a_log_or_our_error(folder, name, seed, changes):
    rng, original = np.random.default_rng(seed), (folder / name).read_bytes()
    content = np.frombuffer(original, np.uint8).copy()
    content[rng.choice(np.flatnonzero(content), changes)] = rng.choice([0, 255, *rng.integers(128, size=4)], changes)
    (folder / name).write_bytes(content if changes else content[: rng.integers(len(content))])
    try:
        log = load_dataset(folder / name.partition("/")[0])
    except InputError:
        pass
    else:
        assert log.num_transitions and np.isfinite(log.rewards).all()
    finally:
        (folder / name).write_bytes(original)


@pytest.mark.parametrize("name", ["d3rlpy_tuple.h5", "minari_hdf5/data/main_data.hdf5"])
def test_an_hdf5_file_that_is_cut_short_is_refused(name, tmp_path):
    content = (test_hdf5.WRITTEN / name).read_bytes()
    (tmp_path / "log").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="cannot be read as HDF5"):
        load_dataset(tmp_path / "log")


def test_an_npz_array_that_claims_more_than_it_holds_is_not_allocated(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(tmp_path / "log.npz", "w") as archive:
        archive.writestr("rewards.npy", header.getvalue())
    with pytest.raises(InputError, match="claims the shape"):
        load_dataset(tmp_path / "log.npz")


def test_parquet_metadata_on_which_arrow_would_abort_is_refused(tmp_path):
    pq.write_table(pa.table({"obs": [[0.5]], "action": [0], "reward": [1.0], "done": [True]}), tmp_path / "log")
    content = (tmp_path / "log").read_bytes()
    optional = b"\x25\x02\x18\x07element"  # Once the schema says required, the column's statistics do not fit it.
    (tmp_path / "log").write_bytes(content.replace(optional, b"\x25\x00\x18\x07element"))
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        load_dataset(tmp_path / "log")
