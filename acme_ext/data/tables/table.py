"""Named columns with one row a step: what every source of a log is read into."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from acme_ext.data.frozen import Nest, map_nest
from acme_ext.data.notes import listing
from acme_ext.data.tables import cells
from acme_ext.errors import InputError

Column = Any
"""An Arrow column, a NumPy array `[N, ...]`, or a dict of columns."""

Path = tuple[Any, ...]
"""A column's name, and then the keys that lead into its dicts."""

_WINDOW_ROWS = 2**16
_WINDOW_BYTES = 2**24


@dataclasses.dataclass(frozen=True)
class Table:
    """Columns of one length. Only those that fill a role are ever converted, so the others may hold anything.

    Attributes:
      columns: The columns, by the names that the log gives them.
      num_rows: Their length.
      locate: Says where the user finds a row, such as `row 7 of log.csv`.
      typed: Whether the source tells integers from floats. Text does not: `1` may be either.
      file_ends: The rows after which another file begins.
      files: The names of the files.
      empty_rows: How many rows were left out because they held nothing.
      merged: The columns in which a workbook has one cell for several rows.
    """

    columns: Mapping[str, Column]
    num_rows: int
    locate: Callable[[int], str] = "row {} (counting from 0)".format
    typed: bool = True
    file_ends: tuple[int, ...] = ()
    files: tuple[str, ...] = ()
    empty_rows: int = 0
    merged: frozenset[str] = frozenset()

    @classmethod
    def from_arrays(cls, arrays: Mapping[Any, Any]) -> Table:
        """Returns a dict of arrays, lists, or dicts of those, as a table."""
        lengths: dict[str, int] = {}

        def convert(name: str, values: Any) -> Column:
            if isinstance(values, Mapping):
                return {key: convert(f"{name}/{key}", value) for key, value in values.items()}
            column = _as_column(name, values)
            lengths[name] = len(column)
            return column

        columns = {str(name): convert(str(name), values) for name, values in arrays.items()}
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
            raise InputError(f"Every array needs one row a step, but their lengths differ: {sizes}.")
        return cls(columns, max(lengths.values(), default=0))

    @classmethod
    def from_frame(cls, frame: Any) -> Table:
        """Returns a pandas DataFrame as a table. Named levels of its index count as columns."""
        check_distinct([str(name) for name in frame.columns], "The DataFrame")
        levels = {name: frame.index.get_level_values(name) for name in frame.index.names if name is not None}
        return cls.from_arrays({**levels, **dict(frame.items())})

    @classmethod
    def from_arrow(cls, data: Any) -> Table:
        """Returns anything that exports a table to Arrow as one of ours."""
        try:
            rows = cells.without_views(pa.table(data))
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"The {type(data).__name__} is no table: {error}. Give one with named columns.") from None
        check_distinct(rows.column_names, f"The {type(data).__name__}")
        return cls(dict(zip(rows.column_names, rows.columns, strict=True)), rows.num_rows)

    def refuse(self, row: int | np.integer, name: str, problem: str, remedy: str) -> InputError:
        """Returns the error for one cell."""
        return InputError(f"Column {name!r} {problem} in {self.locate(int(row))}. {remedy}")

    def slice(self, start: int, stop: int, names: Sequence[str] | None = None) -> Table:
        """Returns a run of rows, of all columns or of the named ones, without a copy."""
        chosen = self.columns if names is None else {name: self.columns[name] for name in names}
        locate = self.locate
        columns = map_nest(lambda column: column[start:stop], chosen)
        return Table(columns, min(stop, self.num_rows) - start, lambda row: locate(start + row), self.typed)

    def take(self, rows: np.ndarray, names: Sequence[str]) -> Table:
        """Returns a copy of some rows of the named columns."""

        def pick(column: Column) -> Column:
            return (
                column[rows] if isinstance(column, np.ndarray) else cells.plain(column).take(cells.from_numbers(rows))
            )

        locate = self.locate
        columns = map_nest(pick, {name: self.columns[name] for name in names})
        return Table(columns, len(rows), lambda row: locate(int(rows[row])), self.typed)

    def windows(self, names: Sequence[str]) -> Iterator[tuple[int, Table]]:
        """Yields the named columns in runs of rows that are cheap to copy, each with its first row."""
        size = sum(column[:64].nbytes for name in names for _, column in self.leaves(name))
        rows = int(np.clip(_WINDOW_BYTES * min(64, self.num_rows) // max(size, 1), 1024, _WINDOW_ROWS))
        for start in range(0, self.num_rows, rows):
            yield start, self.slice(start, start + rows, names)

    def map(self, name: str, function: Callable[[Path, Column], Any]) -> Nest:
        """Applies a function to a column, or to each column within its dicts, and names the cell that it refuses."""

        def visit(path: Path, column: Column) -> Nest:
            if isinstance(column, pa.ChunkedArray | pa.Array) and pa.types.is_struct(column.type):
                column = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
            if isinstance(column, Mapping):
                return {key: visit((*path, key), value) for key, value in column.items()}
            with self._naming(spell(path)):
                return function(path, column)

        return visit((name,), self.columns[name])

    def leaves(self, name: str) -> list[tuple[Path, Column]]:
        """Returns a column, or each column within its dicts."""
        found: list[tuple[Path, Column]] = []
        self.map(name, lambda path, column: found.append((path, column)))
        return found

    def numbers(self, name: str) -> Nest:
        """Returns a column as an array `[N, ...]`, or dicts of them, that may share the source's memory."""
        return self.map(name, lambda _, column: as_numbers(column))

    def scalars(self, name: str) -> np.ndarray:
        """Returns a column of one number a row `[N]`."""
        values = self.numbers(name)
        if isinstance(values, Mapping) or values.size != self.num_rows:
            remedy = (
                "Each row must be one step, with one value here. Lay arrays of shape [episodes, steps, ...] end to "
                "end with x.reshape(-1, *x.shape[2:]), and mark the episodes with a flag or --time_limit."
            )
            raise self.refuse(0, name, "holds several values", remedy)
        return values.reshape(-1)

    def ranks(self, name: str, sort: bool = True) -> tuple[np.ndarray, pa.Array]:
        """Returns the rank of each row's value among the column's distinct values, and those values."""
        column = self.columns[name]
        with self._naming(name):
            if isinstance(column, np.ndarray | Mapping):
                column = cells.from_numbers(self.scalars(name))
            return cells.ranks(column, sort)

    @contextlib.contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except cells.CellError as error:
            raise InputError(
                f"In {self.locate(error.row)}, column {name!r} {error}. "
                "Correct it, or choose other columns with --columns."
            ) from None


def as_numbers(column: Column) -> np.ndarray:
    """Returns a column that holds no dicts as an array `[N, ...]`. A blank is NaN."""
    return column if isinstance(column, np.ndarray) else cells.numbers(column)


def spell(path: Path) -> str:
    """Returns a path as `obs/arm/angle`."""
    return "/".join(map(str, path))


def check_distinct(names: Sequence[str], source: str) -> None:
    """Refuses a header that uses a name twice."""
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"{source} has more than one column named {listing(repeated)}. Give each its own name.")


def _as_column(name: str, values: Any) -> Column:
    try:
        array = np.asarray(values)
    except ValueError:  # Lists of several lengths, which Arrow holds until the row can be named.
        array = np.fromiter(values, object)
    if not array.ndim:
        raise InputError(f"{name!r} is a single value, but every array needs one row a step.")
    if np.ma.is_masked(values):
        array = np.where(values.mask, np.nan, array)
    if array.dtype.kind in "biuf":
        return array
    if array.ndim > 1:
        array = np.fromiter(array.tolist(), object)
    with contextlib.suppress(pa.ArrowException, OverflowError):
        return pa.array(array, from_pandas=True)
    with contextlib.suppress(TypeError, ValueError):  # Arrow takes no cell that is an image.
        if (stacked := np.stack(list(array))).dtype.kind in "biuf":
            return stacked
    return pa.array(map(str, array), pa.string())  # Cells of mixed types.
