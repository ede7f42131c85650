"""File formats, told apart by their content. A new format is one module and one line of `FORMATS`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import pyarrow as pa

from acme_ext.data.formats import delimited, json_lines, npz, parquet
from acme_ext.data.formats.shard import Shard
from acme_ext.errors import InputError


@dataclasses.dataclass(frozen=True)
class Format:
    """A way to store a log.

    Attributes:
      name: What users call it.
      matches: Whether a file's content is in this format.
      read: Reads a file, given its name and content.
    """

    name: str
    matches: Callable[[bytes], bool]
    read: Callable[[str, bytes], Shard]


FORMATS = (  # The first match wins.
    Format("Parquet", parquet.matches, parquet.read),
    Format("NPZ", npz.matches, npz.read),
    Format("JSON Lines", json_lines.matches, json_lines.read),
    Format("CSV", delimited.matches, delimited.read),
)


def read_shard(name: str, content: bytes) -> Shard:
    """Reads one file in whichever format it has."""
    for candidate in FORMATS:
        if candidate.matches(content):
            try:
                return candidate.read(name, content)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise InputError(
                    f"{name} cannot be read as {candidate.name}: {str(error).strip().rstrip('.')}. "
                    "Correct the file, or export it again."
                ) from None
    raise InputError(f"{name} is in no known format. Save it as one of: {', '.join(f.name for f in FORMATS)}.")
