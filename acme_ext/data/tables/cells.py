"""Arrow columns as NumPy arrays, and back.

Arrow's own `to_numpy`, and any call that hands it a Python value, import pandas, which takes longer than reading
most logs. So this module reads Arrow's buffers, and passes values to kernels only as options.
"""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import limits
from acme_ext.data.tables import literals

_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_FLAT_LIST = r"^\[\s*([-+]?\d+\.?\d*(e[-+]?\d+)?(\s*,\s*|\s+))*[-+]?\d+\.?\d*(e[-+]?\d+)?\s*\]$"
_ARRAY = r"^array\((\[[^()]*\])(,\s*dtype=\w+)?\)$"
_LITERAL = rf"^(\[|\([^()]*(,[\s)]|[\[(])|{literals.WRAPPER})"  # In a spreadsheet, `(5)` and `(0,5)` are negative.
_DOUBTFUL_COMMAS = r"^[^.]*(\d,\d+,?\s+-?\d|\d,?\s+-?\d+,\d|\d,0\d)[^.]*$"
_SEPARATED = re.compile(r"[-+]?\d+([,.'\s]\d+)+")
_SPELLINGS = {
    r"^(true|yes|np\.true_)$": "1",
    r"^(false|no|np\.false_)$": "0",
    "^(none|null|#?n/a|<?na>?|)$": "nan",
    "^\N{MINUS SIGN}": "-",
}


class CellError(Exception):
    """A cell cannot be read. The table, which knows the column and the file, turns this into an `InputError`."""

    def __init__(self, row: int | np.integer, problem: str):
        super().__init__(problem)
        self.row = int(row)


def is_text(kind: pa.DataType) -> bool:
    """Returns whether a type holds strings."""
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def without_views(table: pa.Table) -> pa.Table:
    """Returns a table with no string views, which polars exports and few of Arrow's functions take."""

    def usual(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, usual(kind.value_type))
        if pa.types.is_large_list(kind):
            return pa.large_list(usual(kind.value_type))
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(usual(field.type)) for field in kind])
        return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)

    fields = [field.with_type(usual(field.type)) for field in table.schema]
    return table.cast(pa.schema(fields, table.schema.metadata))


def exports_arrow(data: object) -> bool:
    """Returns whether an object is a table that Arrow can take over, as those of polars and DuckDB are."""
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def plain(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Returns a column in one piece, with no dictionary or extension type around its values."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.large_string()) if is_text(column.type) else column


def numbers(column: pa.ChunkedArray | pa.Array) -> np.ndarray:
    """Returns numbers, or lists of them, as an array that may share the column's memory. A blank is NaN."""
    column = plain(column)
    kind = column.type
    if is_text(kind):
        return _parse(column)
    if pa.types.is_fixed_size_list(kind) and kind.list_size and not (column.null_count or is_text(kind.value_type)):
        values = numbers(column.flatten())
        return values.reshape(len(column), kind.list_size, *values.shape[1:])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return _unpack(column)
    if pa.types.is_null(kind):
        return np.full(len(column), np.nan)
    if pa.types.is_boolean(kind):
        return numbers(column.cast(pa.float32())) if column.null_count else _view(column.cast(pa.uint8())).view(bool)
    if pa.types.is_decimal(kind) or (pa.types.is_integer(kind) and column.null_count):
        return numbers(column.cast(pa.float64(), safe=False))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return np.where(numbers(column.is_null()), np.nan, _view(column)) if column.null_count else _view(column)
    raise CellError(0, f"holds values of type {kind}, not numbers")


def from_numbers(array: np.ndarray) -> pa.Array:
    """Returns an array `[N, ...]` as a column of numbers, or of lists of them. It may share the array's memory."""
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
    content = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    column = pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(content)])
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def ranks(column: pa.ChunkedArray | pa.Array, sort: bool = True) -> tuple[np.ndarray, pa.Array]:
    """Returns the rank of each cell among the distinct values, and those values.

    Sorted, `ep2` comes before `ep10`. Otherwise they are in the order in which they first occur.
    """
    column = plain(column)
    if pa.types.is_nested(column.type):
        raise CellError(0, "holds several values, not one")
    blank = numbers(column.is_null(nan_is_null=True))
    if is_text(column.type):
        column = pc.utf8_trim_whitespace(column)
        blank = blank | (numbers(pc.binary_length(column)) == 0)
    if blank.any():
        raise CellError(blank.argmax(), "is blank or NaN")
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    encoded = column.dictionary_encode()
    keys = distinct = encoded.dictionary
    if not sort:
        return numbers(encoded.indices).astype(np.int64), distinct
    if is_text(column.type):
        padded = pc.replace_substring_regex(distinct, r"(\d+)", "0" * 20 + r"\1")
        keys = pc.replace_substring_regex(padded, r"0*(\d{20,})", r"\1")
    order = pc.array_sort_indices(keys)
    return np.argsort(numbers(order))[numbers(encoded.indices)], distinct.take(order)


def look_numeric(text: pa.Array) -> np.ndarray:
    """Returns whether each cell that is not blank was meant as a number, a list or a flag."""
    pattern = r"^\s*([-+\x{2212}]?[\d.,]+(e[-+]?\d+)?|[\[({].*|true|false|np\.(true|false)_)\s*$"
    return numbers(pc.match_substring_regex(text.drop_null(), f"(?s){pattern}|{_LITERAL}", ignore_case=True))


def is_rounded(column: pa.ChunkedArray) -> bool:
    """Returns whether a column is whole floats so large that different integers, such as ids, may have become one."""
    if not pa.types.is_float64(column.type) or column.null_count == len(column):
        return False
    if not (column[0].as_py() or 0.0).is_integer():
        return False
    values = numbers(column.drop_null())
    return bool(2**53 <= np.abs(values).max() < np.inf and (values == np.floor(values)).all())


def repeat(text: str, length: int) -> pa.Array:
    """Returns a column that holds one text throughout."""
    encoded = text.encode()
    offsets = np.arange(length + 1, dtype=np.int64) * len(encoded)
    return pa.LargeStringArray.from_buffers(length, pa.py_buffer(offsets), pa.py_buffer(encoded * length))


def _view(column: pa.Array) -> np.ndarray:
    letter = "f" if pa.types.is_floating(column.type) else "i" if pa.types.is_signed_integer(column.type) else "u"
    dtype = np.dtype(f"{letter}{column.type.byte_width}")
    return np.frombuffer(column.buffers()[1] or b"", dtype, len(column), column.offset * dtype.itemsize)


def _unpack(lists: pa.Array) -> np.ndarray:
    """Returns lists of one length as `[N, length, ...]`."""
    lengths = numbers(pc.list_value_length(lists))
    present = np.flatnonzero(lengths > 0)
    if not present.size:
        return np.full(len(lists), np.nan)
    width = int(lengths[present[0]])
    if (odd := present[lengths[present] != width]).size:
        raise CellError(odd[0], f"holds a list of length {int(lengths[odd[0]])}, but earlier ones have length {width}")
    try:
        values = numbers(lists.flatten())
    except CellError as error:
        raise CellError(present[error.row // width], str(error)) from None
    values = values.reshape(len(present), width, *values.shape[1:])
    if len(present) == len(lists):
        return values
    padded = np.full((len(lists), *values.shape[1:]), np.nan, np.result_type(values, np.float32))
    padded[present] = values
    return padded


def _parse(cells: pa.Array) -> np.ndarray:
    """Returns text that spells numbers, flags or lists."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    if not _unlike(text, _NUMBER).size:
        return numbers(text.cast(pa.float64()))
    if (dicts := _like(text, r"^\{")).size:
        raise CellError(
            dicts[0], "holds a dict that is broken, is among other values, or differs in keys from the first"
        )
    if 2 * _like(text, _LITERAL).size >= len(text) - text.null_count:
        return _parse_lists(text)
    for spelling, number in _SPELLINGS.items():
        text = pc.replace_substring_regex(text, spelling, number)
    if (wrong := _unlike(text, _NUMBER)).size:
        if re.match(literals.WRAPPER, text[int(wrong[0])].as_py()):  # A few NumPy scalars among Python's.
            return _parse_lists(text)
        cell = cells[int(wrong[0])].as_py()[:60]
        remedy = ". Write it with a decimal point and no thousands separators" if _SEPARATED.fullmatch(cell) else ""
        raise CellError(wrong[0], f"holds {cell!r}, which is not a number{remedy}")
    return numbers(text.cast(pa.float64()))


def _parse_lists(text: pa.Array) -> np.ndarray:
    """Returns lists of one shape `[N, ...]`. Arrow splits the flat ones, and Python reads the others."""
    if (wrong := _like(text, _DOUBTFUL_COMMAS)).size:
        raise CellError(wrong[0], "holds a list whose commas may be decimal marks. Write its numbers with points")
    text = pc.replace_substring_regex(text, _ARRAY, r"\1")
    if not _unlike(text, _FLAT_LIST).size:
        return _unpack(pc.ascii_split_whitespace(pc.utf8_trim(pc.replace_substring(text, ",", " "), "[] \t\r\n\f")))
    result = None
    for row in _like(text, "."):
        try:
            array = literals.parse(text[int(row)].as_py())
        except ValueError as error:
            raise CellError(row, str(error)) from None
        if result is None:
            limits.check_declared("A column of lists", text.nbytes, len(text) * array.nbytes)
            result = np.full((len(text), *array.shape), np.nan)
        if array.shape == result.shape[1:]:
            result[row] = array
        elif array.ndim or not np.isnan(array):
            shapes = list(array.shape), list(result.shape[1:])
            raise CellError(row, "holds a list of shape {}, but earlier ones have shape {}".format(*shapes))
    return np.full(len(text), np.nan) if result is None else result


def _like(text: pa.Array, pattern: str) -> np.ndarray:
    return np.flatnonzero(numbers(pc.match_substring_regex(text, pattern)) == 1)


def _unlike(text: pa.Array, pattern: str) -> np.ndarray:
    return np.flatnonzero(numbers(pc.match_substring_regex(text, pattern)) == 0)
