"""Spells out a call of `evaluate`, so that it can be made again."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from acme_ext._utils import files
from acme_ext.data.formats.sources import is_files


def reproduce(data: Any, policies: Any, names: Iterable[str], options: Mapping[str, Any]) -> str:
    """Returns a shell command, or Python where flags cannot say the same. The policies were given `names`."""
    log = os.fspath(data) if _is_path(data) else None
    specs = as_text(policies)
    options = files.jsonable({name: value for name, value in options.items() if value is not None})
    is_in_files = not isinstance(options.get("network"), dict)
    if log is not None and specs is not None and is_in_files and _fits_flags(specs, options.get("columns", {})):
        flags = _flags(log, specs, options)
        if all(text.isprintable() for _, text in flags):
            return " \\\n  ".join(["acme-ext evaluate", *(f"--{name}={shlex.quote(text)}" for name, text in flags)])

    lines = ["import acme_ext", ""]
    if not is_files(data):
        lines.append(f"# `log` was a {type(data).__name__} in memory.")
    if specs is None:
        lines.append(f"# `policies` was in memory, and held {', '.join(map(repr, names))}.")
    arguments = [repr(files.jsonable(data)) if is_files(data) else "log", "policies" if specs is None else repr(specs)]
    arguments += [f"{name}={value!r}" for name, value in options.items()]
    return "\n".join([*lines, "acme_ext.evaluate(", *(f"    {argument}," for argument in arguments), ")"])


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def as_text(policies: Any) -> list[str] | dict[str, str] | None:
    """Returns the policies as text, or None if any is an object."""
    if _is_path(policies):
        policies = [policies]
    given = list(policies.values()) if isinstance(policies, Mapping) else policies
    return files.jsonable(policies) if isinstance(given, Sequence) and all(map(_is_path, given)) else None


def _fits_flags(specs: list[str] | dict[str, str], columns: Mapping[str, str | list[str]]) -> bool:
    """Whether no name holds a character at which its flag would be split, or taken for a path."""
    splits_policy = isinstance(specs, dict) and any({"=", "/", os.sep} & set(name) for name in specs)
    return not splits_policy and not any("," in name for names in columns.values() for name in _listed(names))


def _flags(log: str, specs: list[str] | dict[str, str], options: Mapping[str, Any]) -> list[tuple[str, str]]:
    flags = []
    for name, value in {"data": log, "policy": specs, **options}.items():
        if isinstance(value, dict):
            flags += [(name, f"{key}={','.join(_listed(items))}") for key, items in value.items()]
        elif name in ("metrics", "horizons", "quantiles", "policy_actions"):
            flags.append((name, ",".join(_listed(value))))
        else:
            flags += [(name, text) for text in _listed(value)]
    return flags


def _listed(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
