import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acme_ext._utils import files
from acme_ext.errors import StorageError


def fill_the_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_json_is_strict_and_takes_numpy(tmp_path):
    value = {"a": np.float32("nan"), "b": np.array([1.0, np.inf]), "c": (np.int64(3), np.True_), "d": Path("x")}
    files.write_json(tmp_path / "new" / "f.json", value)
    assert files.read_json(tmp_path / "new" / "f.json") == {"a": None, "b": [1.0, None], "c": [3, True], "d": "x"}


@given(st.recursive(st.floats(), lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("ab"), inner)))
def test_json_never_holds_a_non_standard_constant(value):
    assert json.loads(files.to_json(value), parse_constant=pytest.fail) == files.jsonable(value)


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    files.write_text(tmp_path / "f", "old")
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(StorageError, match="disk is full"):
        files.write_text(tmp_path / "f", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"f": "old"}


def test_a_folder_changes_only_when_all_of_it_is_written(tmp_path):
    def write(text, finish=lambda: None):
        with files.atomic_folder(tmp_path / "out") as partial:
            (partial / "inner").mkdir()
            (partial / "inner" / "f").write_text(text)
            finish()

    with pytest.raises(StorageError):
        write("first", fill_the_disk)
    assert list(tmp_path.iterdir()) == []
    write("second")
    with pytest.raises(StorageError):
        write("third", fill_the_disk)
    assert (tmp_path / "out/inner/f").read_text() == "second"
    write("fourth")
    assert (tmp_path / "out/inner/f").read_text() == "fourth"
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 2}', "Upgrade"),
        ('{"format_version": true}', "no valid format_version"),
        ("[]", "no valid format_version"),
        ('{"format', "not valid JSON"),
    ],
)
def test_unreadable_documents_are_explained(tmp_path, text, message):
    (tmp_path / "f").write_text(text)
    with pytest.raises(StorageError, match=message):
        files.read_json(tmp_path / "f", format_version=1)
