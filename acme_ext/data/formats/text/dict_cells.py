"""Dicts written as text, as JSON or as Python prints them, cut into a column for each key.

The values stay text, so a column that fills no role is never refused for what it holds.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import limits

_Path = tuple[str, ...]
_STRING = r""""[^"]*"|'[^']*'"""
_MARK = re.compile(rf"({_STRING}|\b\w+)\s*:\s*(\{{)?|{_STRING}|(\}})")
_MOST_KEYS = 500
_MOST_SPELLINGS = 32


@dataclasses.dataclass(frozen=True)
class Template:
    """One way to spell a dict.

    Attributes:
      pattern: Matches every dict with the same keys in the same order, and has a group for each value.
      paths: The keys that lead to each value.
    """

    pattern: str
    paths: tuple[_Path, ...]

    @classmethod
    def of(cls, cell: str) -> Template | None:
        """Returns the template of a cell, if that is a dict with values and is not too large."""
        if not cell.lstrip().startswith("{"):
            return None
        pieces = [r"^\s*\{"]
        parents: list[str] = []
        paths: list[_Path] = []
        for key, opens, closes in _MARK.findall(cell):
            if key:
                pieces.append(r"\Q" + key.replace(r"\E", r"\E\\E\Q") + r"\E\s*:")
                pieces.append(r"\{" if opens else rf"(?P<v{len(paths)}>{_STRING}|[^{{}}:]*?)")
                if opens:
                    parents.append(key.strip("'\""))
                else:
                    paths.append((*parents, key.strip("'\"")))
            elif closes:
                pieces.append(r"\}")
                parents = parents[:-1]
            if len(pieces) > 2 * _MOST_KEYS or len(parents) > limits.DEEPEST_NESTING:
                return None
        branches = {path[:end] for path in paths for end in range(len(path))}
        if not paths or len(set(paths) - branches) < len(paths):
            return None
        return cls(r"[\s,]*".join(pieces) + r"\s*$", tuple(paths))

    def split(self, column: pa.Array) -> pa.StructArray:
        """Returns a struct of texts. A cell with other keys stays whole in every field, to be refused if it is used."""
        leaves = dict.fromkeys(self.paths, column)
        left = column
        template = self
        tried = {self}
        for _ in range(_MOST_SPELLINGS):
            found = pc.extract_regex(column, template.pattern)
            for path, values in zip(template.paths, found.flatten(), strict=True):
                leaves[path] = pc.coalesce(pc.utf8_trim(values, "'\""), leaves[path])
            if found.null_count == column.null_count:
                break
            left = left.filter(pc.invert(pc.match_substring_regex(left, template.pattern)))
            other = Template.of(left[0].as_py()) if len(left) else None
            if other is None or other in tried or set(other.paths) != set(self.paths):
                break
            tried.add(template := other)
        return _struct(leaves, column.is_null())


def _struct(leaves: Mapping[_Path, pa.Array], blank: pa.Array) -> pa.Array:
    if () in leaves:
        return leaves[()]
    keys = list(dict.fromkeys(path[0] for path in leaves))
    fields = [_struct({path[1:]: leaf for path, leaf in leaves.items() if path[0] == key}, blank) for key in keys]
    return pa.StructArray.from_arrays(fields, keys, mask=blank)
