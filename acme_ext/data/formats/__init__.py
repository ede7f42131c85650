"""File formats, told apart by their content. A new format is one module and one line of `FORMATS`.

`sources` finds a log's files, a reader turns each `file` into `shard`s of rows, and `joining` makes those one table.

    Readers                 What they rest on
    delimited               text, layout, numerals, dict_cells
    workbook                delimited
    json_lines              text, json_records
    parquet
    npz                     arrays
    hdf5                    d3rlpy, minari, robomimic, arrays, hdf5_file, hdf5_heaps, jpeg
    rllib                   arrays, pickled
    rlds, rl_unplugged      stretches, tfrecord, tfds, images

`totals` drops a row of sums, and `damage` has the one message for a damaged file.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

import pyarrow as pa

from acme_ext.data.formats import delimited, hdf5, json_lines, minari, npz, parquet, rl_unplugged, rlds, rllib, workbook
from acme_ext.data.formats.file import File
from acme_ext.data.formats.shard import Shard
from acme_ext.errors import InputError

_Source = TypeVar("_Source", File, Path)


@dataclasses.dataclass(frozen=True)
class Format(Generic[_Source]):
    """A way to store a log, in a file or in a folder.

    Attributes:
      name: What users call it.
      matches: Whether a source is in this format. It is quick, and does not raise.
      reader: Yields a source's rows.
    """

    name: str
    matches: Callable[[_Source], bool]
    reader: Callable[[_Source], Iterator[Shard]]

    def read(self, source: _Source) -> Iterator[Shard]:
        """Yields a source's rows, and explains what a library raises on a damaged one."""
        try:
            yield from self.reader(source)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{source.name if isinstance(source, File) else source} cannot be read as {self.name}: "
                f"{str(error).strip().rstrip('.')}. Correct the file, or export it again."
            ) from None


FOLDER_FORMATS: list[Format[Path]] = [  # Any other folder is one of shards.
    Format("Minari", minari.matches_folder, minari.read_folder),
    Format("RLDS", rlds.matches_folder, rlds.read_folder),
]

FORMATS: list[Format[File]] = [  # The first match wins.
    Format("Parquet", parquet.matches, parquet.read),
    Format("NPZ", npz.matches, npz.read),
    Format("a workbook", workbook.matches, workbook.read),
    Format("HDF5", hdf5.matches, hdf5.read),
    Format("RLDS", rlds.matches, rlds.read),
    Format("RL Unplugged", rl_unplugged.matches, rl_unplugged.read),
    Format("RLlib JSON", rllib.matches, rllib.read),
    Format("JSON Lines", json_lines.matches, json_lines.read),
    Format("CSV", delimited.matches, delimited.read),
]


def folder_format(folder: Path) -> Format[Path] | None:
    """Returns the format whose files a folder holds, if it is one log as a whole."""
    return next((candidate for candidate in FOLDER_FORMATS if candidate.matches(folder)), None)


def file_format(file: File) -> Format[File]:
    """Returns the format of a file."""
    if found := next((candidate for candidate in FORMATS if candidate.matches(file)), None):
        return found
    names = ", ".join(dict.fromkeys(candidate.name for candidate in FORMATS))
    raise InputError(f"{file.name} is in no known format. Save it as one of: {names}.")
