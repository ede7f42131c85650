"""Arrow columns as NumPy arrays, and back.

Arrow's own `to_numpy`, and any call that hands it a Python value, import pandas, which takes longer than reading
most logs. So this module reads Arrow's buffers, and passes values to kernels only as options.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_LIST = r"^(\[[^\[\]]*\]|\([^()]*, [^()]*\))$"  # In a spreadsheet, `(5)` and `(0,5)` are negative numbers.
_SPELLINGS = {"^(true|yes)$": "1", "^(false|no)$": "0", "^$": "nan", "^\N{MINUS SIGN}": "-"}


class CellError(Exception):
    """A cell cannot be read. The table, which knows the column and the file, turns this into an `InputError`."""

    def __init__(self, row: int | np.integer, problem: str):
        super().__init__(problem)
        self.row = int(row)


def is_text(kind: pa.DataType) -> bool:
    """Returns whether a type holds strings."""
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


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


def ranks(column: pa.ChunkedArray | pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Returns the rank of each cell among the distinct values, and those values. `ep2` comes before `ep10`."""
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
    if is_text(column.type):
        padded = pc.replace_substring_regex(distinct, r"(\d+)", "0" * 20 + r"\1")
        keys = pc.replace_substring_regex(padded, r"0*(\d{20,})", r"\1")
    order = pc.array_sort_indices(keys)
    return np.argsort(numbers(order))[numbers(encoded.indices)], distinct.take(order)


def look_numeric(text: pa.Array) -> np.ndarray:
    """Returns whether each cell that is not blank was meant as a number, a list or a flag."""
    pattern = r"^\s*([-+\x{2212}]?[\d.,]+(e[-+]?\d+)?|[\[(].*|true|false)\s*$"
    return numbers(pc.match_substring_regex(text.drop_null(), "(?s)" + pattern, ignore_case=True))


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
    """Returns text that spells numbers, flags or flat lists such as `[1, 2]` and `[1. 2.]`."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    if pc.all(pc.match_substring_regex(text, _LIST)).as_py():
        return _unpack(pc.split_pattern_regex(pc.utf8_trim(text, "[](), \n"), r"\s*,\s*|\s+"))
    for spelling, number in _SPELLINGS.items():
        text = pc.replace_substring_regex(text, spelling, number)
    if (wrong := np.flatnonzero(numbers(pc.match_substring_regex(text, _NUMBER)) == 0)).size:
        raise CellError(wrong[0], f"holds {cells[int(wrong[0])].as_py()[:60]!r}, which is not a number")
    return numbers(text.cast(pa.float64()))
