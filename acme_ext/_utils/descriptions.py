"""Reads the description of a network from a JSON or YAML file. Importing this loads no TensorFlow."""

from __future__ import annotations

import collections
import itertools
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from acme_ext.errors import InputError

Network = str | os.PathLike[str] | Mapping[str, Any]

_MOST_BYTES = 2**17
_MOST_VALUES = 10_000
_MOST_DEPTH = 40
_NAMES_A_TYPE = ("type", "activation", "_initializer", "_init", "_regularizer", "_constraint", "layers")
_EXAMPLE = '{"type": "Sequential", "kwargs": {"layers": [{"type": "Dense", "kwargs": {"units": 64}}]}}'


def read_network(network: Network) -> dict[str, Any]:
    """Returns, in JSON's types, the description that a file holds or that was given as it is.

    A list of layers, alone or as `layers`, stands for a `Sequential`. The names are looked up when it is built.

    Raises:
      InputError: It cannot be read, is too large, or holds more than plain values and short names.
    """
    description = _parse(Path(network).expanduser()) if isinstance(network, str | os.PathLike) else network
    description = _plain(description, ("network",), itertools.count())
    if isinstance(description, list):
        description = {"layers": description}
    if isinstance(description, dict) and list(description) == ["layers"]:
        description = {"type": "Sequential", "kwargs": description}
    if not isinstance(description, dict) or "type" not in description:
        raise InputError(f"network has no `type`, and is no list of layers. Write it like {_EXAMPLE}.")
    return description


def _parse(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot read the network {path}: {reason}. Give a JSON or YAML file.") from error
    if len(data) > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES // 1024} KiB. Give a file that only describes layers.")
    is_json = path.suffix.lower() == ".json"
    try:
        return json.loads(data, object_pairs_hook=_without_repeats) if is_json else yaml.load(data, _Loader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"Cannot read {path} as plain {'JSON' if is_json else 'YAML'}: {reason}") from error


class _Loader(yaml.SafeLoader):
    """Measures a document before it builds it, since a few aliases can stand for billions of values."""

    def construct_document(self, node: yaml.Node) -> Any:
        pending = [node]
        for _ in range(_MOST_VALUES):
            if not pending:
                return super().construct_document(node)
            each = pending.pop()
            if each.tag.rpartition(":")[2] not in ("map", "seq", "str", "int", "float", "bool", "null", "merge"):
                raise ValueError(f"line {each.start_mark.line + 1} has the tag {each.tag}. Write only plain values.")
            if isinstance(each, yaml.MappingNode):
                _without_repeats([(key.value, item) for key, item in each.value if isinstance(key.value, str)])
                pending += itertools.chain(*each.value)
            elif isinstance(each, yaml.SequenceNode):
                pending += each.value
            if len(pending) > _MOST_VALUES:
                break
        raise ValueError(f"with its aliases written out it has over {_MOST_VALUES} values. Describe fewer layers.")


# YAML 1.2 reads 1e-4 as a number. PyYAML follows 1.1, where it is text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in collections.Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {repeated[0]!r} is given twice. Keep one.")
    return dict(pairs)


def _plain(value: Any, keys: tuple[str | int, ...], counter: Iterator[int]) -> Any:
    """Returns a copy in JSON's types. `keys` lead to the value."""
    if next(counter) > _MOST_VALUES or len(keys) > _MOST_DEPTH:
        raise InputError(f"network has over {_MOST_VALUES} values or {_MOST_DEPTH} levels. Describe fewer layers.")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(item, (*keys, key), counter) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, (*keys, index), counter) for index, item in enumerate(value)]
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]
    name = next(key for key in reversed(keys) if isinstance(key, str))
    if isinstance(value, str) and name.endswith(_NAMES_A_TYPE) and not value.isidentifier():
        raise InputError(
            f"{path} is {value!r}, but a network may name no code. Give a short name, such as Dense or relu."
        )
    if not (isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))):
        shown = value if isinstance(value, float) else f"a {type(value).__name__}"
        raise InputError(
            f"{path} is {shown}. A network holds only short names, finite numbers, lists, and mappings with text keys."
        )
    return value
