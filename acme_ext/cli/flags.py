"""Flags from a function's signature and docstring, so that an option has one name, default and description."""

from __future__ import annotations

import argparse
import functools
import inspect
import os
import re
import sys
import textwrap
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NoReturn

from acme_ext.errors import InputError, suggest

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_METAVARS = {
    "metrics": "COLUMN",
    "by": "COLUMN",
    "policy_actions": "ACTION",
    "baseline": "NAME",
    "out": "DIR",
    "start_from": "DIR",
    "eval_env": "ID",
    "logger": "FILE:NAME",
    "save": "LOG",
    "network": "FILE",
    "ray_address": "HOST:PORT",
    "date_format": "PATTERN",
}


class Parser(argparse.ArgumentParser):
    """Takes no abbreviations, which a new flag would break, and raises `InputError` for a bad flag.

    Attributes:
      on_arguments: Sees the arguments before they are parsed, and may add flags that depend on them.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)
        self.on_arguments: Callable[[Sequence[str]], None] = lambda arguments: None

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.on_arguments(args)
        options, unknown = self.parse_known_args(args, namespace)
        if unknown:
            close = suggest(
                unknown[0].partition("=")[0].lstrip("-"), (flag[2:] for flag in self._option_string_actions)
            )
            self.error(f"unknown argument {unknown[0]}" + (f" (did you mean --{close}?)" if close else ""))
        return options

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def add_keywords(parser: argparse._ActionsContainer, function: Callable[..., Any], **defaults: Any) -> None:
    """Adds a flag for each keyword-only parameter.

    A flag that is not given is left out of the parsed options, so the function's own default holds.

    Args:
      parser: The parser, or a group of its flags.
      function: A function with annotations, and an `Args` section that describes each parameter.
      **defaults: Defaults that differ on the command line.
    """
    descriptions = describe_parameters(function)
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            continue
        default = defaults.get(name, parameter.default)
        text = descriptions[name]
        if default not in (None, (), parameter.empty):
            text += f" Default: {spell(default)}."
        presence = {"default": defaults.get(name, argparse.SUPPRESS), "required": default is parameter.empty}
        add_flag(parser, name, resolve(parameter.annotation, function), text, **presence)


def add_flag(parser: argparse._ActionsContainer, name: str, annotation: Any, text: str, **options: Any) -> None:
    """Adds one flag, whose form follows from a type. `options` go to `add_argument`."""
    kinds = _alternatives(annotation)
    form: dict[str, Any] = {"type": functools.partial(_parse_any, kinds), "metavar": _metavar(kinds[0], name)}
    if kinds == [bool]:
        form |= {"nargs": "?", "const": True}
    elif typing.get_origin(kinds[0]) in (Mapping, dict):
        numeric = typing.get_args(kinds[0])[1] is float
        form = {"action": _AddEntry, "metavar": "NAME=X" if numeric else "NAME=A,B", "const": numeric}
        text += " Repeat the flag for each."
    parser.add_argument(f"--{name}", help=text.replace("%", "%%"), **form, **options)


def checked_by(check: Callable[[str], object]) -> Callable[[str], str]:
    """Returns a flag's type that leaves its text as it is, so that a sweep refuses a misspelling before any trial."""

    def checked(text: str) -> str:
        try:
            check(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error).rstrip(".")) from error
        return text

    return checked


def describe_parameters(function: Callable[..., Any]) -> dict[str, str]:
    """Returns the entries of the `Args` section of a Google-style docstring."""
    section = re.search(r"^Args:\n((?: +.*\n?)+)", inspect.getdoc(function) or "", re.MULTILINE)
    entries = re.findall(r"^\**(\w+):(.*(?:\n +.*)*)", textwrap.dedent(section[1]) if section else "", re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


class _AddEntry(argparse.Action):
    """Gathers `--flag=name=a,b` into `{name: [a, b]}`, or if `const` is set, `--flag=name=1` into `{name: 1.0}`."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        name, equals, items = values.rpartition("=") if self.const else values.partition("=")
        entries = vars(namespace).setdefault(self.dest, {})
        if not equals:
            raise argparse.ArgumentError(self, f"expected {self.metavar}, not {values!r}")
        if name in entries:
            raise argparse.ArgumentError(self, f"{name!r} is given twice; list its values once, as in {name}=a,b")
        try:
            entries[name] = float(items) if self.const else items.split(",") if items else []
        except ValueError:
            raise argparse.ArgumentError(self, f"expected a number for {name!r}, not {items!r}") from None


def resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """Evaluates one annotation alone, as others may name types that are imported only for type checkers."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    return typing.get_type_hints(holder, vars(sys.modules[function.__module__]))["value"]


def _alternatives(kind: Any) -> list[Any]:
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return [each for each in typing.get_args(kind) if each is not types.NoneType] if is_union else [kind]


def _parse_any(kinds: list[Any], text: str) -> Any:
    for kind in kinds:
        try:
            return _parse(kind, text)
        except (KeyError, ValueError):
            continue
    raise argparse.ArgumentTypeError(f"expected {' or '.join(map(_expected, kinds))}, not {text!r}")


def _parse(kind: Any, text: str) -> Any:
    origin = typing.get_origin(kind) or kind
    arguments = typing.get_args(kind)
    if origin is Literal:
        return {str(choice): choice for choice in arguments}[text]
    if origin in (Sequence, tuple, list):
        return tuple(_parse(arguments[0], item) for item in text.split(",") if text)
    if kind is bool:
        return _BOOLEANS[text.lower()]
    return text if origin is os.PathLike else kind(text)


def _expected(kind: Any) -> str:
    if typing.get_origin(kind) is Literal:
        return f"one of {', '.join(map(str, typing.get_args(kind)))}"
    if typing.get_origin(kind) in (Sequence, tuple, list):
        return f"a list with commas, each {_expected(typing.get_args(kind)[0])}"
    return {int: "a whole number", float: "a number", bool: "true or false"}.get(kind, "text")


def _metavar(kind: Any, name: str) -> str:
    if typing.get_origin(kind) is Literal:
        return "{" + ",".join(map(str, typing.get_args(kind))) + "}"
    if typing.get_origin(kind) in (Sequence, tuple, list):
        return f"{_metavar(typing.get_args(kind)[0], name)},..."
    return {int: "N", float: "X", bool: "true|false"}.get(kind, _METAVARS.get(name, name.upper()))


def spell(value: Any) -> str:
    """Writes a value as its flag takes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
