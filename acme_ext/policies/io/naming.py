"""Turns what a policy calls its actions into the numbers that a log gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acme_ext.data.notes import listing
from acme_ext.data.parsing.roles.names import normalize
from acme_ext.data.schema import Label, spelt
from acme_ext.policies.io import outputs
from acme_ext.policies.io.outputs import OutputError, PolicyOutput


class Naming:
    """How one policy's actions are found among one log's.

    Args:
      own: The labels of the policy's indices, if it knows them. Otherwise it speaks of the log's actions.
      offered: The log's labels, if there is a log.
      kind: What the user says that the policy returns.

    Attributes:
      places: The log's number for each of the policy's own actions, or -1.
      refuses_flags: Whether True and False may not stand for indices.
    """

    def __init__(self, own: Sequence[Label] | None, offered: Sequence[Label] | None, kind: PolicyOutput | None) -> None:
        self._own = own
        self._offered = offered or own or ()
        self._numbers = {spelt(label): place for place, label in enumerate(self._offered)}
        self.places = (
            None if own is None or offered is None else _places(own, offered, self._numbers, kind == "indices")
        )
        are_numbers = all(isinstance(label, int | float) for label in self._offered)
        may_be_labels = own is None and are_numbers and not _counts(self._offered)
        self.refuses_flags = False
        self._has_names = not _counts(self._offered)
        self._are_labels = {"labels": True, "indices": False}.get(kind or "") if may_be_labels else False

    def settle(self, results: Sequence[np.ndarray]) -> None:
        """Decides, from all that a policy returned, whether its numbers are the log's own or count from 0."""
        columns = [each.ravel() for each in results if each.dtype.kind in "biuf" and each.shape[:1] == (each.size,)]
        if self._are_labels is not None or not columns:
            return
        values = np.unique(np.concatenate(columns)).tolist()
        as_labels = [self._numbers.get(spelt(value)) for value in values]
        if as_labels == values:
            return
        if None not in as_labels and set(values) <= set(range(len(self._offered))):
            raise OutputError(
                f"returned only {listing(values)}, and the log's actions are {listing(self._offered)}",
                "Pass --policy_output=labels if it means those, or --policy_output=indices if it counts them from 0.",
            )
        self._are_labels = not set(values) <= set(range(len(self._offered)))

    def read(self, result: np.ndarray, rows: int, count: int, kind: PolicyOutput | None) -> np.ndarray:
        """Returns the log's numbers `[B]`, or a probability for each of its `count` actions `[B, A]`."""
        if result.dtype == bool and self.refuses_flags and result.ndim == 1:
            raise OutputError("returned True or False", f"Return the actions' names: {listing(self._offered)}.")
        width = len(self._offered[0]) if self._offered and isinstance(self._offered[0], tuple) else 0
        if width and result.shape == (rows, width) and self._own is None and kind not in outputs.SCORES:
            result = self._indices([tuple(row) for row in result.tolist()])
        elif result.dtype.kind not in "biuf" or (self._are_labels and result.size == rows):
            result = self._indices(result.ravel().tolist()).reshape(result.shape)
            return outputs.read_discrete(result, rows, count, kind)  # These are the log's numbers already.
        if self._own is None or self.places is None:
            return outputs.read_discrete(result, rows, count, kind)
        own = outputs.read_discrete(result, rows, len(self._own), kind)
        taken = own[:, None] == np.arange(len(self._own)) if own.ndim == 1 else own > 0
        if (lacking := np.argwhere(taken & (self.places < 0))).size:
            raise OutputError(
                f"takes the action {self._own[lacking[0, 1]]!r}, which is not among {listing(self._offered)},",
                "A log says nothing of an action that it never takes. Check the spelling or, if those are its actions "
                f"{listing(self._own)} in that order, pass --policy_output=indices.",
                lacking[0, 0],
            )
        if own.ndim == 1:
            return self.places[own]
        chances = np.zeros((rows, count))
        chances[:, self.places[self.places >= 0]] = own[:, self.places >= 0]
        return chances

    def in_order(self, names: Sequence[Any], parts: Sequence[str] = ()) -> list[Any]:
        """Orders columns such as `p_call` and `p_wait` as the actions are, or as the `parts` of an action are."""
        if set(names) == set(parts):
            return list(parts)
        labels = self._own or self._offered
        found = [[x for x in names if f"_{normalize(str(label))}_" in f"_{normalize(str(x))}_"] for label in labels]
        ordered = [min(own, key=lambda name: len(str(name))) for own in found if own]
        if len(ordered) == len(names) and set(ordered) == set(names):
            return ordered
        if ordered and len(names) == len(labels) and isinstance(labels[0], str):
            raise OutputError(f"has the columns {listing(names)}", f"Name them after the actions {listing(labels)}.")
        return list(names)

    def _number(self, label: Any) -> int:
        """The log reads `01` and `True` as numbers."""
        if label is None or (place := self._numbers.get(spelt(label), -1)) >= 0:
            return -1 if label is None else place
        text = {"true": "1", "false": "0"}.get(str(label).lower(), str(label))
        return self._numbers.get(text.lstrip("0") or "0", -1) if text.isdecimal() else -1

    def _indices(self, labels: list[Any]) -> np.ndarray:
        known = {label: self._number(label) for label in {x for x in labels if isinstance(x, str)}}
        places = np.array([known[label] if isinstance(label, str) else self._number(label) for label in labels])
        if (unknown := np.flatnonzero(places < 0)).size:
            remedy = f"The log's actions are {listing(self._offered, 20)}. Return one of those."
            raise OutputError(
                f"returned the unknown action {repr(labels[unknown[0]])[:60]}",
                remedy if self._has_names else "These actions have no names. Return numbers.",
                int(unknown[0]),
            )
        return places


def are_bare_numbers(classes: Sequence[Label]) -> bool:
    """Returns whether a model's classes are numbers, or True and False."""
    return all(isinstance(label, int | float) for label in classes)


def check_classes(classes: Sequence[Label], offered: Sequence[Label]) -> None:
    """Refuses to guess which action each of a classifier's numbered classes stands for."""
    if not are_bare_numbers(classes) or set(map(spelt, classes)) <= set(map(spelt, offered)):
        return
    if not are_bare_numbers(offered) or len(classes) == len(offered):
        raise OutputError(
            f"has the classes {listing(classes)}, but the actions are {listing(offered)}",
            "Say which action each class stands for, in the order of the classes, with --policy_actions=NAME,NAME. "
            "After a LabelEncoder, those are its classes_.",
        )


def name_classes(classes: Sequence[Any], names: Sequence[Label]) -> tuple[Label, ...]:
    """Returns the name of each class: by its number if it counts from 0, and otherwise by its place."""
    if set(classes) <= set(range(len(names))):
        return tuple(names[int(number)] for number in classes)
    if len(classes) != len(names):
        raise OutputError(f"has the classes {listing(classes)}", "Give --policy_actions an action for each.")
    return tuple(names)


def keep_legal(choices: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """Shares the chances of illegal actions among the others, and refuses a policy that leaves none."""
    if legal is None:
        return choices
    allowed = legal[np.arange(len(choices)), choices] if choices.ndim == 1 else (choices * legal).sum(axis=1)
    if (wrong := np.flatnonzero(allowed <= 0)).size:
        remedy = "Give the function a parameter named `legal_actions`, and make it keep to those."
        raise OutputError("chose an action that is not allowed", remedy, int(wrong[0]))
    return choices if choices.ndim == 1 else choices * legal / allowed[:, None]


def _counts(labels: Sequence[Label]) -> bool:
    return list(labels) == list(range(len(labels)))


def _places(own: Sequence[Label], offered: Sequence[Label], numbers: dict[Any, int], by_order: bool) -> np.ndarray:
    """Goes by name. If some are not found, it goes by order where that is asked for, or where numbers meet words."""
    places = np.array([numbers.get(spelt(label), -1) for label in own])
    are_indices = all(isinstance(x, int) for x in own) and all(isinstance(x, str) for x in offered)
    if places.min() >= 0 or not (by_order or are_indices):
        return places
    indices = own if are_indices else range(len(own))
    return np.array([index if index in range(len(offered)) else -1 for index in indices])
