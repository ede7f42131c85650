"""An agent's hyperparameters, which come as an `hparams` dict, as keywords, or as both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from acme_ext.errors import InputError
from acme_ext.networks.builders.checks import Place, check_type, with_defaults


def as_dict(name: str, value: Mapping[str, Any] | None) -> dict[str, Any]:
    """Returns a copy of an optional dict."""
    return {} if value is None else dict(check_type(value, Mapping, Place.top(0, name)))


def join(
    owner: str, defaults: Mapping[str, Any], hparams: Mapping[str, Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns what is given. Each key must be one of `defaults`, given once, and of its default's type."""
    if twice := [name for name in hparams if name in keywords]:
        raise InputError(f"{owner} is given {twice[0]} twice. Keep it in the hparams or in the keywords.")
    given = {**hparams, **keywords}
    with_defaults(given, defaults, Place.top(0, owner))
    return given
