"""Checks the keys and the types in a nest of hyperparameters. An error gives the path to the fault."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
import types
import typing
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from acme_ext.errors import InputError, suggest
from acme_ext.networks.layers.dense import Seed

_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", types.NoneType: "null"}


@dataclasses.dataclass(frozen=True)
class Place:
    """Where in a spec a value is, and what may be done there.

    Attributes:
      path: The keys that lead to it.
      rng: Gives the seeds of everything in the spec.
      trusted: Whether a type may be more than a short name. It may not in a spec that a file held.
    """

    path: str
    rng: np.random.Generator
    trusted: bool = True

    @classmethod
    def top(cls, seed: Seed, path: str = "hparams", trusted: bool = True) -> Place:
        return cls(path, np.random.default_rng(seed), trusted)

    def at(self, key: str | int) -> Place:
        return dataclasses.replace(self, path=self.path + (f"[{key}]" if isinstance(key, int) else f".{key}"))

    def error(self, complaint: str) -> InputError:
        return InputError(f"{self.path} {complaint}")


def check_keys(given: Mapping[Any, Any], known: Collection[str], place: Place, spellings: Collection[str] = ()) -> None:
    """Refuses a key that is neither known nor among the other `spellings`."""
    for key in given:
        if key not in known and key not in spellings:
            close = _meant(str(key), [*known, *spellings])
            remedy = f"Did you mean {close}?" if close else f"It takes {', '.join(known) or 'none'}."
            raise place.error(f"has the unknown key {key!r}. {remedy}")


def _meant(key: str, known: Collection[str]) -> str | None:
    """A long ending in common is no likeness: `activity_regularizer` is not a slip for `w_regularizer`."""
    stem, _, ending = key.rpartition("_")
    stems = {name.rpartition("_")[0]: name for name in known if name.endswith(f"_{ending}")}
    return stems.get(suggest(stem, stems) or "") if stem and stems else suggest(key, known)


def with_defaults(given: Any, defaults: Mapping[str, Any], place: Place) -> dict[str, Any]:
    """Fills in missing keys, recursively. A value must be of its default's type, unless that is None."""
    given = {} if given is None else check_type(given, Mapping, place)
    check_keys(given, defaults, place)
    filled = {**defaults, **given}
    for key, default in defaults.items():
        if isinstance(default, Mapping):
            filled[key] = with_defaults(filled[key], default, place.at(key))
        elif default is not None:
            check_type(filled[key], list if isinstance(default, tuple) else type(default), place.at(key))
    return filled


def check_type(value: Any, hint: Any, place: Place) -> Any:
    """Returns `value` if it fits the annotation. A whole number is a number, but nothing is converted."""
    if not _fits(value, hint):
        raise place.error(f"is {value!r}. Give {_in_words(hint)}.")
    return value


def _fits(value: Any, hint: Any) -> bool:
    origin = typing.get_origin(hint) or hint
    arguments = typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, each) for each in arguments)
    if origin is Literal:
        return value in arguments
    if origin in (Sequence, list):
        return isinstance(value, list | tuple) and all(_fits(item, each) for item in value for each in arguments)
    if origin in (int, float):
        return isinstance(value, numbers.Integral if origin is int else numbers.Real) and not isinstance(value, bool)
    return origin is Any or not inspect.isclass(origin) or isinstance(value, origin)


def _in_words(hint: Any) -> str:
    origin = typing.get_origin(hint) or hint
    arguments = typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_in_words, arguments))
    if origin is Literal:
        return f"one of {', '.join(map(str, arguments))}"
    if origin in (Sequence, list):
        return "a list" + "".join(f", each {_in_words(each)}" for each in arguments if each in _WORDS)
    return _WORDS.get(origin) or f"a {getattr(origin, '__name__', origin).lower()}"
