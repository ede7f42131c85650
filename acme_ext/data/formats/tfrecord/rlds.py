"""RLDS: a folder of TensorFlow Datasets whose records are episodes."""

from __future__ import annotations

import collections
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.tfrecord import protos, stretches, tfds
from acme_ext.data.formats.tfrecord.stretches import Parts, Remarks, Stretch
from acme_ext.data.notes import count, listing
from acme_ext.data.parsing.roles.names import role_of
from acme_ext.errors import InputError

_FEATURES = "features.json"
_SHARD = re.compile(r"(?:.*-)?(?P<split>[^-]+)\.tfrecords?(?:-(?P<index>\d+)(?:-of-(?P<of>\d+))?)?(?:\.gz)?")
_SCALARS = ("reward", "discount", "is_first", "is_last", "is_terminal")


def matches(file: File) -> bool:
    """Returns whether a file is a shard of episodes with its `features.json` beside it."""
    return file.member is None and protos.matches(file) and os.path.isfile(file.path.with_name(_FEATURES))


def matches_folder(folder: Path) -> bool:
    """Returns whether a folder holds a data set, or several versions of one, which must not be read as shards."""
    try:
        if (folder / _FEATURES).is_file():
            return (folder / "dataset_info.json").is_file() or any(folder.glob("*.tfrecord*"))
        return len(_versions(folder)) > 1
    except OSError:
        return False


def read(file: File) -> Iterator[Shard]:
    """Reads one shard."""
    yield from _read(file, tfds.read_features(file.path.with_name(_FEATURES)), Remarks())


def read_folder(folder: Path) -> Iterator[Shard]:
    """Reads a folder's only split, or else `train`."""
    if not (folder / _FEATURES).is_file():
        names = [path.parent.relative_to(folder).as_posix() for path in _versions(folder)]
        raise InputError(f"{folder} holds several data sets or versions: {listing(names)}. Give the folder of one.")
    splits = collections.defaultdict(list)
    for path in sorted(folder.iterdir(), key=lambda path: (len(path.name), path.name)):
        if not path.name.startswith(".") and (match := _SHARD.fullmatch(path.name)):
            splits[match["split"]].append(match)
    if not splits:
        raise InputError(
            f"{folder} has no files named like NAME-SPLIT.tfrecord-00000-of-00001. Give its TFRecord files as a glob, "
            "or prepare the data set with file_format='tfrecord'."
        )
    remarks = Remarks()
    split = "train" if "train" in splits else min(splits)
    if others := sorted(set(splits) - {split}):
        choose = f"To choose a split, give a glob such as '{folder}/*{others[0]}.tfrecord*'."
        if split != "train":
            raise InputError(f"{folder} holds the splits {listing(sorted(splits))}. {choose}")
        remarks.warn(f"Read the split 'train', and not {listing(others)}. {choose}")
    shards = splits[split]
    if len(sets := {(re.sub(r"\.tfrecord.*", "", shard.string), shard["of"]) for shard in shards}) > 1:
        raise InputError(f"{folder} holds {len(sets)} sets of shards for the split {split!r}. Give one as a glob.")
    if len(shards) < int(shards[0]["of"] or 0):
        remarks.warn(f"{folder} has only {len(shards):,} of the {int(shards[0]['of']):,} shards of {split!r}.")
    features = tfds.read_features(folder / _FEATURES)
    lengths = _shard_lengths(folder, split)
    for shard in shards:
        yield from _read(File(folder / shard.string), features, remarks, lengths.get(int(shard["index"] or 0)))


def _versions(folder: Path) -> list[Path]:
    return sorted(path for above in ("", "*/") for path in folder.glob(f"{above}[0-9]*.[0-9]*.[0-9]*/{_FEATURES}"))


def _shard_lengths(folder: Path, split: str) -> dict[int, int]:
    """Returns how many records each shard should have, as far as `dataset_info.json` says."""
    try:
        splits = json.loads((folder / "dataset_info.json").read_bytes())["splits"]
        return {i: int(n) for x in splits if x["name"] == split for i, n in enumerate(x["shardLengths"])}
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return {}


def _read(file: File, features: list[tfds.Feature], remarks: Remarks, expected: int | None = None) -> Iterator[Shard]:
    used = _choose(file, features, remarks)

    def episodes() -> Iterator[Stretch]:
        records = 0
        for where, record in protos.examples(file):
            records += 1
            yield from _episodes(where, {x.path[1:]: x.decode(where, record) for x in used}, remarks)
        if expected not in (None, records):
            remarks.warn(f"{file.name} has {count(records, 'record')}, but dataset_info.json lists {expected:,}.")

    first, *rest = (feature for feature in used if feature.path[1] == "action")
    options = {"num_actions": first.num_classes} if first.num_classes and not rest and len(first.lengths) == 1 else {}
    return stretches.as_shards(file, episodes(), remarks, **options)


def _choose(file: File, features: list[tfds.Feature], remarks: Remarks) -> list[tfds.Feature]:
    """Returns the features to read, and notes the others."""
    used = []
    unused = collections.defaultdict(list)
    for feature in features:
        path = feature.path
        if len(path) < 2 or path[0] != "steps" or not feature.lengths:
            unused["what describes a whole episode"].append("/".join(path))
        elif feature.encoding == "text":
            unused["text"].append("/".join(path[1:]))
        elif not (path[1] in ("observation", "action") or (len(path) == 2 and _is_scalar(path[1]))):
            unused["fields that are no part of the observation, action or reward"].append("/".join(path[1:]))
        elif feature.is_array:
            used.append(feature)
        else:
            remarks.warn(f"Left out {'/'.join(path[1:])!r}, which is not an array of one shape and a known type.")
    for needed in ("observation", "action", "reward"):
        if not any(feature.path[1] == needed for feature in used):
            raise InputError(
                f"The {_FEATURES} of {file.name} has no numbers at steps/{needed}, which a log needs. "
                f"It lists {listing('/'.join(feature.path) for feature in features)}."
            )
    for kind, names in unused.items():
        remarks.add(f"Left out {kind}: {listing(names)}.")
    return used


def _is_scalar(name: str) -> bool:
    return name in _SCALARS or role_of(name) == "action_prob"


def _episodes(where: str, steps: Parts, remarks: Remarks) -> Iterator[Stretch]:
    """Yields a record's episode, or several if its flags say so."""
    length = len(steps["reward",])
    for path, array in steps.items():
        if len(array) != length or (path[0] in _SCALARS and array.size != length):
            raise protos.mismatch(where, "/".join(path), f"has shape {array.shape} for {count(length, 'step')}")
    rewards, discounts, first, last, terminal = (steps[x,].reshape(-1) if (x,) in steps else None for x in _SCALARS)
    assert rewards is not None
    first, last, terminal = (np.zeros(length, bool) if flag is None else flag != 0 for flag in (first, last, terminal))
    if length and ("is_first",) in steps and not first[0]:
        remarks.warn("Some episodes do not begin with is_first. Their first steps still count as starting states.")
    if (cuts := np.flatnonzero(first[1:] | last[:-1]) + 1).size:
        remarks.add("Some records were divided into several episodes, where is_first or is_last is set inside them.")

    for start, stop in itertools.pairwise([0, *cuts, length]):
        if stop - start < 2:
            remarks.warn(
                "Left out episodes of under two steps. The last step has only an observation, so they are empty."
            )
            continue
        taken = slice(start, stop - 1)
        if terminal[taken].any():
            remarks.warn("Some episodes go on after a step with is_terminal. They were read to their last step.")
        if np.nan_to_num(rewards[stop - 1]):
            remarks.warn(
                "The last step of some episodes has a reward. In RLDS that step's action and reward are void, so it "
                "was not counted. If it is real, write one more step after it, with the final observation."
            )
        zeros = [] if discounts is None else np.flatnonzero(discounts[taken] == 0).tolist()
        columns = {"action": _actions(steps, remarks)[taken], "reward": rewards[taken]}
        yield Stretch(
            where=where,
            observations={path: array[start:stop] for path, array in steps.items() if path[0] == "observation"},
            columns=columns | {path[0]: x[taken] for path, x in steps.items() if role_of(path[0]) == "action_prob"},
            terminated=bool(terminal[stop - 2 : stop].any()) or zeros == [stop - start - 2],
            discounts=None if discounts is None else discounts[taken],
        )


def _actions(steps: Parts, remarks: Remarks) -> np.ndarray:
    """Returns the actions `[T, K]`, with a dict's parts side by side."""
    parts = {"/".join(path[1:]): array.reshape(len(array), -1) for path, array in steps.items() if path[0] == "action"}
    if len(parts) > 1:
        order = ", ".join(f"{name!r} ({part.shape[1]})" for name, part in parts.items())
        remarks.add(f"The parts of the action were joined into one vector, in this order: {order}.")
    return np.concatenate(list(parts.values()), axis=1)
