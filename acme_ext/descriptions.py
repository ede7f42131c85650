"""Reads the description of a network from a JSON or YAML file. Importing this loads no TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from acme_ext import files

Network = str | os.PathLike[str] | Mapping[str, Any]


def read_network(network: Network) -> dict[str, Any]:
    """Returns the description that a file holds, or that was given as it is."""
    return dict(network) if isinstance(network, Mapping) else files.read_json(network)
