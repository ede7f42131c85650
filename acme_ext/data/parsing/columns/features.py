"""Columns as the arrays of an observation or an action, converted a window of rows at a time."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np
import tree

from acme_ext.data.frozen import Nest, map_nest
from acme_ext.data.parsing.columns import categories
from acme_ext.data.schema import Feature
from acme_ext.data.tables.table import Column, Path, Table, as_numbers, spell
from acme_ext.data.validation import first_nonfinite

Categories = Mapping[Path, Sequence[str]]

_BLOCK_ROWS = 2048  # Columns are interleaved in blocks that stay in the cache.


def gather(table: Table, names: Sequence[str], coded: Categories) -> Nest:
    """Returns plain columns side by side `[N, D]`, one column of arrays or dicts as it is, and a mix as a dict.

    A column of categories is plain, and takes one place for each category, or one in all if it has many. The arrays
    are new.
    """
    if not names:
        return np.zeros((table.num_rows, 1), np.float32)

    def convert(path: Path, column: Column) -> np.ndarray:
        return categories.encode(column, coded[path]) if path in coded else as_numbers(column)

    def place(whole: np.ndarray | None, part: np.ndarray) -> np.ndarray:
        if whole is None:
            whole = np.empty((table.num_rows, *part.shape[1:]), part.dtype)
        elif part.shape[1:] != whole.shape[1:] and not np.isnan(part).all():
            problem = f"has shape {list(part.shape[1:])}, but earlier {list(whole.shape[1:])},"
            raise table.refuse(start, names[0], problem, "Give every row the same shape.")
        whole = whole.astype(np.result_type(whole, part), copy=False)  # A blank turns integers into floats.
        whole[start : start + len(part)] = part if part.shape[1:] == whole.shape[1:] else np.nan
        return whole

    result: Nest = None
    nest: Nest
    for start, window in table.windows(names):
        columns = {name: window.map(name, convert) for name in names}
        if all(isinstance(x, np.ndarray) and (x.ndim == 1 or (name,) in coded) for name, x in columns.items()):
            nest = _side_by_side([columns[name] for name in names], table.typed)
        else:
            nest = columns[names[0]] if len(names) == 1 else columns
            nest = map_nest(lambda x: (x[:, None] if x.ndim == 1 else x).astype(_dtype([x], table.typed)), nest)
        result = map_nest(place, result if start else map_nest(lambda _: None, nest), nest)
    return result


def describe(table: Table, names: Sequence[str], coded: Categories, spellings: Categories) -> tuple[Feature, ...]:
    """Returns what `gather` makes of the columns."""
    nest = gather(table, names, coded)
    described = []
    for path, column in (leaf for name in names for leaf in table.leaves(name)):
        key = path[len(names) == 1 :] if isinstance(nest, Mapping) else ()
        if path in coded:
            described.append(Feature.of_categories(path, key, coded[path]))
            continue
        array = functools.reduce(operator.getitem, key, nest)
        shape = array.shape[1:] if key or len(names) == 1 else (1,)
        own = spellings.get(path)
        described.append(
            Feature(path, key, shape, as_numbers(column).dtype.name, spellings=tuple(own) if own else None)
        )
    return tuple(described)


def check_finite(table: Table, names: Sequence[str], nest: Nest, remedy: str, coded: Categories | None = None) -> None:
    """Refuses the first infinity in what `gather` returned, and the first blank unless it is among coded features."""
    for path, leaf in tree.flatten_with_path(nest):
        if index := first_nonfinite(leaf, allow_blanks=coded is not None and leaf.ndim == 2):
            if len(names) == 1:
                path = (names[0], *path)
            elif not path:
                path = ([name for name in names for _ in range(_width(name, coded or {}))][index[1]],)
            raise table.refuse(
                index[0], spell(path), "is infinite" if np.isinf(leaf[index]) else "is blank or NaN", remedy
            )


def _width(name: str, coded: Categories) -> int:
    """Returns how many places a plain column takes."""
    return Feature.of_categories((name,), (), coded[name,]).shape[0] if (name,) in coded else 1


def _dtype(parts: Sequence[np.ndarray], typed: bool) -> np.dtype:
    dtype = np.result_type(*{part.dtype for part in parts}) if typed else np.dtype(np.float64)
    return np.dtype(np.float32) if dtype.kind == "b" else dtype.newbyteorder("=")


def _side_by_side(parts: Sequence[np.ndarray], typed: bool) -> np.ndarray:
    columns = [column for part in parts for column in np.atleast_2d(part.T)]
    stacked = np.empty((len(parts[0]), len(columns)), _dtype(parts, typed))
    for start in range(0, len(stacked), _BLOCK_ROWS):
        block = stacked[start : start + _BLOCK_ROWS]
        for index, column in enumerate(columns):
            block[:, index] = column[start : start + _BLOCK_ROWS]
    return stacked
