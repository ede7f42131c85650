"""NumPy's archive of arrays, as `np.savez` and `np.savez_compressed` write it."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator

import numpy as np

from acme_ext.data.formats import arrays
from acme_ext.data.formats.file import File
from acme_ext.data.formats.shard import Shard
from acme_ext.data.notes import listing
from acme_ext.data.roles import role_of
from acme_ext.errors import InputError


def matches(file: File) -> bool:
    """Returns whether the content is a zip archive of nothing but arrays."""
    if not file.head.startswith(b"PK\3\4"):
        return False
    try:
        with file.open_seekable() as stream, zipfile.ZipFile(stream) as archive:
            return all(member.endswith(".npy") for member in archive.namelist())
    except zipfile.BadZipFile:
        return False


def read(file: File) -> Iterator[Shard]:
    """Reads the arrays of numbers and text. One of Python objects is a pickle, and is never opened."""
    name, found, skipped = file.name, {}, []
    try:
        with file.open_seekable() as content, zipfile.ZipFile(content) as archive:
            for member in archive.namelist():
                key = member.removesuffix(".npy")
                if _is_plain(archive, member):
                    with archive.open(member) as stream:
                        found[key] = np.lib.format.read_array(stream, allow_pickle=False)
                else:
                    skipped.append(key)
    except (ValueError, EOFError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name} cannot be read as NPZ: {error}. Copy or export it again.") from None
    if needed := [key for key in skipped if role_of(key.partition("/")[0])]:
        raise InputError(
            f"In {name}, {listing(needed)} holds Python objects or records, and nothing is ever unpickled. Save plain "
            "arrays with the episodes end to end, and the parts of a dict under names such as 'observations/arm'."
        )
    notes = [f"Skipped arrays that hold neither numbers nor text: {listing(skipped)}."] if skipped else []
    yield arrays.as_shard(name, found, notes)


def _is_plain(archive: zipfile.ZipFile, member: str) -> bool:
    with archive.open(member) as stream:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        return read_header(stream)[2].kind in "biufSU"
