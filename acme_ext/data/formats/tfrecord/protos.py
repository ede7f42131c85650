"""TFRecord files of `tf.train.Example` or `SequenceExample`, read without TensorFlow."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import google_crc32c
import numpy as np

from acme_ext.data import limits
from acme_ext.data.formats.common.file import File
from acme_ext.errors import InputError

Values = np.ndarray | list[bytes]
"""One feature: float32 or int64 `[N]`, or byte strings."""

# Each field is numbered by its place. An Example is a SequenceExample with only a context, and a map is its entries.
_MESSAGES = {
    "Record": ["Features context", "Sequences sequences"],
    "Features": ["repeated Entry entries"],
    "Entry": ["bytes key", "Feature feature"],
    "Sequences": ["repeated Sequence entries"],
    "Sequence": ["bytes key", "Steps steps"],
    "Steps": ["repeated Feature features"],
    "Feature": ["Strings strings", "Floats floats", "Integers integers"],
    "Strings": ["repeated bytes values"],
    "Floats": ["repeated float values"],
    "Integers": ["repeated int64 values"],
}


def matches(file: File) -> bool:
    """Returns whether the content starts with a length and its checksum."""
    return _length(file.head[:12]) is not None


def examples(file: File) -> Iterator[tuple[str, dict[str, Values]]]:
    """Yields what messages call each record, and its features. A sequence's steps are laid end to end."""
    from google.protobuf.message import DecodeError

    for where, content in _records(file):
        try:
            record = _record_class().FromString(content)
        except DecodeError:
            raise InputError(f"Cannot read {where}: it is no tf.train.Example. Write the log as those.") from None
        record.DiscardUnknownFields()
        limits.check_columns(file.name, len(record.context.entries) + len(record.sequences.entries))
        features = {entry.key: entry.feature for entry in record.context.entries}
        for entry in record.sequences.entries:
            features[entry.key] = joined = _record_class()().context.entries.add().feature
            for step in entry.steps.features:
                joined.MergeFrom(step)
        yield where, {key.decode(errors="replace"): _values(feature) for key, feature in features.items()}


def numbers(where: str, features: dict[str, Values], key: str, rows: int | None = None) -> np.ndarray:
    """Returns a feature that has to be numbers: flat, or `[rows, K]`."""
    values = features.get(key)
    if not isinstance(values, np.ndarray):
        raise InputError(f"Cannot read {where}: it has no numbers named {key!r}. Give every record the same features.")
    if rows is None:
        return values
    if not (rows and values.size) or values.size % rows:
        raise mismatch(where, key, f"has {values.size:,} values for {rows:,} steps")
    return values.reshape(rows, -1)


def mismatch(where: str, key: str, problem: str) -> InputError:
    """Returns the error for a feature that is not as its format says."""
    return InputError(f"In {where}, {key!r} {problem}. Correct the file, or export it again.")


def _records(file: File) -> Iterator[tuple[str, bytes]]:
    with file.open() as stream:
        for number in itertools.count(1):
            if not (header := stream.read(12)):
                return
            where = f"record {number} of {file.name}"
            if (length := _length(header)) is not None:
                limits.check_record(file.name, length)
                content = stream.read(length)
                if stream.read(4) == _checksum(content):
                    yield where, content
                    continue
            raise InputError(f"Cannot read {where}: it is cut short or fails its checksum. Copy or export it again.")


@functools.lru_cache(maxsize=256)
def _length(header: bytes) -> int | None:
    return int.from_bytes(header[:8], "little") if header[8:] == _checksum(header[:8]) else None


def _checksum(content: bytes) -> bytes:
    """Returns the CRC-32C, masked as TensorFlow stores it."""
    crc = google_crc32c.value(content)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


@functools.cache
def _record_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    schema = descriptor_pb2.FileDescriptorProto(name="record", syntax="proto3")
    field = descriptor_pb2.FieldDescriptorProto
    for name, declarations in _MESSAGES.items():
        message = schema.message_type.add(name=name)
        for number, declaration in enumerate(declarations, start=1):
            *repeated, kind, key = declaration.split()
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            message.field.add(name=key, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Record"))


def _values(feature: Any) -> Values:
    if feature.floats.values:
        return np.array(feature.floats.values, np.float32)
    return list(feature.strings.values) or np.array(feature.integers.values, np.int64)
