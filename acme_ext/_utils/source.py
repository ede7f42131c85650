"""Finds the object that `file.py:name` or `package.module:name` names, and describes what such code raises."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import marshal
import os
import pkgutil
import re
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from acme_ext.errors import InputError

REFERENCE = re.compile(r"(?P<location>.+\.py|[\w.]+):(?P<name>[\w.]+)")

_PACKAGE = str(Path(__file__).parents[1])
_script_folders: set[Path] = set()


def load_object(location: str, name: str) -> Any:
    """Returns the attribute `name`, which may be dotted, of a Python file or a module."""
    is_file = location.endswith(".py")
    path = Path(os.path.abspath(os.path.expanduser(location)))
    if is_file and not path.is_file():
        raise InputError(f"There is no Python file {location!r}. Check the path, which is read as {path}.")
    try:
        module = _run_file(path) if is_file else importlib.import_module(location)
    except (Exception, SystemExit) as error:
        remedy = "Fix that" if is_file else "Install the module, or name its file as file.py:name"
        if isinstance(error, SystemExit):
            remedy = "Put its script part under `if __name__ == '__main__':`"
        raise InputError(f"Could not import {location}: {describe_exception(error)}. {remedy}.") from error

    found: Any = module
    try:
        for part in name.split("."):
            found = getattr(found, part)
    except AttributeError:
        functions = [
            key
            for key, value in inspect.getmembers(module, lambda x: inspect.isfunction(x) or inspect.isclass(x))
            if value.__module__ == module.__name__ and not key.startswith("_")
        ]
        remedy = f"It defines: {', '.join(functions)}." if functions else "Define it there."
        raise InputError(f"{location} has nothing named {name!r}. {remedy}") from None
    return found


def describe_exception(error: BaseException) -> str:
    """Describes an exception from a user's code in one line, with the last place in that code that it passed."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)[1:]
        if not any(part in frame.filename for part in ("-packages", "<frozen", "importlib", _PACKAGE))
    ]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}{place}"


def has_parameter(function: Callable[..., Any], name: str) -> bool:
    """Whether a user's function names this parameter."""
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):  # Compiled functions have no signature.
        return False


def digest(kind: type) -> str:
    """Returns what changes when a class from outside is edited: a hash of its and its parents' methods and files."""
    found = hashlib.sha256()
    for each in kind.__mro__:
        if each.__module__.startswith("acme_ext."):
            break
        methods = [member.__code__ for member in vars(each).values() if inspect.isfunction(member)]
        path = Path(getattr(sys.modules.get(each.__module__), "__file__", None) or "")
        found.update(marshal.dumps(methods, 2) + (path.read_bytes() if path.is_file() else b""))
    return found.hexdigest()[:12]


def _run_file(path: Path) -> types.ModuleType:
    """Runs a file afresh, so that two objects from it share no state, such as a random generator."""
    _make_importable(path.parent)
    module = types.ModuleType(f"_acme_ext_script_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _make_importable(folder: Path) -> None:
    """Puts `folder` first on the path, and lets its modules replace their namesakes beside an earlier script."""
    others = _script_folders - {folder}
    for sibling in pkgutil.iter_modules([str(folder)]):
        file = getattr(sys.modules.get(sibling.name), "__file__", None)
        if file and (Path(file).parents[1] if file.endswith("__init__.py") else Path(file).parent) in others:
            for name in [name for name in sys.modules if name.partition(".")[0] == sibling.name]:
                del sys.modules[name]
    _script_folders.add(folder)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
