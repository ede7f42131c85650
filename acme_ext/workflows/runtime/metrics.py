"""Learning curves as one CSV file that survives new columns, crashes and resumed runs."""

from __future__ import annotations

import csv
import io
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from acme.utils import loggers

from acme_ext._utils import files
from acme_ext.errors import StorageError

Row = dict[str, str]

_NUMBER = re.compile(r"-?(\d+(\.\d+)?(e[-+]\d+)?|inf|nan)")
_MAX_CELL = 32_000  # Spreadsheets hold no more, and the `csv` module stops reading not far beyond.


class MetricsLogger(loggers.Logger):
    """Appends each write to a CSV file at once. Threads may share one logger.

    A key that arrives late becomes a new column, empty in earlier rows. An existing file is continued, less a last
    line that a crash cut short. Text that a spreadsheet would run as a formula is stored behind an apostrophe.
    """

    def __init__(self, path: files.PathLike) -> None:
        """Continues the file at `path`, or creates it at the first write."""
        self._path = Path(path)
        self._lock = threading.Lock()
        self._columns, rows = _read(self._path)
        if self._path.exists():
            self._rewrite(self._columns, rows)

    def write(self, data: Mapping[str, Any]) -> None:
        """Adds a row. Values may be numbers, text, None, arrays or tensors."""
        row = {_cell(str(key)): _cell(value) for key, value in data.items()}
        if not row:
            return
        with self._lock:
            if late := [key for key in row if key not in self._columns]:
                self._rewrite(self._columns + late, [*_read(self._path)[1], row])
            else:
                self._append(_lines([[row.get(column, "") for column in self._columns]]))

    def rows(self) -> list[dict[str, Any]]:
        """Returns each row as a dict without its empty cells, with numbers as numbers and text as written."""
        with self._lock:
            return read_rows(self._path)

    def discard(self, predicate: Callable[[dict[str, Any]], bool]) -> int:
        """Removes the rows for which `predicate` is true, such as those past a restored step, and counts them.

        The predicate gets each row as `rows` gives it.
        """
        with self._lock:
            rows = _read(self._path)[1]
            kept = [row for row in rows if not predicate(_parse(row))]
            if len(kept) < len(rows):
                self._rewrite(self._columns, kept)
            return len(rows) - len(kept)

    def close(self) -> None:
        """Does nothing, since the file is open only during a write."""

    def _rewrite(self, columns: list[str], rows: Iterable[Row]) -> None:
        table = [columns, *([row.get(column, "") for column in columns] for row in rows)] if columns else []
        files.write_bytes(self._path, _lines(table))
        self._columns = columns

    def _append(self, line: bytes) -> None:
        with files.storage_errors("write", self._path), open(self._path, "ab", buffering=0) as stream:
            size = stream.tell()
            try:
                while line:
                    line = line[stream.write(line) :]
            except OSError:
                stream.truncate(size)  # Or the next row would be glued to the stump of this one.
                raise


def read_rows(path: Path) -> list[dict[str, Any]]:
    """Returns what a `MetricsLogger` has written, as its `rows` does, and leaves the file as it is."""
    return [_parse(row) for row in _read(path)[1]]


def _read(path: Path) -> tuple[list[str], list[Row]]:
    with files.storage_errors("read", path):
        data = path.read_bytes() if path.exists() else b""
    whole_lines = data[: data.rfind(b"\n") + 1].decode("utf-8-sig", errors="replace")
    try:
        columns, *rows = list(csv.reader(io.StringIO(whole_lines, newline=""))) or [[]]
    except csv.Error as error:
        raise StorageError(f"{path} is not valid CSV ({error}). Move it away to start anew.") from error
    return columns, [dict(zip(columns, row, strict=False)) for row in rows if row]


def _lines(table: Iterable[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(table)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> str:
    """Formats a value on one line, so that a row is whole exactly when it ends in a newline."""
    if hasattr(value, "numpy"):
        value = value.numpy()
    if isinstance(value, np.ndarray):
        value = value.reshape(())[()] if value.size == 1 else value.tolist()
    if value is None:
        return ""
    if isinstance(value, int | float | np.integer | np.floating):
        return str(value)
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = re.sub(r"[\x00-\x1f\ufeff]", " ", text)[:_MAX_CELL]
    # Text that looks like a number is marked too, so that a policy named "1" reads back as a name.
    return f"'{text}" if text.lstrip().startswith("'") or _NUMBER.fullmatch(text) else files.as_cell(text)


def _parse(row: Row) -> dict[str, Any]:
    return {_text(key): _value(cell) for key, cell in row.items() if cell}


def _text(cell: str) -> str:
    return cell.removeprefix("'")


def _value(cell: str) -> Any:
    if not _NUMBER.fullmatch(cell):
        return _text(cell)
    return int(cell) if cell.lstrip("-").isdigit() else float(cell)
