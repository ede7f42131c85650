"""What a log's numbers stand for. A dataset, a saved log, a run folder and a snapshot all hold this one value."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tree

from acme_ext.data.frozen import Nest, map_nest

Label = str | int | float | tuple[Any, ...]
"""What a log calls a discrete action. With several choices a step, it is a tuple of their labels."""

ObservationLabels = tuple[tuple[str, tuple[str, ...]], ...]

UNNAMED = "obs"
LEGAL = "legal_actions"
BLANK = "(blank)"

_MOST_ONE_HOT = 256


@dataclasses.dataclass(frozen=True)
class Feature:
    """One column of the observation, or one value within a column of dicts.

    Attributes:
      path: The column's name, and then the keys that lead into its dicts.
      key: The keys that lead to its array within the observation. Features with one key lie side by side.
      shape: What it takes up there, in each row.
      dtype: The type of its numbers in the log.
      categories: What each of its columns of 0 and 1 stands for or, if it `is_coded`, each value of its one column.
      spellings: How the log writes its numbers, if that is as text such as `yes` and `no`.
      has_blanks: Whether any of its numbers is missing.
    """

    path: tuple[Any, ...]
    key: tuple[Any, ...] = ()
    shape: tuple[int, ...] = (1,)
    dtype: str = "float64"
    categories: tuple[str, ...] | None = None
    spellings: tuple[str, ...] | None = None
    has_blanks: bool = False

    @property
    def name(self) -> str:
        return "/".join(map(str, self.path))

    @property
    def is_coded(self) -> bool:
        """Whether it has so many categories that one column holds their positions, which are no quantity."""
        return len(self.categories or ()) > self.shape[0] if self.shape else False

    def positions(self, array: np.ndarray) -> np.ndarray:
        """Takes its columns `[N, ...]` to the position of each row's category `[N]`, or -1 where they are blank."""
        if self.is_coded:
            return np.nan_to_num(array[:, 0], nan=-1).astype(np.intp)
        return np.where(array.max(axis=1) > 0, array.argmax(axis=1), -1)

    def columns(self, positions: np.ndarray) -> np.ndarray:
        """Undoes `positions`, as float32."""
        array = np.zeros((len(positions), *self.shape), np.float32)
        if self.is_coded:
            array[:, 0] = positions
        else:
            array[np.arange(len(positions)), positions] = 1
        array[positions < 0] = np.nan
        return array

    @classmethod
    def of_categories(cls, path: tuple[Any, ...], key: tuple[Any, ...], categories: Sequence[str]) -> Feature:
        """Gives each category a column, unless there are too many for that."""
        is_coded = len(categories) - (BLANK in categories) > _MOST_ONE_HOT
        return cls(path, key, (1 if is_coded else len(categories),), categories=tuple(categories))


@dataclasses.dataclass(frozen=True)
class Schema:
    """The names in a log.

    Attributes:
      features: The observation's, in order. A log with no features has none.
      actions: The label of each discrete action, or `None` if they are continuous.
      action_columns: The columns that held them.
      legal_columns: The columns that say which actions are allowed. If there are any, an observation is Acme's pair
        of an `observation` and its `legal_actions`.
      lists_legal_names: Whether those hold labels, rather than a 0 or 1 for each action.
      extras: Further columns that were kept, each with its categories if it has any.
      dates: Those of the `extras` that are dates, as days since 1970.
    """

    features: tuple[Feature, ...]
    actions: tuple[Label, ...] | None = None
    action_columns: tuple[str, ...] = ("action",)
    legal_columns: tuple[str, ...] = ()
    lists_legal_names: bool = False
    extras: tuple[tuple[str, tuple[str, ...] | None], ...] = ()
    dates: tuple[str, ...] = ()

    @classmethod
    def of_specs(cls, observations: Nest, actions: Sequence[Label] | None = None) -> Schema:
        """Describes arrays that have no names. A spec with a `start` is the one-hot form of an integer."""

        def feature(key: tuple[Any, ...], spec: Any) -> Feature:
            values = range(spec.start, spec.start + spec.shape[0]) if hasattr(spec, "start") else None
            categories = None if values is None else tuple(map(str, values))
            return Feature((UNNAMED, *key), key, tuple(spec.shape), np.dtype(spec.dtype).name, categories)

        features = tuple(feature(key, spec) for key, spec in tree.flatten_with_path(observations))
        return cls(features, None if actions is None else tuple(actions))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Schema:
        """Reads what `dataclasses.asdict` gives, once that has been through JSON."""
        features = tuple(Feature(**{k: as_tuples(v) for k, v in each.items()}) for each in fields["features"])
        return cls(features, **{name: as_tuples(value) for name, value in fields.items() if name != "features"})

    @property
    def shapes(self) -> dict[tuple[Any, ...], tuple[int, ...]]:
        """The shape of each array of the features, by its key."""
        shapes: dict[tuple[Any, ...], tuple[int, ...]] = {}
        for each in self.features:
            shapes[each.key] = (shapes[each.key][0] + each.shape[0],) if each.key in shapes else each.shape
        return shapes or {(): (1,)}

    @property
    def observation_labels(self) -> ObservationLabels | None:
        """Each array that holds categories, paired with the names of its columns once all those are one-hot."""
        names: dict[str, list[str]] = {}
        for each in self.features:
            own = [f"{each.path[-1]}={x}" for x in each.categories] if each.categories else [each.name]
            if any(other.categories for other in self.features if other.key == each.key):
                names.setdefault("/".join(map(str, ("observation", *each.key))), []).extend(own)
        return tuple((name, tuple(columns)) for name, columns in names.items()) or None

    @property
    def has_codes(self) -> bool:
        """Whether any feature `is_coded`."""
        return any(each.is_coded for each in self.features)

    @property
    def name_order(self) -> np.ndarray | None:
        """The places in a flat observation, with its features sorted by name. None if that changes nothing."""
        names = [re.sub(r"\d+", lambda digits: digits[0].zfill(12), each.name) for each in self.features]
        if list(self.shapes) != [()] or names == sorted(names):
            return None
        return np.argsort(np.repeat(names, [each.shape[0] for each in self.features]), kind="stable")

    def without_mask(self, observations: Nest) -> Nest:
        """Returns the features alone."""
        return observations["observation"] if self.legal_columns else observations

    def with_mask(self, features: Nest, mask: np.ndarray | None = None) -> Nest:
        """Undoes `without_mask`."""
        return {"observation": features, LEGAL: mask} if self.legal_columns else features

    def fits(self, observations: Nest) -> bool:
        """Returns whether a batch of observations is laid out as this says."""
        if self.legal_columns and not (isinstance(observations, Mapping) and LEGAL in observations):
            return False
        return self.shapes == {key: x.shape[1:] for key, x in tree.flatten_with_path(self.without_mask(observations))}

    def split(self, observations: Nest) -> list[np.ndarray]:
        """Returns a view of each feature `[N, ...]`."""
        nest = self.without_mask(observations)
        shapes = self.shapes
        used = dict.fromkeys(self.shapes, 0)
        views = []
        for each in self.features:
            array = functools.reduce(operator.getitem, each.key, nest)
            start = used[each.key]
            used[each.key] += math.prod(each.shape)
            views.append(array if each.shape == shapes[each.key] else array[:, start : used[each.key]])
        return views

    def join(self, arrays: Sequence[np.ndarray]) -> Nest:
        """Undoes `split`, but for the mask."""
        groups: dict[tuple[Any, ...], list[np.ndarray]] = {}
        for each, array in zip(self.features, arrays, strict=True):
            groups.setdefault(("", *each.key), []).append(array.reshape(len(array), *each.shape))
        root: dict[Any, Any] = {}
        for (*parents, last), group in groups.items():
            node = functools.reduce(lambda node, key: node.setdefault(key, {}), parents, root)
            node[last] = np.hstack(group) if len(group) > 1 else group[0]
        return root[""]

    def level_counts(self, observations: Nest) -> Nest:
        """Returns a batch of one row, with the number of categories in each coded column and 0 elsewhere."""
        return self._marked(observations, [len(each.categories or ()) * each.is_coded for each in self.features])

    def category_columns(self, observations: Nest) -> list[np.ndarray]:
        """Returns the places of each feature with several categories, among the observations' arrays side by side."""
        numbers = [(place + 1) * (len(each.categories or ()) > 1) for place, each in enumerate(self.features)]
        marks = np.concatenate([leaf.ravel() for leaf in tree.flatten(self._marked(observations, numbers))])
        return [np.flatnonzero(marks == number) for number in numbers if number]

    def _marked(self, observations: Nest, marks: Sequence[int]) -> Nest:
        """Returns one row like the observations', with each feature's mark in its columns."""
        row = map_nest(lambda leaf: np.zeros((1, *leaf.shape[1:]), np.int32), observations)
        for view, mark in zip(self.split(row), marks, strict=True):
            view[:] = mark
        return row

    def noting_blanks(self, observations: Nest) -> Schema:
        """Returns the schema with any further features that have blanks in these observations."""
        if not any(leaf.dtype.kind == "f" and np.isnan(leaf.min()) for leaf in tree.flatten(observations)):
            return self
        return self.with_blanks([bool(np.isnan(view.min())) for view in self.split(observations)])

    def with_blanks(self, found: Sequence[bool]) -> Schema:
        """Returns the schema with blanks in the marked features too."""
        pairs = zip(self.features, found, strict=True)
        features = (dataclasses.replace(each, has_blanks=each.has_blanks or more) for each, more in pairs)
        return dataclasses.replace(self, features=tuple(features))


def infer(observations: Nest, labels: ObservationLabels | None) -> Schema:
    """Returns what arrays show of themselves, and what labels such as `speed` and `gear=high` add to that."""
    specs = tree.map_structure(lambda leaf: np.broadcast_to(leaf[0], leaf.shape[1:]), observations)
    columns = dict(labels or ()).get("observation", ())
    if isinstance(observations, Mapping) or not columns:
        return Schema.of_specs(specs)
    found: dict[str, list[str]] = {}
    for name, is_category, category in (label.partition("=") for label in columns):
        found.setdefault(name, []).extend([category] * bool(is_category))
    one_hot = tuple(Feature((x,), (), (len(own) or 1,), categories=tuple(own) or None) for x, own in found.items())
    coded = tuple(Feature.of_categories(x.path, (), x.categories) if x.categories else x for x in one_hot)
    return next((each for each in (Schema(one_hot), Schema(coded)) if each.fits(observations)), Schema.of_specs(specs))


def as_tuples(value: Any) -> Any:
    """Turns lists, to any depth, into tuples."""
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value


def spelt(label: Any) -> Any:
    """Returns one form for all the ways to write a label, such as `1`, `1.0` and `"1"`."""
    if isinstance(label, list | tuple | np.ndarray):
        return tuple(map(spelt, label))
    if isinstance(label, bytes | str):
        return (label.decode(errors="replace") if isinstance(label, bytes) else label).strip()
    return f"{label:.0f}" if float(label).is_integer() else f"{label:.7g}"
