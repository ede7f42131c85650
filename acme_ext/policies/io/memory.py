"""The episodes that a policy was trained on. A value from those would count its fit to their noise as a gain."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Callable, Iterable

import numpy as np

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest, take
from acme_ext.data.truncation import matching
from acme_ext.data.truncation.cuts import CutSteps, steps_of

_MOST_STEPS = 16
_MOST_NUMBERS = 1024  # Of an image.


@dataclasses.dataclass(frozen=True, eq=False)
class Episodes:
    """Digests by which episodes are known in any export, be it longer or shorter.

    Attributes:
      ids: Each episode's `[E]`.
      lengths: How many of its first steps have a digest `[E]`.
      digests: For each of those steps, one of all the observations and actions up to there.
      openings: One of each episode's first step with its reward `[E]`, which tells apart more of them.
    """

    ids: np.ndarray
    lengths: np.ndarray
    digests: np.ndarray
    openings: np.ndarray

    @classmethod
    def of(cls, parts: Iterable[Dataset]) -> Episodes:
        """Digests the log that a policy is trained on."""
        own = [dataclasses.astuple(cls.digest(part, part.schema.without_mask)) for part in parts]
        return cls(*map(np.concatenate, zip(*own, strict=True)))

    @classmethod
    def digest(cls, log: Dataset, view: Callable[[Nest], Nest], numbers: np.ndarray | None = None) -> Episodes:
        """Digests a log's episodes, and then its lone cut steps, with a policy's `view` and `numbers` for actions."""
        line = log.with_ids().timeline(["observations", "actions", "rewards", "ids"])
        rows = np.flatnonzero(steps_of(line.lengths) < _MOST_STEPS)
        lengths = np.minimum(line.lengths, _MOST_STEPS)
        sums = []
        for block in np.array_split(rows, len(rows) // 1024 + 1):
            actions = line.arrays["actions"][block]
            seen = matching.flat(view(take(line.arrays["observations"], block)))
            seen = seen[:, :: seen.shape[1] // _MOST_NUMBERS + 1]
            values = np.column_stack([seen, actions if numbers is None else numbers[actions]]).astype(np.float32)
            bits = (np.nan_to_num(values, nan=np.inf) + np.float32(0)).view(np.uint32).astype(np.uint64)
            sums.append(_mixed(bits + (np.arange(bits.shape[1], dtype=np.uint64) << np.uint64(32))).sum(1))
        steps = steps_of(lengths)
        totals = np.append(np.uint64(0), np.cumsum(_mixed(np.concatenate(sums) + steps.astype(np.uint64))))
        digests = totals[1:] - totals[np.arange(len(rows)) - steps]
        ends = np.cumsum(line.lengths)
        rewards = line.arrays["rewards"][ends - line.lengths].astype(np.float32).view(np.uint32)
        return cls(line.arrays["ids"][ends - 1], lengths, digests, _mixed(digests[steps == 0] + rewards))

    @classmethod
    def from_bytes(cls, content: bytes) -> Episodes:
        """Reads what `to_bytes` returned."""
        with np.load(io.BytesIO(content)) as arrays:
            return cls(**arrays)

    def to_bytes(self) -> bytes:
        """Returns the content of an NPZ file."""
        np.savez(content := io.BytesIO(), **vars(self))
        return content.getvalue()

    def among(self, known: Episodes) -> np.ndarray:
        """Returns whether each of these episodes begins as a known one does, or is the beginning of one `[E]`.

        Where first rows recur, rewards and all, that happens by chance too. Then the ids have to agree as well, and
        far more often than chance would have it, since unrelated logs also count their episodes from 0.
        """
        firsts = known.digests[np.cumsum(known.lengths) - known.lengths]
        if _seldom_recur(firsts):
            return self._meet(self.digests, known, known.digests)
        if _seldom_recur(known.openings) and (found := np.isin(self.openings, known.openings)).mean() > 0.01:
            return found
        shared = np.isin(self.ids, known.ids)
        theirs = known._with_ids(known.ids)
        found = self._meet(self._with_ids(self.ids), known, theirs)
        if not shared.any():
            return found
        by_chance = self._meet(self._with_ids(np.resize(np.roll(self.ids[shared], 1), len(shared))), known, theirs)
        return found & (1 - found[shared].mean() < 0.2 * (1 - by_chance.mean()))

    def _with_ids(self, ids: np.ndarray) -> np.ndarray:
        return self.digests + np.repeat(_mixed(ids.astype(np.uint64)), self.lengths)

    def _meet(self, ours: np.ndarray, known: Episodes, theirs: np.ndarray) -> np.ndarray:
        ends = np.cumsum(self.lengths)
        extends = np.logical_or.reduceat(np.isin(ours, theirs[np.cumsum(known.lengths) - 1]), ends - self.lengths)
        return extends | np.isin(ours[ends - 1], theirs)


def without(log: Dataset, seen: np.ndarray) -> Dataset | None:
    """Returns the episodes and the lone cut steps that are not marked, or `None` if no transition is left."""
    if seen[: log.num_episodes].all():
        return None
    if (cut := log.cut_steps) is None:
        return log.select(~seen)
    kept = dataclasses.replace(log, cut_steps=cut.take(~cut.alone)).select(~seen[: log.num_episodes])
    alone = cut.take(np.flatnonzero(cut.alone)[~seen[log.num_episodes :]])
    parts = [alone] if kept.cut_steps is None else [kept.cut_steps, alone]
    return dataclasses.replace(kept, cut_steps=CutSteps.join(parts, log.step_arrays))


def _seldom_recur(digests: np.ndarray) -> bool:
    return len(np.unique(digests)) >= 0.998 * len(digests)


def _mixed(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
