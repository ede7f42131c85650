"""From what a user writes for a policy to a named `Policy`."""

from __future__ import annotations

import inspect
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from acme_ext._utils import files, source
from acme_ext.data.schema import Label, as_tuples
from acme_ext.errors import InputError, check_choice
from acme_ext.policies.adapters import onnx_models, sklearn_models
from acme_ext.policies.io.outputs import PolicyOutput
from acme_ext.policies.policy import Policy, PolicyInput
from acme_ext.policies.special import ColumnPolicy, ConstantPolicy, LoggedPolicy, UniformPolicy


class Predictor(Protocol):
    """A scikit-learn model or pipeline."""

    def predict(self, table: Any, /) -> Any: ...


PolicySpec: TypeAlias = str | os.PathLike[str] | Callable[..., Any] | Predictor
"""Anything that `load_policy` takes."""

_ONNX = re.compile(r"(?P<file>.*\.onnx)(?::(?P<output>.+))?", re.IGNORECASE)
_FORMS = (
    "file.py:name, package.module:name, a snapshot or run folder, a .onnx file, column:NAME, always:ACTION, "
    "`uniform` or `logged`"
)


def load_policy(
    spec: PolicySpec,
    *,
    policy_output: PolicyOutput | None = None,
    policy_input: PolicyInput = "array",
    policy_actions: Sequence[str] | None = None,
) -> Policy:
    """Loads a policy. One that is named by a file or a module runs that code.

    Args:
      spec: A function, a model of scikit-learn, LightGBM or XGBoost, a Sonnet module, `file.py:name`,
        `package.module:name`, a snapshot or a run folder,
        `file.onnx` or `file.onnx:OUTPUT`, `column:NAME`, `always:ACTION`, `uniform`, or `logged` for
        the policy that wrote the log. A `Policy` is returned as it is.
      policy_output: What an output `[B, A]` is, if not probabilities: `logits` to draw from their softmax, or
        `q_values` to take the largest. `labels` or `indices` says how numbers name the actions.
      policy_input: Whether a function takes NumPy arrays, or a DataFrame of the log's own columns.
      policy_actions: The actions that a model's classes 0, 1, ... stand for. One with names of its own keeps those.

    Raises:
      InputError: If `spec` names no policy.
    """
    check_choice("policy_input", policy_input, PolicyInput)
    policy = _load(spec, policy_output, policy_input)
    return policy if policy_actions is None else policy.with_actions(_checked_actions(policy_actions))


def _checked_actions(given: Any) -> tuple[Label, ...]:
    names = () if isinstance(given, str) or not isinstance(given, Iterable) else as_tuples(files.jsonable(list(given)))
    if len(names) < 2 or len(set(names)) < len(names):
        raise InputError(f"policy_actions is {given!r}. Give a list with a different action for each class.")
    return names


def _load(spec: PolicySpec, policy_output: PolicyOutput | None, policy_input: PolicyInput) -> Policy:
    if not isinstance(spec, str | os.PathLike):
        return _from_object(spec, _name_of(spec), policy_output, policy_input)
    if spec == "uniform":
        return UniformPolicy()
    if spec == "logged":
        return LoggedPolicy()

    text = os.fspath(spec)
    path = os.path.expanduser(text)
    if (onnx := _ONNX.fullmatch(path)) and os.path.isfile(onnx["file"]):
        return onnx_models.as_policy(Path(onnx["file"]), onnx["output"], policy_output)
    if os.path.exists(path) and not text.endswith(".py"):
        return _from_folder(Path(os.path.abspath(path)), policy_output)
    form, _, argument = text.partition(":")
    if argument and form in ("column", "always"):
        return ConstantPolicy(argument) if form == "always" else ColumnPolicy(argument, policy_output=policy_output)
    if match := source.REFERENCE.fullmatch(text):
        found = source.load_object(match["location"], match["name"])
        return _from_object(found, match["name"], policy_output, policy_input).renamed(match["name"])
    if text.rstrip(":").endswith(".py"):
        raise InputError(f"Policy {text!r} does not say which function to use. Write {text.rstrip(':')}:name.")
    if onnx:
        raise InputError(f"There is no file {text!r}. Check the path of the ONNX model.")
    raise InputError(f"Found no policy {text!r}. Give {_FORMS}.")


def name_policies(
    policies: PolicySpec | Iterable[PolicySpec] | Mapping[str, PolicySpec], **options: Any
) -> dict[str, Policy]:
    """Loads policies in the order given, each under a name of its own.

    Args:
      policies: One spec, several, or a mapping from names to specs. Outside a mapping a string may be `NAME=SPEC`;
        otherwise the function, file or folder gives the name. A repeated name becomes `NAME_2`, `NAME_3` and so on.
      **options: As for `load_policy`.

    Raises:
      InputError: If there is no policy, or one cannot be loaded.
    """
    entries: list[tuple[str | None, Any]]
    if isinstance(policies, Mapping):
        entries = [(str(name), spec) for name, spec in policies.items()]
    elif isinstance(policies, Iterable) and not isinstance(policies, str) and not _is_one(policies):
        entries = [_split_name(spec) for spec in policies]
    else:
        entries = [_split_name(policies)]
    if not entries:
        raise InputError(f"No policy was given. Give at least one: {_FORMS}.")
    if any(name is not None and not name.strip() for name, _ in entries):
        raise InputError("A policy has an empty name. Give it one, as in NAME=SPEC.")

    loaded = [load_policy(spec, **options) for _, spec in entries]
    wanted = [name or policy.name for (name, _), policy in zip(entries, loaded, strict=True)]
    named: dict[str, Policy] = {}
    for name, policy in zip(wanted, loaded, strict=True):
        if name in named:
            numbered = (f"{name}_{number}" for number in itertools.count(2))
            name = next(other for other in numbered if other not in named and other not in wanted)
        named[name] = policy.renamed(name)
    return named


def _is_one(policies: Any) -> bool:
    """An ensemble of trees and a pipeline can be iterated over too."""
    return callable(policies) or sklearn_models.matches(policies)


def _split_name(spec: Any) -> tuple[str | None, Any]:
    """Splits `NAME=SPEC`, but not a path such as `runs/lr=0.1`."""
    if isinstance(spec, str) and "=" in spec:
        name, _, rest = spec.partition("=")
        is_path = os.path.exists(spec) or os.path.isfile(spec.rpartition(":")[0]) or "/" in name or os.sep in name
        if not is_path and not spec.startswith(("column:", "always:")):
            return name, rest
    return None, spec


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # Looks inside a functools.partial.
    name = getattr(function, "__name__", None) or getattr(function, "name", None)
    if not isinstance(name, str):
        name = type(function).__name__
    return "policy" if name in ("<lambda>", "_UserObject") else name


def _from_object(found: Any, name: str, policy_output: PolicyOutput | None, policy_input: PolicyInput) -> Policy:
    if isinstance(found, Policy):
        return found
    if inspect.isclass(found):
        raise InputError(f"Policy {name!r} is a class. Give an instance of it, or a function.")
    if _is_tensorflow_model(found):
        from acme_ext.policies.adapters import tensorflow_models

        return tensorflow_models.as_policy(found, name, policy_output)
    if sklearn_models.matches(found):
        return sklearn_models.as_policy(found, name, policy_output)
    if not callable(found):
        raise InputError(f"Policy {name!r} is of type {type(found).__name__}. Give a function, or {_FORMS}.")
    return Policy(found, name, policy_output=policy_output, policy_input=policy_input)


def _is_tensorflow_model(found: Any) -> bool:
    tf = sys.modules.get("tensorflow")  # Whoever made a model has imported it.
    return tf is not None and (isinstance(found, tf.Module) or hasattr(found, "tensorflow_version"))


def _from_folder(folder: Path, policy_output: PolicyOutput | None) -> Policy:
    snapshot = _find_snapshot(folder)
    from acme_ext.policies.adapters import tensorflow_models

    name = folder.parents[1].name if folder.parts[-2:] == ("snapshots", "policy") else folder.name
    return tensorflow_models.as_policy(tensorflow_models.load_saved_model(snapshot), name or "policy", policy_output)


def _find_snapshot(folder: Path) -> Path:
    for path in (folder.parent if folder.name == "saved_model.pb" else folder, folder / "snapshots" / "policy"):
        if (path / "saved_model.pb").is_file():
            return path
    others = sorted(str(file.parent) for file in folder.glob("snapshots/[!.]*/saved_model.pb"))
    remedy = f"Name one of its snapshots: {', '.join(others)}" if others else f"Give {_FORMS}"
    raise InputError(f"{folder} holds neither a saved_model.pb nor snapshots/policy. {remedy}.")
