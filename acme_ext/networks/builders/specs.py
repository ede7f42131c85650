"""Turns `{"type": ..., "kwargs": {...}}` into an object, or into an error that names the key at fault."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import pkgutil
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from acme_ext.errors import suggest
from acme_ext.networks.builders.checks import Place, check_keys, check_type

_PACKAGES = {"tf": "tensorflow", "snt": "sonnet", "tfp": "tensorflow_probability"}
_SPELLINGS = (  # One keyword, as Texar, Keras and Sonnet spell it.
    ("units", "output_size", "num_units", "hidden_size"),
    ("filters", "output_channels"),
    ("kernel_size", "kernel_shape"),
    ("strides", "stride"),
    ("dilation_rate", "rate"),
    ("use_bias", "with_bias"),
    ("kernel_initializer", "w_initializer", "w_init", "w_i_init", "initializer"),
    ("recurrent_initializer", "w_h_init"),
    ("bias_initializer", "b_initializer", "b_init"),
    ("kernel_regularizer", "w_regularizer"),
    ("bias_regularizer", "b_regularizer"),
    ("kernel_constraint", "w_constraint"),
    ("bias_constraint", "b_constraint"),
    ("momentum", "decay_rate"),
    ("epsilon", "eps"),
    ("scale", "create_scale", "factor"),
    ("center", "create_offset"),
    ("target_shape", "output_shape"),
    ("num_proj", "projection_size"),
    ("alpha", "negative_slope"),
)
# A spelling that means the same only beside another keyword: a dropout's `rate` is no dilation.
_ONLY_BESIDE = {"dilation_rate": "kernel_size", "create_scale": "epsilon", "factor": "mode"}


@dataclasses.dataclass(frozen=True)
class Kind:
    """One family of things that specs describe.

    Attributes:
      noun: What one is called.
      makers: Classes and functions by short name. A parameter `rng` gets a generator of its own.
      base: What one is an instance of.
      default: The type of a spec that gives none.
      twins: Sonnet's classes, and the short names that stand in for them.
      are_functions: Whether the makers are the things themselves, with kwargs after their first argument.
      resolve: Builds a keyword's value from its name, its spec and its place.
      implied: Gives further defaults, from the maker and the keywords as they were written.
    """

    noun: str
    makers: Mapping[str, Callable[..., Any]]
    base: Any = Callable
    default: str | None = None
    twins: Mapping[type, str] = dataclasses.field(default_factory=dict)
    are_functions: bool = False
    resolve: Callable[[str, Any, Place], Any] = lambda name, value, place: value
    implied: Callable[[Any, Mapping[str, Any]], Mapping[str, Any]] = lambda maker, kwargs: {}

    def build(self, spec: Any, place: Place) -> Any:
        """Returns what `spec` describes. A type alone stands for a spec with no kwargs."""
        if isinstance(spec, Mapping):
            check_keys(spec, ("type", "kwargs"), place)
            maker = self._find(spec.get("type", self.default), place.at("type"))
            kwargs = {} if spec.get("kwargs") is None else check_type(spec["kwargs"], Mapping, place.at("kwargs"))
        else:
            maker = self._find(spec, place)
            kwargs = {}
        kwargs = {**self.implied(maker, kwargs), **kwargs}
        if self.are_functions and inspect.isroutine(maker):
            made = functools.partial(maker, **self._arguments(maker, kwargs, place.at("kwargs"))) if kwargs else maker
        elif inspect.isclass(maker) or maker in self.makers.values() or (kwargs and inspect.isroutine(maker)):
            arguments = self._arguments(maker, kwargs, place.at("kwargs"))
            try:
                made = maker(**arguments)
            except (TypeError, ValueError) as error:
                raise place.error(f"cannot be built: {error}") from error
        elif kwargs:
            raise place.at("kwargs").error("would be ignored, since the type is an instance. Give its class.")
        else:
            made = maker
        if not isinstance(made, self.base):
            why = "cannot be called" if self.base is Callable else f"is not a {_with_package(self.base)}"
            raise place.error(
                f"gives a {_with_package(type(made))}, which is no {self.noun} here, since it {why}. {self._choices()}"
            )
        return made

    def _find(self, name: Any, place: Place) -> Any:
        if name is None:
            raise place.error(f"is missing. {self._choices()}")
        if not place.trusted and not (isinstance(name, str) and name.isidentifier()):
            raise place.error(f"is {name!r}, but only short names are allowed here. {self._choices()}")
        if isinstance(name, str) and not name.isidentifier():
            name = _follow(name, place)
        if inspect.isclass(name):
            name = self.twins.get(name, name)
        if not isinstance(name, str):
            return name
        by_plain_name = {_plain(known): maker for known, maker in self.makers.items()}
        if _plain(name) not in by_plain_name:
            remedy = f"Did you mean {close}?" if (close := suggest(name, self.makers)) else self._choices()
            raise place.error(f"is {name!r}, which is no known {self.noun}. {remedy}")
        return by_plain_name[_plain(name)]

    def _choices(self) -> str:
        return f"Choose one of {', '.join(self.makers)}."

    def _arguments(self, maker: Any, kwargs: Mapping[str, Any], place: Place) -> dict[str, Any]:
        """Returns `kwargs` in the maker's own spelling, built and checked."""
        function = inspect.unwrap(maker.__init__ if inspect.isclass(maker) else maker)
        listed = list(inspect.signature(function).parameters.values())[inspect.isclass(maker) or self.are_functions :]
        parameters = {each.name: each for each in listed if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}
        hints = _hints(function)
        kwargs = dict(kwargs)
        arguments = {}
        if maker in self.makers.values() and parameters.pop("rng", None) is not None:
            seed = check_type(kwargs.pop("seed", None), int | None, place.at("seed"))
            arguments["rng"] = np.random.default_rng(place.rng.integers(2**63) if seed is None else seed % 2**64)
        names = {other: name for group in _SPELLINGS for name in group if name in parameters for other in group}
        names = {other: name for other, name in names.items() if _ONLY_BESIDE.get(other, other) in names}
        names |= {name: name for name in parameters}
        if not any(each.kind is each.VAR_KEYWORD for each in listed):
            check_keys(kwargs, parameters, place, names)
        for key, value in kwargs.items():
            name = names.get(key, key)
            if name in arguments:
                raise place.at(key).error(f"repeats {name} in another spelling. Give one of them.")
            arguments[name] = value = self.resolve(name, value, place.at(key))
            if name in parameters and value is not parameters[name].default:
                check_type(value, hints.get(name, Any), place.at(key))
        if missing := [
            name for name, each in parameters.items() if each.default is each.empty and name not in arguments
        ]:
            raise place.at(missing[0]).error("is missing. It has no default.")
        return arguments


def _follow(path: str, place: Place) -> Any:
    """Imports what a dotted path names."""
    package, dot, rest = path.partition(".")
    try:
        return pkgutil.resolve_name(_PACKAGES.get(package, package) + dot + rest)
    except (ImportError, AttributeError, ValueError) as error:
        raise place.error(f"is {path!r}, which cannot be imported ({error}). Check the path.") from error


def _with_package(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")


def _hints(function: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(function)
    except (NameError, TypeError):  # Someone else's annotations may name what only a type checker imports.
        return {}


def _plain(name: str) -> str:
    """Makes `random_uniform_initializer` and `RandomUniform` alike, and `MaxPooling2D` and `max_pool2d`."""
    name = name.lower().replace("_", "").replace("pooling", "pool").replace("average", "avg")
    return name.removesuffix("initializer").removesuffix("regularizer").removesuffix("cell")
