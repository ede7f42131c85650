"""Whether a log's actions are discrete or continuous, and what number each discrete one has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acme_ext.data.notes import Notes, count, listing
from acme_ext.errors import InputError

_MANY_ACTIONS = 100  # With more than this, whole numbers may well be amounts.


class Actions(NamedTuple):
    """Actions as `Dataset` holds them."""

    values: np.ndarray
    num_actions: int | None = None
    labels: tuple[str | int | float, ...] | None = None


def from_numbers(values: np.ndarray, action_type: str | None, num_actions: int | None, notes: Notes) -> Actions:
    """Reads finite numbers `[N, K]`. Whole numbers are discrete only where no other reading is likely."""
    if num_actions is not None:
        action_type = "discrete"
    whole = bool((values == np.floor(values.astype(float))).all())
    if action_type == "continuous" or (action_type is None and not whole):
        return Actions(values.astype(np.float32))
    if values.shape[1] > 1:
        if action_type == "discrete":
            raise InputError(
                f"A discrete action is one number, but this log has {values.shape[1]} a step. "
                "Combine them into one column, or pass --action_type=continuous."
            )
        notes.warn(
            f"Each action is {values.shape[1]} whole numbers, which were read as continuous. Confirm that with "
            "--action_type=continuous, or combine them into one column of discrete actions."
        )
        return Actions(values.astype(np.float32))

    distinct, ranks = np.unique(values[:, 0], return_inverse=True)
    labels = [int(value) if whole else float(value) for value in distinct]
    size = num_actions or int(labels[-1]) + 1
    fits = whole and labels[0] >= 0 and labels[-1] < size
    if fits and (num_actions is not None or (labels[0] == 0 and 2 * len(labels) > size)):
        if len(labels) < size and num_actions is None:
            notes.warn(
                f"The actions were read as 0..{size - 1}, though the log never takes "
                f"{listing(sorted(set(range(size)).difference(labels)))}. Confirm that with --num_actions={size}, "
                f"or count only those taken with --num_actions={len(labels)}."
            )
        elif size > _MANY_ACTIONS and action_type is None:
            notes.warn(f"The log was read as having {size} discrete actions. Pass --action_type to say if it does.")
        return Actions(values[:, 0].astype(np.int32), size)
    if action_type is None:
        from_zero = "--num_actions=N if they are some of 0..N-1, " if fits else ""
        raise InputError(
            f"The actions are the whole numbers {listing(labels)}, which do not count up from 0. Pass {from_zero}"
            "--action_type=discrete if they name all the choices, or --action_type=continuous if they are amounts."
        )
    return from_labels(ranks, labels, num_actions, notes)


def from_labels(
    ranks: np.ndarray, labels: Sequence[str | int | float], num_actions: int | None, notes: Notes
) -> Actions:
    """Numbers actions by the rank of their labels."""
    if num_actions not in (None, len(labels)):
        raise InputError(
            f"--num_actions is {num_actions}, but the log has {count(len(labels), 'action')}, not all of them in "
            f"0..{num_actions - 1}: {listing(labels)}. Correct the option or the log."
        )
    notes.warn(
        f"The actions {listing(labels)} were numbered 0..{len(labels) - 1}, in that order. "
        "A policy must return those numbers, or probabilities in that order."
    )
    return Actions(ranks.astype(np.int32), len(labels), tuple(labels))
