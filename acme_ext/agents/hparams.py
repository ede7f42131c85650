"""An agent's hyperparameters, which come as an `hparams` dict, as keywords, or as both."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from acme_ext.errors import InputError, suggest

_KINDS: dict[type, tuple[type, str]] = {
    bool: (bool, "True or False"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "a string"),
    tuple: (Sequence, "a list"),
}


def as_dict(name: str, value: Mapping[str, Any] | None) -> dict[str, Any]:
    """Returns a copy of an optional dict."""
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{name} is {value!r}. Give a dict.")
    return dict(value or {})


def join(owner: str, defaults: Mapping[str, Any], *sources: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what the sources give. Each key must be one of `defaults`, given once, and of its default's type."""
    given: dict[str, Any] = {}
    for name, value in (item for source in sources for item in source.items()):
        if name not in defaults:
            close = suggest(str(name), defaults)
            remedy = f"Did you mean {close}?" if close else f"It has {', '.join(defaults)}."
            raise InputError(f"{owner} has no hyperparameter {name!r}. {remedy}")
        if name in given:
            raise InputError(f"{owner} is given {name} twice. Keep it in the hparams or in the keywords.")
        kind, wanted = _KINDS.get(type(defaults[name]), (object, "another value"))
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            raise InputError(f"{owner}'s {name} is {value!r}. Give {wanted}.")
        given[name] = value
    return given
