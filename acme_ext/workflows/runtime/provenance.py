"""The entries of `config.json` by which a run knows its log, its environment and its algorithm."""

from __future__ import annotations

import functools
import hashlib
import re
import sys
from pathlib import Path
from typing import Any

from acme_ext._utils import files, source
from acme_ext.agents import Algorithm, algorithms
from acme_ext.data import Dataset, DatasetStream, load_dataset
from acme_ext.data.formats.sources import is_files
from acme_ext.data.notes import count
from acme_ext.data.storage.fingerprint import Fingerprint
from acme_ext.data.storage.stream import in_memory

DATA_FINGERPRINT, DATA_SIZE, ENV_FINGERPRINT = "data_fingerprint", "data_size", "env_fingerprint"
ALGORITHM_FINGERPRINT = "algorithm_fingerprint"
BARE_FINGERPRINT = "data_fingerprint_without_probabilities"
READING = tuple(load_dataset.__kwdefaults__ or ())  # The options that act only through the log's contents.


def describe_data(data: Any, log: Dataset | DatasetStream) -> dict[str, str | None]:
    """Describes the `log` that was read from `data`."""
    size = f"{count(log.num_transitions, 'transition')} in {count(log.num_episodes, 'episode')}"
    path = files.jsonable(data) if is_files(data) else None
    digests = log.digests if isinstance(log, DatasetStream) else Fingerprint().add(log)
    described = {"data": path, DATA_FINGERPRINT: digests.hexdigest(), DATA_SIZE: size}
    if "action_log_prob" in dict(in_memory(log).reading.columns):  # A stored run may have been begun without them.
        described[BARE_FINGERPRINT] = digests.hexdigest(action_probs=False)
    return described


def describe_environment(env: Any) -> dict[str, str | None]:
    """Describes an environment that has been made, with a digest of the file that its ID names, if any."""
    match = source.REFERENCE.fullmatch(env) if isinstance(env, str) else None
    location = match["location"] if match else ""
    file = location if location.endswith(".py") else getattr(sys.modules.get(location), "__file__", None)
    return {"env": _name(env), ENV_FINGERPRINT: _digest(file) if file else None}


def describe_algorithm(kind: type[Algorithm]) -> dict[str, str]:
    """Names an algorithm, with a digest of its file if it is the user's own."""
    file = None if algorithms.is_built_in(kind) else getattr(sys.modules.get(kind.__module__), "__file__", None)
    return {"algorithm": kind.name} | ({ALGORITHM_FINGERPRINT: _digest(file)} if file else {})


def _digest(file: str) -> str:
    return hashlib.sha256(Path(file).expanduser().read_bytes()).hexdigest()


def _name(env: Any) -> str:
    """Names an environment closely enough that a run does not resume in another."""
    if isinstance(env, str):
        return env
    if isinstance(env, functools.partial):
        text = f"{_name(env.func)}{env.args}{env.keywords}"
    elif getattr(env, "__name__", None) == "<lambda>":
        cells = [cell.cell_contents for cell in env.__closure__ or ()]
        text = f"lambda {env.__code__.co_names}{env.__code__.co_consts}{cells}"
    elif hasattr(getattr(env, "spec", None), "kwargs"):  # An instance from `gymnasium.make`.
        text = f"{env.spec.id}{env.spec.kwargs}"
    else:
        text = getattr(env, "__qualname__", type(env).__name__)
    return re.sub(r" at 0x\w+", "", text)[:500]
