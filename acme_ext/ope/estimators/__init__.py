"""The estimators by name. Each has a module of that name, which is imported only if it is asked for."""

from __future__ import annotations

import importlib

from acme_ext import source
from acme_ext.errors import InputError, suggest
from acme_ext.ope.estimators.base import Estimator

_BUILT_IN = {
    "tabular": "Tabular",
    "linear": "Linear",
    "model": "Model",
    "fqe": "FQE",
    "dfiv": "DFIV",
    "kiv": "KIV",
    "deep_iv": "DeepIV",
    "deep_gmm": "DeepGMM",
    "agmm": "AGMM",
    "asem": "ASEM",
    "brm": "BRM",
    "mis": "MIS",
    "dr": "DoublyRobust",
    "wis": "WIS",
    "pdis": "PDIS",
}
_RESERVED = ("auto", "all")
_registered: dict[str, Estimator] = {}


def register(estimator: Estimator) -> None:
    """Lets `estimator=` take this one's name, and `all` run it."""
    _registered[_checked(estimator, "register's argument").name] = estimator


def names() -> list[str]:
    """Returns those of the built-in estimators, and then of the registered ones."""
    return [*_BUILT_IN, *_registered]


def lazily(spec: str | Estimator) -> str | Estimator:
    """Checks as `find` does, but leaves a built-in estimator as its name, since importing it may take seconds."""
    return spec if isinstance(spec, str) and spec in _BUILT_IN else find(spec)


def is_built_in(estimator: Estimator) -> bool:
    """Whether it is one of ours."""
    return type(estimator).__module__.startswith("acme_ext.ope.")


def find(spec: str | Estimator) -> Estimator:
    """Returns the estimator with this name, the one that `file.py:name` defines, or the very one that is given."""
    if not isinstance(spec, str):
        return _checked(spec, "estimator")
    if spec in _BUILT_IN:
        return getattr(importlib.import_module(f"{__name__}.{spec}"), _BUILT_IN[spec])()
    if spec in _registered:
        return _registered[spec]
    if match := source.REFERENCE.fullmatch(spec):
        return _checked(source.load_object(match["location"], match["name"]), spec)
    close = suggest(spec, known := [*_RESERVED, *names()])
    remedy = (
        f"Did you mean {close}?"
        if close and close != spec
        else f"Choose from {', '.join(known)}, or give file.py:name."
    )
    raise InputError(f"estimator is {spec!r}. {f'{spec} must come first.' if spec in _RESERVED else remedy}")


def _checked(found: object, label: str) -> Estimator:
    if isinstance(found, type) and issubclass(found, Estimator):
        try:
            found = found()
        except Exception as error:
            remedy = "It needs `estimate`, and a constructor that takes no arguments."
            raise InputError(f"{label} cannot be made: {source.describe_exception(error)}. {remedy}") from error
    if not isinstance(found, Estimator):
        raise InputError(f"{label} is a {type(found).__name__}. Give a name, or a subclass of acme_ext.ope.Estimator.")
    if is_built_in(found):
        return found
    name = getattr(found, "name", None)
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"{type(found).__name__} has the name {name!r}. Set `name` to one word, such as 'my_method'.")
    if name in (*_RESERVED, *_BUILT_IN):
        raise InputError(f"{type(found).__name__} has the name {name!r}, which is taken. Choose another.")
    return found
