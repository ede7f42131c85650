"""The estimators by name. Each has a module of that name, which is imported only if it is asked for."""

from __future__ import annotations

import importlib
import re
from typing import Any

import yaml

from acme_ext._utils import source
from acme_ext.errors import InputError, suggest
from acme_ext.ope.estimators.common.base import DirectMethod, Estimator
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.task import EvaluationTask

CLASSES = {
    "drl": "DRL",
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
    "random_features": "RandomFeatures",
    "mis": "MIS",
    "dice": "DICE",
    "dr": "DR",
    "wis": "WIS",
    "pdis": "PDIS",
}
_RESERVED = ("auto", "all")
_SETTINGS = re.compile(r"(:\w+=[^:]*)+$")
_registered: dict[str, Estimator] = {}


def register(estimator: Estimator) -> None:
    """Lets `estimator=` take this one's name, and `all` run it."""
    if (found := _checked(estimator, "register's argument")).name in CLASSES:
        raise InputError(f"{type(found).__name__} has the name {found.name!r}, which is taken. Choose another.")
    _registered[found.name] = found


def names() -> list[str]:
    """Returns those of the built-in estimators, and then of the registered ones."""
    return [*CLASSES, *_registered]


def lazily(spec: str | Estimator) -> str | Estimator:
    """Checks as `find` does, but leaves a built-in estimator as its name, since importing it may take seconds."""
    return spec if isinstance(spec, str) and spec in CLASSES else find(spec)


def is_built_in(estimator: Estimator) -> bool:
    """Whether it is one of ours."""
    return type(estimator).__module__.startswith("acme_ext.ope.")


def find(spec: str | Estimator) -> Estimator:
    """Takes an estimator or its class, or else a name or `file.py:name` and then any `:setting=value`."""
    if not isinstance(spec, str):
        return _checked(spec, "estimator")
    name, texts = _SETTINGS.sub("", spec), _SETTINGS.search(spec)
    if (found := _by_name(name)) is not None:
        settings = dict(each.split("=", 1) for each in texts[0].split(":")[1:]) if texts else {}
        return _checked(found.with_settings(**{key: _read(key, text) for key, text in settings.items()}), spec)
    close = suggest(spec, known := [*_RESERVED, *names()])
    remedy = (
        f"Did you mean {close}?"
        if close and close != spec
        else f"Choose from {', '.join(known)}, or give file.py:name."
    )
    raise InputError(f"estimator is {spec!r}. {f'{spec} must come first.' if spec in _RESERVED else remedy}")


def direct_method(name: str) -> DirectMethod:
    """Returns an estimator that fits Q."""
    found = find(name)
    if not isinstance(found, DirectMethod):
        raise InputError(f"{name} fits no Q function. Choose one that does, such as fqe, linear or tabular.")
    return found


def q_function(task: EvaluationTask, estimator: str = "fqe") -> QOnLog:
    """Returns the Q function that a direct method fits, and its density ratio, on the rows of the log."""
    if reason := (method := direct_method(estimator)).unsuited(task):
        raise InputError(f"{estimator} cannot fit Q to this task. {reason}")
    return method.q_function(task).on_log


def _by_name(name: str) -> Estimator | None:
    if name in CLASSES:
        return getattr(importlib.import_module(f"{__package__}.{name}"), CLASSES[name])()
    if name in _registered:
        return _registered[name]
    if match := source.REFERENCE.fullmatch(name):
        return _checked(source.load_object(match["location"], match["name"]), name)
    return None


def _read(key: str, text: str) -> Any:
    """Reads a setting as YAML, which lacks only numbers such as 1e-5 and widths such as 64x32."""
    if key == "name":
        return text
    if re.fullmatch(r"\d+(x\d+)+", text):
        return tuple(map(int, text.split("x")))
    if re.fullmatch(r"\d+\.?\d*e[+-]?\d+", text, re.IGNORECASE):
        return float(text)
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"The setting {key} cannot be read. Write it as in fqe:steps=500:name=short.") from error


def _checked(found: object, label: str) -> Estimator:
    if isinstance(found, type) and issubclass(found, Estimator):
        kind = found
        try:
            found = kind()
        except InputError:
            raise
        except Exception as error:
            lacking = "".join(f"`{name}`, " for name in sorted(kind.__abstractmethods__))
            remedy = f"It needs {lacking}{'and ' * bool(lacking)}a constructor that takes no arguments."
            raise InputError(f"{label} cannot be made: {source.describe_exception(error)}. {remedy}") from error
    if not isinstance(found, Estimator):
        raise InputError(f"{label} is a {type(found).__name__}. Give a name, or a subclass of acme_ext.ope.Estimator.")
    name = getattr(found, "name", None)
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"{type(found).__name__} has the name {name!r}. Set `name` to one word, such as 'my_method'.")
    if name in (*_RESERVED, *CLASSES) and not (is_built_in(found) and name == type(found).name):
        raise InputError(f"{type(found).__name__} has the name {name!r}, which is taken. Choose another.")
    return found
