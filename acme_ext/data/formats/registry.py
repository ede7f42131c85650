"""File formats, told apart by their content. A new format is one module and one line of `FORMATS`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

import pyarrow as pa

from acme_ext.data.formats import feather, lakehouse, npz, parquet, stata, workbook
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.hdf5 import layouts, minari
from acme_ext.data.formats.rllib import sample_batches
from acme_ext.data.formats.text import delimited, json_lines
from acme_ext.data.formats.tfrecord import rl_unplugged, rlds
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
    Format("a versioned table", lakehouse.matches_folder, lakehouse.read_folder),
    Format("Minari", minari.matches_folder, minari.read_folder),
    Format("RLDS", rlds.matches_folder, rlds.read_folder),
]

FORMATS: list[Format[File]] = [  # The first match wins.
    Format("Parquet", parquet.matches, parquet.read),
    Format("Feather", feather.matches, feather.read),
    Format("Stata", stata.matches, stata.read),
    Format("NPZ", npz.matches, npz.read),
    Format("a workbook", workbook.matches, workbook.read),
    Format("HDF5", layouts.matches, layouts.read),
    Format("RLDS", rlds.matches, rlds.read),
    Format("RL Unplugged", rl_unplugged.matches, rl_unplugged.read),
    Format("RLlib JSON", sample_batches.matches, sample_batches.read),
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
