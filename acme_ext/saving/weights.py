"""The variables of a few built networks as one archive, in a file or in bytes, with no folder of checkpoints."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from acme_ext._utils import files
from acme_ext.errors import InputError, StorageError
from acme_ext.saving import archive
from acme_ext.saving.inventory import Inventory

FORMAT_VERSION = 1

Networks = Mapping[str, tf.Module]
Weights = dict[str, np.ndarray]
"""Values by the path of their variable, such as `actor/head/w`."""


def write(path: files.PathLike, networks: Networks) -> None:
    """Writes every variable of the networks, trained or not, atomically."""
    archive.write(Path(path), _content(networks))


def read(path: files.PathLike) -> Weights:
    """Returns the values that `write` saved."""
    return _weights(archive.read(Path(path)), path)


def to_bytes(networks: Networks) -> bytes:
    """Returns the file that `write` would write."""
    archive.dump(stream := io.BytesIO(), _content(networks))
    return stream.getvalue()


def from_bytes(data: Any, source: str) -> Weights:
    """Returns the values in what `to_bytes` returned. Errors call the data `source`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"{source} is a {type(data).__name__}. Give the bytes of saved weights.")
    return _weights(archive.load(io.BytesIO(data), source), source)


def assign(networks: Networks, weights: Weights, source: files.PathLike) -> None:
    """Sets the networks' variables, or else changes nothing. The weights of networks not named are left out."""
    variables = _variables(networks)
    saved = {name: _describe(value) for name, value in weights.items() if name.split("/")[0] in networks}
    wanted = {name: _describe(variable.numpy()) for name, variable in variables.items()}
    for name in wanted | saved:
        if saved.get(name) != wanted.get(name):
            raise InputError(
                f"{source} does not fit: {name} is {saved.get(name, 'missing')} there and "
                f"{wanted.get(name, 'missing')} here. Build the networks with the arguments that they were saved with."
            )
    for name, variable in variables.items():
        variable.assign(weights[name])


def _content(networks: Networks) -> dict[str, Any]:
    values = {name: np.asarray(variable.numpy()) for name, variable in _variables(networks).items()}
    return {"format_version": FORMAT_VERSION, "weights": values}


def _weights(content: Any, source: files.PathLike) -> Weights:
    if not isinstance(content, dict) or not isinstance(content.get("weights"), dict):
        raise StorageError(f"{source} is another kind of archive, such as a checkpoint. Give a file of weights.")
    files.check_version(content, FORMAT_VERSION, source)
    return content["weights"]


def _variables(networks: Networks) -> dict[str, tf.Variable]:
    return {"/".join(key): variable for key, variable in Inventory(networks).variables.items()}


def _describe(value: Any) -> str:
    return f"{np.asarray(value).dtype}{list(np.shape(value))}"
