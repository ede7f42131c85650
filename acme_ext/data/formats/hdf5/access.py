"""Careful access to an HDF5 file, which can point to other files, to itself, and to more data than it holds."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from acme_ext.data import limits
from acme_ext.data.formats.common.arrays import Stored
from acme_ext.data.formats.common.damage import explaining
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import SHARD_BYTES
from acme_ext.errors import InputError

_MOST_SOFT_LINKS = 16


@contextlib.contextmanager
def open_file(file: File) -> Iterator[Hdf5File]:
    """Opens a file, and explains any damage that is met while it is open."""
    import h5py

    with explaining(file.name, "HDF5"), contextlib.ExitStack() as stack:
        source = file.path if file.is_plain else stack.enter_context(file.open_seekable())
        yield Hdf5File(file, stack.enter_context(h5py.File(source, "r", locking=False, rdcc_nbytes=SHARD_BYTES)))


class Hdf5File:
    """The arrays of an open file. Nothing outside the file is ever read.

    Attributes:
      name: What messages call it.
      root: Its top group, for the names in it. Indexing it would follow any link.
    """

    def __init__(self, file: File, root: Any) -> None:
        self.name = file.name
        self.root = root
        self._size = file.size
        self._declared = 0

    def __contains__(self, name: str) -> bool:
        return self.root.id.links.exists(name.encode())

    def names(self, path: str) -> list[str]:
        """Returns the names in the group at a path. An array has none."""
        return list(getattr(self._follow(self.root, path), "keys", list)())

    def scalar(self, path: str) -> Any:
        """Returns the one number at a path."""
        array = self.arrays(path).get(path)
        if array is None or array.shape not in ((), (1,)) or array.dtype.kind not in "biuf":
            raise ValueError(f"{path!r} is not one number")
        return array.read(0, 1).item()

    def attributes(self, *names: str) -> dict[str, Any]:
        """Returns those of these attributes that the top group has."""
        return {name: self.root.attrs[name] for name in names if name in self.root.attrs}

    def arrays(self, path: str) -> dict[str, Stored | None]:
        """Returns the array at a path, or all below it, by path. `None` is one of neither numbers nor text."""
        import h5py

        found: dict[str, Stored | None] = {}
        pending = [(path, self._follow(self.root, path), 0)]
        visited = 0
        while pending:
            path, node, depth = pending.pop()
            if isinstance(node, h5py.Group):
                limits.check_nesting(self.name, depth)  # A cycle of links ends here.
                limits.check_columns(self.name, visited := visited + len(node))
                pending += [(f"{path}/{key}", self._follow(node, key), depth + 1) for key in reversed(list(node))]
            else:
                found[path] = self._stored(path, node) if isinstance(node, h5py.Dataset) else None
        return found

    def _follow(self, node: Any, path: str) -> Any:
        """Opens a path one link at a time, since a soft link may lead through an external one."""
        import h5py

        parts = path.split("/")[::-1]
        hops = 0
        while parts:
            if (part := parts.pop()) in ("", "."):
                continue
            link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
            if link is None:
                raise ValueError(f"it lacks {path!r}")
            if isinstance(link, h5py.HardLink):
                node = node[part]
            elif not isinstance(link, h5py.SoftLink):
                raise self._outside(path)
            elif (hops := hops + 1) > _MOST_SOFT_LINKS:
                raise ValueError(f"the links from {path!r} go round in a circle")
            else:
                node = self.root if link.path.startswith("/") else node
                parts += link.path.split("/")[::-1]
        return node

    def _stored(self, path: str, dataset: Any) -> Stored | None:
        import h5py

        if dataset.is_virtual or dataset.external:  # Even asking for its shape may open the other file.
            raise self._outside(path)
        shape = dataset.shape
        dtype = dataset.dtype
        is_text = h5py.check_string_dtype(dtype) is not None
        is_bytes = h5py.check_vlen_dtype(dtype) == np.uint8
        if shape is None or not (is_text or is_bytes or dtype.kind in "biuf"):
            return None
        source = dataset.asstr("utf-8", "replace") if is_text else dataset

        def rows(start: int, stop: int) -> np.ndarray:
            return source[start:stop] if shape else np.asarray(source[()])

        array = Stored(shape, dtype, rows)
        self._declared += array.nbytes
        chunk_bytes = math.prod(dataset.chunks or ()) * dtype.itemsize  # A chunk is unpacked whole.
        limits.check_declared(self.name, self._size, max(self._declared, chunk_bytes))
        return array

    def _outside(self, path: str) -> InputError:
        return InputError(
            f"In {self.name}, {path!r} refers to data in another file, and such references are never followed. "
            "Copy the data into the log itself, or remove the reference."
        )
