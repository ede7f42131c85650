"""The checkpoint file: a zip of one JSON manifest and one `.npy` for each array, each with its CRC-32."""

from __future__ import annotations

import collections
import io
import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from acme_ext._utils import files
from acme_ext.errors import InputError, StorageError

_NEWEST_VERSION = 2
_MANIFEST = "manifest.json"
_PLAIN_KINDS = "biufcSUMm"  # The dtypes that `.npy` holds without pickle.


class DamagedError(StorageError):
    """The file is cut short, fails a checksum or is no checkpoint."""


def write(path: Path, content: Mapping[str, Any]) -> None:
    """Writes a nest of arrays and plain values atomically. Its `format_version` is the file's."""
    with files.atomic_file(path) as partial, open(partial, "wb") as stream:
        dump(stream, content)


def read(path: Path) -> Any:
    """Returns what `write` was given, after checking every checksum."""
    with files.storage_errors("read", path), open(path, "rb") as stream:
        return load(stream, path)


def dump(stream: IO[bytes], content: Mapping[str, Any]) -> None:
    """Is `write`, to a stream."""
    arrays: list[np.ndarray] = []
    manifest = {"format_version": content.get("format_version", 1), "content": _encode(content, arrays, ())}
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(stream: IO[bytes], source: files.PathLike) -> Any:
    """Is `read`, from a stream that errors call `source`."""
    try:
        with zipfile.ZipFile(stream) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            files.check_version(manifest, _NEWEST_VERSION, source)
            return _decode(manifest["content"], archive)
    except (StorageError, MemoryError):
        raise
    except Exception as error:  # Damage to a zip's headers surfaces as any of a dozen types.
        raise DamagedError(f"{source} is damaged ({error})") from error


def _encode(value: Any, arrays: list[np.ndarray], where: tuple[Any, ...]) -> Any:
    """Returns JSON in which every object is `{kind: payload}`, and moves arrays to `arrays`."""
    if isinstance(value, bytes):
        arrays.append(np.frombuffer(value, np.uint8))
        return {"bytes": len(arrays) - 1}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _PLAIN_KINDS:
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Mapping):
        return {"dict": [[_encode(k, arrays, where), _encode(v, arrays, (*where, k))] for k, v in value.items()]}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays, (*where, index)) for index, item in enumerate(value)]
        if hasattr(value, "_fields"):
            return {"namedtuple": [type(value).__name__, value._fields, items]}
        return items if isinstance(value, list) else {"tuple": items}
    kind = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
    raise InputError(
        f"Cannot checkpoint {'/'.join(map(str, where))}, which is {kind}. "
        "Use NumPy arrays, numbers, text and None, in dicts, lists and tuples."
    )


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    def array(index: int) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(f"{index}.npy")), allow_pickle=False)

    match value:
        case list():
            return [_decode(item, archive) for item in value]
        case {"dict": pairs}:
            return dict(_decode(pairs, archive))
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case {"namedtuple": [name, fields, items]}:
            # A look-alike: finding the original class would mean importing a name read from the file.
            return collections.namedtuple(name, fields, rename=True)(*_decode(items, archive))
        case {"array": index}:
            return array(index)
        case {"scalar": index}:
            return array(index)[()]
        case {"bytes": index}:
            return array(index).tobytes()
        case {"float": text}:
            return float(text)
        case dict():
            raise ValueError(f"unknown entry {list(value)}")
    return value
