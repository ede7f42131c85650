"""The `features.json` of TensorFlow Datasets, and the arrays that it describes. No class that it names is imported."""

from __future__ import annotations

import dataclasses
import json
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from acme_ext.data import limits
from acme_ext.data.formats.common import images
from acme_ext.data.formats.tfrecord import protos
from acme_ext.errors import InputError

_KINDS = ("featuresDict", "sequence", "tensor", "image", "classLabel", "text")
_CLASSES = {kind[0].upper() + kind[1:]: kind for kind in _KINDS} | {"Dataset": "sequence", "Scalar": "tensor"}
_NUMBERS = {"bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


@dataclasses.dataclass(frozen=True)
class Feature:
    """A leaf of a data set's features.

    Attributes:
      path: Its place in the nest.
      encoding: `none`, `bytes`, `zlib` or `image` for an array. Otherwise `text` or `other`.
      shape: That of one value, with -1 for a size that is left open.
      dtype: The name of its NumPy type.
      lengths: Those of the sequences that it lies in, outermost first, with -1 for any length.
      num_classes: The number of values that a label can take.
    """

    path: tuple[str, ...]
    encoding: str
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    lengths: tuple[int, ...] = ()
    num_classes: int | None = None

    @property
    def is_array(self) -> bool:
        """Whether each step of the outermost sequence can be read as an array."""
        return self.encoding in ("none", "bytes", "zlib", "image") and -1 not in self.lengths[1:]

    def decode(self, where: str, record: dict[str, protos.Values]) -> np.ndarray:
        """Returns the value at each step `[T, ...]`, or nothing `[0]`."""
        key = "/".join(self.path) + ("/ragged_flat_values" if len(self.lengths) > 1 else "")
        shape = self.shape
        if self.encoding in ("bytes", "zlib") and shape.count(-1) > 1:
            shapes = protos.numbers(where, record, f"{key}/shape")
            shape = tuple(shapes[: len(shape)].tolist())
            key = f"{key}/value"
            if not np.array_equal(shapes, np.resize(shape, shapes.size)):
                raise protos.mismatch(where, key, "changes its shape from step to step")
        if (values := record.get(key)) is None:
            raise protos.mismatch(where, key, "is missing, though features.json lists it")
        if not len(values):
            return np.empty(0)
        if isinstance(values, np.ndarray) != (self.encoding == "none"):
            raise protos.mismatch(where, key, "is not of the type that features.json gives")
        try:
            if isinstance(values, np.ndarray):
                with np.errstate(all="ignore"):
                    array = values.astype(self.dtype).reshape(-1, *shape)
            elif self.encoding == "image":
                array = self._images(where, key, values)
            else:
                array = self._tensors(where, values, shape)
            if array.ndim != 1 + len(shape) or any(a not in (-1, b) for a, b in zip(shape, array.shape[1:])):  # noqa: B905
                raise ValueError
            return array.reshape(-1, *self.lengths[1:], *array.shape[1:])
        except InputError:
            raise
        except (ValueError, zlib.error):
            raise protos.mismatch(where, key, f"does not hold {self.dtype} arrays of one shape {shape}") from None

    def _images(self, where: str, key: str, files: list[bytes]) -> np.ndarray:
        if self.dtype == "float32":  # The four bytes of a depth are stored as a pixel's channels.
            pixels = images.decode(where, key, files, 4).view("<f4")
        else:
            pixels = images.decode(where, key, files, max(self.shape[2], 0) if len(self.shape) == 3 else 1)
        return pixels.astype(self.dtype, copy=False).reshape(pixels.shape[: 1 + len(self.shape)])

    def _tensors(self, where: str, contents: list[bytes], shape: tuple[int, ...]) -> np.ndarray:
        stored = sum(map(len, contents))
        decoded = 0
        arrays = []
        for content in contents:
            if self.encoding == "zlib":
                stream = zlib.decompressobj()
                content = stream.decompress(content, limits.LONGEST_RECORD + 1)
                limits.check_record(where, len(content))
                limits.check_declared(where, stored, decoded := decoded + len(content))
                limits.check_memory(where, decoded)
                if not stream.eof:
                    raise ValueError
            arrays.append(np.frombuffer(content, self.dtype).reshape(shape))
        return np.stack(arrays)


def read_features(path: Path) -> list[Feature]:
    """Returns the leaves of a `features.json`, in the order of their paths."""
    limits.check_record(str(path), path.stat().st_size)
    try:
        features = sorted(_leaves(str(path), json.loads(path.read_bytes()), (), ()), key=lambda leaf: leaf.path)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{path} does not describe features as TensorFlow Datasets does. Copy it again.") from None
    limits.check_columns(str(path), len(features))
    return features


def _leaves(source: str, node: Any, path: tuple[str, ...], lengths: tuple[int, ...]) -> Iterator[Feature]:
    """Walks any of three spellings: a proto as JSON, a `type` with a plain `content`, or one with a proto for that."""
    limits.check_nesting(source, len(path) + len(lengths))
    if "type" in node:
        kind = _CLASSES.get(node["type"].rpartition(".")[2])
        body = node["content"]
    else:
        kind = next((kind for kind in _KINDS if kind in node), None)
        body = node.get(kind)
    if kind == "featuresDict":
        plain = "type" in node and not node.get("proto_cls")
        for name, child in (body if plain else body.get("features", {})).items():
            yield from _leaves(source, child, (*path, name.encode().decode()), lengths)
    elif kind == "sequence":
        yield from _leaves(source, body["feature"], path, (*lengths, _size(body.get("length"))))
    elif kind == "classLabel":
        classes = int(body.get("numClasses") or body.get("num_classes") or 0)
        yield Feature(path, "none", lengths=lengths, num_classes=classes if 0 < classes < 2**31 else None)
    elif kind in ("tensor", "image"):
        sizes = body.get("shape", [])
        dtype = body["dtype"]
        shape = tuple(map(_size, sizes.get("dimensions", []) if isinstance(sizes, dict) else sizes))
        encoding = "image" if kind == "image" else (body.get("encoding") or "none").lower()
        if dtype in ("string", "object", "str"):
            encoding = "text"
        elif (
            dtype not in _NUMBERS
            or not math.prod(shape)
            or (encoding == "none" and -1 in shape)  # Nothing says where a step's values end.
            or (encoding == "image" and dtype == "uint16" and shape[2:] > (1,))  # Pillow would keep 8 bits.
        ):
            encoding = "other"
        yield Feature(path, encoding, shape, dtype, lengths)
    else:
        yield Feature(path, "text" if kind == "text" else "other", lengths=lengths)


def _size(size: Any) -> int:
    return -1 if size is None else max(int(size), -1)
