"""RL Unplugged: TFRecord files with an episode, or a few steps of one, in each record. No schema comes with them.

Rewards and discounts are stored a step late. In the real-world suite so are actions, and in Atari only discounts are.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator

import numpy as np

from acme_ext.data.formats.common import images
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.tfrecord import protos, stretches
from acme_ext.data.formats.tfrecord.stretches import Parts, Remarks, Stretch
from acme_ext.data.notes import Problem, listing
from acme_ext.errors import InputError

_Record = dict[str, protos.Values]

_FIRST, _LAST = 0, 2  # dm_env's step types.
_SAMPLE = 16  # The records from which a file's layout is told.
_OBSERVATION = re.compile(r"observation($|[/:])")
_ATARI_EPISODE = {
    "observations": "observation",
    "actions": "action",
    "unclipped_rewards": "reward",
    "discounts": "discount",
}
_UNKNOWN_STARTS = (
    "The records are pieces of episodes, and do not all follow on from a marked start. They are fit to train on, but "
    "do not show where the task starts. To evaluate, use the episode files, or to average over the first states of "
    "the runs of records, pass --columns=episode_start=episode_start."
)


@dataclasses.dataclass(frozen=True)
class _Piece:
    """A record's transitions, and what tells whether the next record goes on from them."""

    stretch: Stretch
    is_first: bool
    is_last: bool
    next_action: np.ndarray
    episode_id: protos.Values | None


def matches(file: File) -> bool:
    """Returns whether a file is TFRecord. `read` explains one that holds something else."""
    return protos.matches(file)


def read(file: File) -> Iterator[Shard]:
    """Reads a file of episodes or of transitions."""
    remarks = Remarks()
    return stretches.as_shards(file, _join(_pieces(file, remarks), remarks), remarks)


def _pieces(file: File, remarks: Remarks) -> Iterator[_Piece]:
    records = protos.examples(file)
    if not (sample := list(itertools.islice(records, _SAMPLE))):
        return
    names = sample[0][1].keys()
    if "o_t" in names:
        _note_unused([name for name in names if name not in ("o_t", "a_t", "r_t", "d_t", "o_tp1", "a_tp1")], remarks)
        yield from itertools.starmap(_atari_transition, itertools.chain(sample, records))
        return
    atari = names >= _ATARI_EPISODE.keys()
    if not (atari or (names >= {"action", "reward", "discount"} and any(map(_OBSERVATION.match, names)))):
        if any(name.startswith("steps/") for name in names):
            raise InputError(f"{file.name} is a shard of RLDS. It needs to be in a folder with its features.json.")
        raise InputError(
            f"{file.name} is a TFRecord file with the features {listing(sorted(names))}. RL Unplugged has observation, "
            "action, reward and discount, or Atari's o_t, a_t, r_t, d_t and o_tp1. Save the log as RLDS or Parquet."
        )
    known = _ATARI_EPISODE if atari else ("action", "reward", "discount", "step_type")
    _note_unused([name for name in names if name not in known and not _OBSERVATION.match(name)], remarks)
    late = ("discount",) if atari else _late_fields(sample)
    remarks.add(
        f"Read {listing(late)} as stored one step late." if late else "Read each reward as stored with its action."
    )
    for where, record in itertools.chain(sample, records):
        if atari:
            record = {new: record[old] for old, new in _ATARI_EPISODE.items() if old in record}
        if len(protos.numbers(where, record, "reward")) < 2:
            remarks.add("Left out records of under two steps, which hold no transition.")
        else:
            yield _steps(where, record, late, remarks)


def _note_unused(names: list[str], remarks: Remarks) -> None:
    if names:
        remarks.add(f"Left out features that are no part of a transition: {listing(sorted(names))}.")


def _late_fields(sample: list[tuple[str, _Record]]) -> tuple[str, ...]:
    """Returns what is stored with the observation that it led to, as in episode files but not in transition files."""
    if any(name.startswith("observation:") for name in sample[0][1]):  # The real-world suite.
        return ("action", "reward", "discount")
    whole = True
    longest = 0
    for where, record in sample:
        rewards, discounts = (protos.numbers(where, record, key) for key in ("reward", "discount"))
        if len(rewards) > 1 and np.isnan(rewards[0]):
            return ("reward", "discount")
        types = protos.numbers(where, record, "step_type").tolist() if "step_type" in record else [_FIRST, _LAST]
        padded_at_end = np.isnan(rewards[-1:]).any() or (len(discounts) > 2 and discounts[-2] == 0)
        whole &= types[:1] + types[-1:] == [_FIRST, _LAST] and not padded_at_end
        longest = max(longest, len(rewards))
    return ("reward", "discount") if whole and longest > 2 else ()


def _steps(where: str, record: _Record, late: tuple[str, ...], remarks: Remarks) -> _Piece:
    length = len(record["reward"])

    def column(key: str) -> np.ndarray:
        values = protos.numbers(where, record, key, length)
        if key != "action" and values.shape[1] > 1:
            raise protos.mismatch(where, key, f"has {values.size:,} values for {length:,} steps")
        return values if key == "action" else values[:, 0]

    actions, rewards, discounts = (
        column(key)[1:] if key in late else column(key)[:-1] for key in ("action", "reward", "discount")
    )
    is_first = is_last = bool(late)
    terminated = bool(discounts[-1] == 0)
    if "step_type" in record:
        types = column("step_type")
        if _FIRST in (kinds := types.tolist())[1:] or _LAST in kinds[:-1]:
            raise protos.mismatch(where, "step_type", "starts or ends an episode in the middle of the record")
        is_first, is_last = kinds[0] == _FIRST, kinds[-1] == _LAST
        if is_last and not terminated and "episodic_reward" in record and types.dtype.kind == "i":
            remarks.add("Read each last step as a true end whatever its discount, as bsuite's files are meant.")
            terminated = True
    if late == ("discount",) and record["reward"][-1]:
        remarks.warn("The last step of some episodes has a reward but leads to no observation. It was not counted.")
    observations: Parts = {
        tuple(re.split("[/:]", key)): _observations(where, record, key, length)
        for key in sorted(filter(_OBSERVATION.match, record))
    }
    if not observations:
        raise protos.mismatch(where, "observation", "is missing")
    columns = {"action": actions, "reward": rewards}
    stretch = Stretch(
        where=where, observations=observations, columns=columns, terminated=terminated, discounts=discounts
    )
    return _Piece(stretch, is_first, is_last, column("action")[-1], record.get("episode_id"))


def _observations(where: str, record: _Record, key: str, length: int) -> np.ndarray:
    """Returns flat numbers as `[length, K]`, and byte strings as pixels."""
    if isinstance(frames := record[key], np.ndarray):
        return protos.numbers(where, record, key, length)
    if len(frames) != length:
        raise protos.mismatch(where, key, f"has {len(frames):,} images for {length:,} steps")
    if all(map(images.is_encoded, frames)):
        return images.decode(where, key, frames)
    side = math.isqrt(len(frames[0]) // 3)
    if not side or any(len(frame) != 3 * side**2 for frame in frames):
        raise protos.mismatch(where, key, "holds bytes that are neither PNG, JPEG nor the pixels of an RGB square")
    return np.frombuffer(b"".join(frames), np.uint8).reshape(length, side, side, 3)


def _atari_transition(where: str, record: _Record) -> _Piece:
    now, then = record.get("o_t"), record.get("o_tp1")
    if not (isinstance(now, list) and isinstance(then, list) and len(now) == len(then)):
        raise protos.mismatch(where, "o_t", "and 'o_tp1' are not as many PNG frames each")
    distinct = {frame: index for index, frame in enumerate(dict.fromkeys(now + then))}  # The two stacks overlap.
    frames = images.decode(where, "o_t", list(distinct), channels=1)[[distinct[frame] for frame in now + then]]
    stacks = frames.reshape(2, len(now), *frames.shape[1:3]).transpose(0, 2, 3, 1)
    action, reward, discount = (protos.numbers(where, record, key, 1) for key in ("a_t", "r_t", "d_t"))
    if reward.size + discount.size > 2:
        raise protos.mismatch(where, "r_t", "and 'd_t' are not one number each")
    stretch = Stretch(
        where=where,
        observations={("observation",): stacks},
        columns={"action": action, "reward": reward[0]},
        terminated=discount.item() == 0,
        discounts=discount[0],
    )
    return _Piece(stretch, False, False, np.asarray(record.get("a_tp1", ())), record.get("episode_id"))


def _join(pieces: Iterator[_Piece], remarks: Remarks) -> Iterator[Stretch]:
    """Puts a record in the episode of the one before if it starts where that one stopped."""
    before = None
    for piece in pieces:
        if before is not None and _follows(before, piece):
            yield dataclasses.replace(piece.stretch, starts=False)
        else:
            if not (piece.is_first or remarks.problems):
                remarks.problems.append(Problem("unknown_starts", 1, (piece.stretch.where,), _UNKNOWN_STARTS, True))
            yield piece.stretch
        before = piece


def _follows(before: _Piece, piece: _Piece) -> bool:
    earlier = before.stretch.observations
    later = piece.stretch.observations
    return (
        not (before.stretch.terminated or before.is_last or piece.is_first)
        and earlier.keys() == later.keys()
        and all(np.array_equal(earlier[path][-1], later[path][0]) for path in earlier)
        and (not before.next_action.size or np.array_equal(before.next_action, piece.stretch.columns["action"][0]))
        and np.array_equal(before.episode_id, piece.episode_id)  # type: ignore[arg-type]
    )
