"""Digests of the files that a trial reads, which tell whether its result still stands and whether a node has them."""

from __future__ import annotations

import glob
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import acme_ext
from acme_ext._utils import source
from acme_ext.workflows.sweep import folder

_NOT_THE_USERS = ("-packages", "__autograph_generated")  # TensorFlow imports temporary files that it has written.


def named_by(options: Mapping[str, Any]) -> Iterator[str]:
    """Yields all that may be a path or a glob among the options."""
    yield from (options[name] for name in ("data", "network") if name in options)
    specs = [*options.get("policy", ()), *(options.get(name, "") for name in ("env", "eval_env"))]
    for spec in (*specs, *(spec.partition("=")[2] for spec in specs)):
        match = source.REFERENCE.fullmatch(spec)
        yield match["location"] if match and match["location"].endswith((".py", ".onnx")) else spec


def imported() -> list[str]:
    """Returns the files of the user's own modules that this process has run: all but the installed ones."""
    installed = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(acme_ext.__file__) + os.sep)
    # Some modules load more when asked for an attribute.
    paths = [str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())]
    own = [path for path in paths if not path.startswith(installed) and not any(x in path for x in _NOT_THE_USERS)]
    return [os.path.relpath(path) for path in own if os.path.isfile(path)]


def digest(location: str) -> str | None:
    """Returns a digest of a file, a folder or the matches of a glob, or None if there is nothing to read."""
    path = os.path.expanduser(location)
    total = hashlib.sha256()
    found = False
    try:
        for match in [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True)):
            for name in _contents(match) if os.path.isdir(match) else [""]:
                if (file := Path(match, name)).is_file():
                    with file.open("rb") as stream:
                        total.update(os.fsencode(name) + hashlib.file_digest(stream, "sha256").digest())
                    found = True
    except OSError:  # The trial will say what is wrong.
        return None
    return total.hexdigest() if found else None


def _contents(root: str) -> list[str]:
    """Leaves out hidden files, and any sweep: one that lies in a policy's run folder changes as it goes."""
    names = sorted(glob.glob("**", root_dir=root, recursive=True))
    sweeps = tuple(name.removesuffix(folder.PLAN) for name in names if os.path.basename(name) == folder.PLAN)
    return [name for name in names if not name.startswith(sweeps)]
