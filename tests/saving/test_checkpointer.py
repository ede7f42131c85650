import collections
import errno
import io
import os
import pickle
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from acme import core
from acme.tf.savers import TFSaveable
from acme.utils.counting import Counter
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from acme_ext.errors import InputError, InputWarning, StorageError
from acme_ext.saving import Checkpointer, archive

GOLDEN = Path(__file__).parents[1] / "golden" / "checkpoint_v1"
X = tf.constant([[1.0, -2.0], [0.5, 3.0]])


class Box(core.Saveable):
    def __init__(self, content=None):
        self.content = content

    def save(self):
        return self.content

    def restore(self, state):
        self.content = state


class Learner(core.Learner, TFSaveable):
    def __init__(self, sizes=(3, 1), built=True):
        self.network = snt.nets.MLP(sizes, activation=tf.tanh)
        self.optimizer = snt.optimizers.Adam(0.1)
        if built:
            self.network(X)

    @property
    def state(self):
        return {"network": self.network, "optimizer": self.optimizer}

    def step(self):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((self.network(X) - 1) ** 2)
        variables = self.network.trainable_variables
        self.optimizer.apply(tape.gradient(loss, variables), variables)

    def get_variables(self, names):
        return []


def save_numbers(directory, numbers, **options):
    variable = tf.Variable(0)
    checkpointer = Checkpointer({"n": variable}, directory=directory, **options)
    for number in numbers:
        variable.assign(number)
        checkpointer.save(force=True)
    return sorted(Path(checkpointer.directory).glob("*.npz"))


def restored_number(directory):
    variable = tf.Variable(0)
    Checkpointer({"n": variable}, directory=directory)
    return int(variable)


def test_a_rerun_resumes_even_in_a_folder_named_like_a_glob(tmp_path):
    paths = save_numbers(tmp_path / "lr[0.1]", [1, 2, 3])
    assert [path.name for path in paths] == ["checkpoint-000002.npz", "checkpoint-000003.npz"]
    assert restored_number(tmp_path / "lr[0.1]") == 3


def test_without_a_directory_each_has_its_own_and_says_where(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (path,) = save_numbers(None, [1])
    assert str(path.parents[2]) in caplog.text
    assert restored_number(None) == 0


@pytest.mark.parametrize(("built", "compiled"), [(True, False), (True, True), (False, False), (False, True)])
def test_lazy_variables_survive_a_save_before_the_first_step(tmp_path, built, compiled):
    original = Learner()
    with Checkpointer({"learner": original}, directory=tmp_path):
        original.step()
        original.step()
    Checkpointer({"learner": Learner(built=built)}, directory=tmp_path, max_to_keep=1).save(force=True)

    resumed = Learner(built=built)
    checkpointer = Checkpointer({"learner": resumed}, directory=tmp_path)
    step = tf.function(resumed.step, autograph=False) if compiled else resumed.step
    for _ in range(2):
        step()
        original.step()
    np.testing.assert_allclose(resumed.network(X), original.network(X), rtol=1e-4)
    np.testing.assert_allclose(resumed.optimizer.v[0], original.optimizer.v[0], rtol=1e-4)
    assert checkpointer.save(force=True)


@pytest.mark.parametrize(
    ("key", "sizes", "message"),
    [
        ("net", (4, 1), r"net/network/_layers/0/w was float32\[2, 3\] and is now float32\[2, 4\]"),
        ("net", (3,), "net/network/_layers/1/w is only in the checkpoint"),
        ("net", (3, 1, 1), "net/network/_layers/2/w is not in the checkpoint"),
        ("renamed", (3, 1), "net/network/_layers/0/w is only in the checkpoint.*renamed/"),
    ],
)
def test_a_changed_architecture_or_key_is_refused_by_name(tmp_path, key, sizes, message):
    Checkpointer({"net": Learner()}, directory=tmp_path).save(force=True)
    other = Learner(sizes)
    before = other.network(X)
    with pytest.raises(InputError, match=message):
        Checkpointer({key: other}, directory=tmp_path)
    np.testing.assert_array_equal(other.network(X), before)


@pytest.mark.parametrize("sizes", [(4, 1), (3,), (3, 1, 1)])
def test_a_changed_unbuilt_network_is_refused_before_it_can_overwrite(tmp_path, sizes):
    Checkpointer({"net": Learner()}, directory=tmp_path).save(force=True)
    other = Learner(sizes, built=False)
    with pytest.raises(InputError, match="net/network/_layers"), Checkpointer({"net": other}, directory=tmp_path):
        other.network(X)
    assert os.listdir(tmp_path / "checkpoints/default") == ["checkpoint-000001.npz"]


def test_a_damaged_checkpoint_falls_back_and_does_not_push_out_the_good_one(tmp_path):
    good, newest = save_numbers(tmp_path, [1, 2])
    newest.write_bytes(newest.read_bytes()[:-30])
    with pytest.warns(InputWarning, match="000002.npz is damaged.*Resuming from checkpoint-000001"):
        assert restored_number(tmp_path) == 1
    assert good in save_numbers(tmp_path, [3])


def test_with_nothing_whole_it_stops_rather_than_start_from_zero(tmp_path):
    paths = save_numbers(tmp_path, [1, 2])
    for path in paths:
        path.write_bytes(b"")
    with pytest.raises(StorageError, match="No checkpoint is whole"):
        restored_number(tmp_path)
    assert all(path.exists() for path in paths)


def test_no_damaged_byte_changes_the_content_in_silence(tmp_path):
    path, content = tmp_path / "c.npz", {"a": np.arange(3.0), "b": 7}
    archive.write(path, content)
    whole = path.read_bytes()
    for index in range(len(whole)):
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 0x41]) + whole[index + 1 :])
        try:
            np.testing.assert_equal(archive.read(path), content)
        except archive.DamagedError:
            continue


def test_a_newer_format_is_refused_not_skipped(tmp_path):
    with zipfile.ZipFile(save_numbers(tmp_path, [1, 2])[-1], "w") as newest:
        newest.writestr("manifest.json", '{"format_version": 3}')
    with pytest.raises(StorageError, match="Upgrade"):
        restored_number(tmp_path)


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save_numbers(tmp_path, [1])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="disk is full"):
        save_numbers(tmp_path, [2], max_to_keep=1)
    assert restored_number(tmp_path) == 1


def test_nothing_is_pickled_or_unpickled(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="an array of object"):
        Checkpointer({"box": Box({"x": np.array([{}])})}, directory=tmp_path).save(force=True)
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]))
    with zipfile.ZipFile(tmp_path / "c.npz", "w") as file:
        file.writestr("manifest.json", '{"format_version": 1, "content": {"array": 0}}')
        file.writestr("0.npy", pickled.getvalue())
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("Unpickled."))
    with pytest.raises(archive.DamagedError):
        archive.read(tmp_path / "c.npz")


LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.binary(),
    st.floats(width=32).map(np.float32),
    hnp.arrays(st.sampled_from(["f4", "f8", "u1", "i8", "?"]), hnp.array_shapes(min_dims=0, min_side=0, max_side=2)),
)


@given(st.recursive(LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text() | st.integers(), x)))
def test_a_saveables_state_comes_back_as_it_was(state):
    with tempfile.TemporaryDirectory() as directory:
        Checkpointer({"box": Box(state)}, directory=directory).save(force=True)
        Checkpointer({"box": (box := Box())}, directory=directory)
    np.testing.assert_equal(box.content, state)
    assert repr(box.content) == repr(state)


def test_nests_generators_and_namedtuples(tmp_path):
    def objects(seed, content):
        return {"a": [{"rng": tf.random.Generator.from_seed(seed)}, (Box(content),)]}

    first, second = objects(1, collections.namedtuple("Pair", "x y")(1, 2)), objects(2, None)
    Checkpointer(first, directory=tmp_path).save(force=True)
    assert Checkpointer(second, directory=tmp_path).restored
    assert second["a"][0]["rng"].normal([]) == first["a"][0]["rng"].normal([])
    assert second["a"][1][0].content.y == 2


@pytest.mark.parametrize("value", [3, np.zeros(2), iter(tf.data.Dataset.range(3))])
def test_state_that_would_be_lost_is_refused_at_once(tmp_path, value):
    with pytest.raises(InputError, match="Cannot checkpoint thing"):
        Checkpointer({"thing": value}, directory=tmp_path)


def test_a_short_run_keeps_its_last_state_and_a_failed_one_its_last_good_state(tmp_path):
    variable = tf.Variable(0)
    with Checkpointer({"n": variable}, directory=tmp_path) as checkpointer:
        assert not checkpointer.save()
        variable.assign(5)
    with pytest.raises(ZeroDivisionError), checkpointer:
        variable.assign(6)
        raise ZeroDivisionError
    assert restored_number(tmp_path) == 5
    assert Checkpointer({"n": variable}, directory=tmp_path, time_delta_minutes=0).save()


def test_disabled_it_neither_reads_nor_writes(tmp_path):
    save_numbers(tmp_path, [1])
    checkpointer = Checkpointer({"other": tf.Variable(0.0)}, directory=tmp_path, enable_checkpointing=False)
    assert not checkpointer.save(force=True)
    assert restored_number(tmp_path) == 1


def test_acmes_retention_options(tmp_path):
    paths = save_numbers(tmp_path, range(5), max_to_keep=None, add_uid=True, checkpoint_ttl_seconds=1)
    for index, path in enumerate(paths):
        os.utime(path, (0, 2400 * index))
    kept = save_numbers(tmp_path, [5], max_to_keep=1, keep_checkpoint_every_n_hours=1)
    assert [int(path.stem[-1]) for path in kept] == [1, 3, 5, 6]


def test_the_golden_checkpoint_restores(tmp_path):
    layer, counter, box = snt.Linear(1), Counter(), Box()
    directory = shutil.copytree(GOLDEN, tmp_path / "run")
    Checkpointer({"layer": layer, "counter": counter, "box": box}, directory=directory)
    assert layer(X).numpy().tolist() == [[-3.0], [11.0]]  # The weights are (2, 3) and the bias is 1.
    assert counter.get_counts() == {"steps": 7}
    np.testing.assert_equal(box.content, (np.arange(3), np.float32(0.5), b"x", np.inf))
