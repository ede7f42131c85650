"""Shows a policy the observations of any log or table in the form that it learned from, matching columns by name."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from acme_ext.data.frozen import Nest
from acme_ext.data.notes import listing
from acme_ext.data.parsing.roles.names import normalize, role_of
from acme_ext.data.schema import BLANK, UNNAMED, Feature, Schema, spelt
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column, Path, Table, as_numbers
from acme_ext.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

View = Callable[[Nest], Nest]


class ColumnError(InputError):
    """Observations do not suit a policy. The message completes "Policy NAME ..."."""


def is_generic(schema: Schema) -> bool:
    """Returns whether the names tell nothing but an order, as `obs` and `state_0` do."""
    return all(_identity(each.path).rstrip("0123456789") in (UNNAMED, f"{UNNAMED}_") for each in schema.features)


def view(source: Schema, target: Schema) -> tuple[View, bool]:
    """Returns what turns the source's features into the target's, and whether it has to go by their positions."""
    places = _find(target, [each.path for each in source.features])
    pairs = [(each, source.features[place]) for each, place in zip(target.features, places, strict=True) if place >= 0]
    if len(pairs) == len(places) and all(_width(own) == _width(other) for own, other in pairs):

        def by_name(observations: Nest) -> Nest:
            views = source.split(observations)
            values = [_decode(source.features[place], views[place]) for place in places]
            return encode(target, values, len(source.without_mask(observations) if not views else views[0]))

        return by_name, False
    if not (is_generic(source) or is_generic(target)):
        raise _missing(target, places, [each.name for each in source.features])
    return functools.partial(_by_position, source, target), True


def for_arrays(source: Schema, width: int | None) -> Schema:
    """Returns the layout for a policy that knows no names: a column of 0 or 1 for each category.

    A model that says it takes `width` numbers a row gets codes such as `01234` as numbers, if only that fits.
    """

    def one_hot(each: Feature) -> Feature:
        return dataclasses.replace(each, shape=(len(each.categories),)) if each.categories else each

    def as_number(each: Feature) -> Feature:
        labels = set(each.categories or ()) - {BLANK}
        is_code = all(map(str.isdecimal, labels)) and any(label[0] == "0" and label != "0" for label in labels)
        return Feature(each.path, each.key, has_blanks=True) if is_code else one_hot(each)

    usual, numeric = (Schema(tuple(map(form, source.features))) for form in (one_hot, as_number))
    return numeric if size(usual) != width == size(numeric) else usual


def size(schema: Schema) -> int:
    """Returns how many numbers the features of one row are."""
    return sum(math.prod(each.shape) for each in schema.features)


def laid_out(source: Schema, target: Schema, observations: Nest) -> Nest:
    """Returns the source's features in the layout that `for_arrays` gave. Other columns keep their values and types."""
    if source.features == target.features:
        return source.without_mask(observations)

    def convert(old: Feature, new: Feature, array: np.ndarray) -> np.ndarray:
        if old == new:
            return array
        return new.columns(old.positions(array)) if new.categories else _encode(new, _decode(old, array))

    return target.join(list(map(convert, source.features, target.features, source.split(observations))))


def from_table(table: Table, target: Schema) -> Nest:
    """Returns the target's features, found by name among a table's columns."""
    leaves = dict(leaf for name in table.columns for leaf in table.leaves(name))
    places = _find(target, list(leaves))
    if -1 in places:
        raise _missing(target, places, table.columns)
    return encode(target, [list(leaves.values())[place] for place in places], table.num_rows)


def encode(target: Schema, columns: Sequence[Column], rows: int) -> Nest:
    """Returns one column for each feature as the target's observations."""
    if not target.features:
        return np.zeros((rows, 1), np.float32)
    return target.join([_encode(each, column) for each, column in zip(target.features, columns, strict=True)])


def as_frame(source: Schema, observations: Nest, rows: int) -> pd.DataFrame:
    """Returns observations as the log wrote them: under their names, with their text and their blanks."""
    import pandas as pd

    columns: dict[str, Any] = {}
    for each, array in zip(source.features, source.split(observations), strict=True):
        values = _decode(each, array)
        if each.spellings:
            spellings = dict(zip(cells.numbers(pa.array(each.spellings)).tolist(), each.spellings, strict=True))
            if len(spellings) < len(each.spellings):
                raise ColumnError(
                    f"cannot tell apart all of {listing(each.spellings)} in {each.name!r}. Spell each in one way"
                )
            values = np.array([spellings.get(value) for value in values.tolist()], object)
        elif values.dtype != object and not np.isnan(values).any():
            values = values.astype(each.dtype)
        if values.ndim == 2 and each.path == (UNNAMED,):
            columns |= {f"{UNNAMED}_{index}": column for index, column in enumerate(values.T)}
        else:
            columns[each.name] = values if values.ndim == 1 else list(values)
    return pd.DataFrame(columns, index=range(rows))


def select(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Returns the columns that another library's model names, under its names and in its order.

    LightGBM writes `_` for a space, and skl2onnx for all but letters and digits, and before a leading digit.
    """

    def loose(name: Any) -> str:
        return re.sub(r"[^A-Za-z0-9]", "_", str(name)).lstrip("_")

    matches = {name: [name] if name in table else [x for x in table if loose(x) == loose(name)] for name in names}
    if lacking := [name for name, own in matches.items() if len(own) != 1]:
        raise ColumnError(
            f"needs {listing(lacking)}, but the columns on offer are {listing(table, 30)}. Add them, and in a "
            "log, list them in --columns=observation=NAME,NAME"
        )
    return table[[own[0] for own in matches.values()]].set_axis(list(matches), axis=1)


@functools.lru_cache(maxsize=2**16)
def _identity(path: Path) -> str:
    """Spells `State[0]`, `obs_0` and the first part of a tuple alike, and `obs/arm` as `arm`."""
    first, *others = (normalize(str(part)) or str(part) for part in path)
    stem, _, number = first.rpartition("_")
    if role_of(first) == "observation":
        return f"{UNNAMED}_{others[0]}" if len(others) == 1 and others[0].isdecimal() else "/".join(others) or UNNAMED
    if not others and number.isdecimal() and role_of(stem) == "observation":
        return f"{UNNAMED}_{number}"
    return "/".join([first, *others])


def _find(target: Schema, paths: Sequence[Path]) -> list[int]:
    """Returns where each of the target's features is among the paths, or -1. An exact name wins."""
    places: dict[Any, int] = {_identity(path): place for place, path in enumerate(paths)}
    places |= {path: place for place, path in enumerate(paths)}
    return [places.get(each.path, places.get(_identity(each.path), -1)) for each in target.features]


def _missing(target: Schema, places: Sequence[int], names: Iterable[str]) -> ColumnError:
    if lacking := [each.name for each, place in zip(target.features, places, strict=True) if place < 0]:
        return ColumnError(
            f"needs {listing(lacking)}, but the columns on offer are {listing(names, 30)}. Add or rename them, and "
            "in a log, list them in --columns=observation=NAME,NAME"
        )
    return ColumnError(f"learned from other shapes of {listing(each.name for each in target.features)}. Give it those")


def _width(feature: Feature) -> tuple[int, ...]:
    """Returns the shape of one cell of the log."""
    return () if feature.categories or feature.shape == (1,) else feature.shape


def _decode(feature: Feature, array: np.ndarray) -> np.ndarray:
    if not feature.categories:
        return array.reshape(len(array), *_width(feature))
    labels = np.array([*(None if label == BLANK else label for label in feature.categories), None], object)
    return labels[feature.positions(array)]


def _encode(feature: Feature, column: Column) -> np.ndarray:
    if feature.categories:
        return feature.columns(_positions(feature, column))
    try:
        values = as_numbers(pa.array(column) if getattr(column, "dtype", None) == np.dtype(object) else column)
    except cells.CellError as error:
        raise ColumnError(f"learned from numbers in column {feature.name!r}, but that {error}. Correct it") from None
    if values[0].size != math.prod(feature.shape):
        raise ColumnError(f"learned from cells of shape {list(feature.shape)} in column {feature.name!r}. Give those")
    if values.dtype.kind == "f" and (np.isinf(values).any() or (np.isnan(values).any() and not feature.has_blanks)):
        found = "an infinity" if np.isinf(values).any() else "a blank"
        raise ColumnError(
            f"met {found} in column {feature.name!r}, where it was trained on none. Fill it in, or leave out those rows"
        )
    return values


def _positions(feature: Feature, column: Column) -> np.ndarray:
    categories = feature.categories or ()
    values = column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()
    texts = [BLANK if value is None or value != value else spelt(value) or BLANK for value in values]
    places = {label: place for place, label in enumerate(categories)}
    if not any(isinstance(value, str) for value in values):  # Read as numbers, codes have lost their zeros.
        places = _without_zeros(categories) | places
    if unknown := sorted(set(texts) - places.keys()):
        found = "a blank" if unknown == [BLANK] else listing(unknown, 5)
        raise ColumnError(
            f"met {found} in column {feature.name!r}, where it was trained on {listing(categories)}. "
            "Use one of those, leave out those rows, or train it again"
        )
    return np.array([places[text] for text in texts])


def _without_zeros(categories: Sequence[str]) -> dict[str, int]:
    """Returns the position of each code such as `01234` by its number, unless two codes have that number."""
    numbers = [label.lstrip("0") or "0" if label.isdecimal() else label for label in categories]
    counts = collections.Counter(numbers)
    return {number: place for place, number in enumerate(numbers) if counts[number] == 1}


def _by_position(source: Schema, target: Schema, observations: Nest) -> Nest:
    """Keeps the order. An environment's one-hot integers, its tuples and its frames are laid out as a log has them."""
    views = source.split(observations)
    if target.has_codes:
        if len(views) != len(target.features):
            raise _missing(target, [-1] * len(target.features), [each.name for each in source.features])
        return encode(target, list(map(_decode, source.features, views)), len(views[0]))
    if (plain := for_arrays(source, size(target))).features != source.features:
        return _by_position(plain, target, laid_out(source, plain, observations))
    rows = len(views[0]) if views else 0
    is_image = len(views) == len(target.features) == 1 and views[0].ndim == 4
    if source.shapes == target.shapes:
        checked = zip(target.features, target.split(target.with_mask(source.without_mask(observations))), strict=True)
        return target.join([array if each.categories else _encode(each, array) for each, array in checked])
    if is_image:
        turned = (np.moveaxis(views[0], old, new) for old, new in ((1, 3), (3, 1)))
        return next((target.join([x]) for x in turned if x.shape[1:] == target.features[0].shape), views[0])
    sizes = [math.prod(_width(each)) for each in target.features]
    are_numbers = all(label.lstrip("-").isdecimal() for each in source.features for label in each.categories or ())
    if not are_numbers or sum(math.prod(_width(each)) for each in source.features) != sum(sizes):
        return source.without_mask(observations)  # The network says what it takes.
    decoded = [_decode(each, array).reshape(rows, -1) for each, array in zip(source.features, views, strict=True)]
    parts = np.split(np.hstack(decoded).astype(float), np.cumsum(sizes)[:-1], axis=1)
    return encode(target, [part[:, 0] if size == 1 else part for part, size in zip(parts, sizes, strict=True)], rows)
