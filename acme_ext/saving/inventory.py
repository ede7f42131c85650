"""Finds the state in a nest of objects, and names each piece by its path of keys and declared names."""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from acme import core
from acme.tf.savers import TFSaveable

from acme_ext.errors import InputError
from acme_ext.networks.variables import SavedNames

Key = tuple[str, ...]

_Trackable = tf.__internal__.tracking.Trackable


class Inventory:
    """The state that is reachable from `root` now. An object that is shared is listed under its first key.

    Attributes:
        variables: Each `tf.Variable`.
        saveables: Each `acme.Saveable`.
        containers: Each module, list or dict on the way to those, and those that are still empty.
        aliases: For each further key of a shared object, its first.
    """

    def __init__(self, root: Any, key: Key = ()) -> None:
        """Walks `root`, whose own key is `key`."""
        self.variables: dict[Key, tf.Variable] = {}
        self.saveables: dict[Key, core.Saveable] = {}
        self.containers: dict[Key, Any] = {}
        self.aliases: dict[Key, Key] = {}
        self._keys: dict[int, Key] = {}
        self._waiting = [(root, key)]
        while self._waiting:
            self._visit(*self._waiting.pop(0))

    @property
    def modules(self) -> list[Key]:
        """The keys of the containers that are modules."""
        return [key for key, container in self.containers.items() if isinstance(container, tf.Module)]

    def owner(self, key: Key) -> Key:
        """Returns the key of the deepest container on the way to `key`."""
        return next(key[:depth] for depth in reversed(range(len(key))) if key[:depth] in self.containers)

    def may_appear(self, key: Key) -> bool:
        """Whether a missing variable may yet be created, as in an unbuilt layer or an optimiser's empty slot list."""
        owner = self.owner(key)
        return isinstance(self.containers[owner], _Trackable) and not any(
            other[: len(owner)] == owner for other in self.variables
        )

    def _visit(self, value: Any, key: Key) -> None:
        if (first := self._keys.setdefault(id(value), key)) != key:
            self.aliases[key] = first
        elif isinstance(value, tf.Variable):
            self.variables[key] = value
        elif isinstance(value, core.Saveable) and not isinstance(value, TFSaveable):  # Learners are both.
            self.saveables[key] = value
        else:
            self.containers[key] = value
            declared = saved_names(value)
            names = {attribute: name for name, attribute in declared.attributes.items()}
            children = {names.get(attribute, str(attribute)): x for attribute, x in _children(value, key).items()}
            for name in sorted(children):
                if name in declared.borrowed:
                    self._waiting.append((children[name], (*key, name)))
                else:
                    self._visit(children[name], (*key, name))


def saved_names(container: Any) -> SavedNames:
    """Returns what a container has declared of its parts, which may be nothing."""
    declared = getattr(type(container), "saved_names", None)
    return declared if isinstance(declared, SavedNames) else SavedNames()


def on_creation(container: Any, name: str, callback: Callable[[Any], None]) -> None:
    """Calls `callback` with `container`'s child `name` as soon as it is set, even inside a `tf.function`.

    This is the hook by which `tf.train.Checkpoint` delays a restore. It has no public name.
    """
    container._maybe_initialize_trackable()
    position = types.SimpleNamespace(restore=callback, checkpoint=types.SimpleNamespace(restore_uid=0))
    container._deferred_dependencies[saved_names(container).attributes.get(name, name)] = [position]


def _children(value: Any, key: Key) -> Mapping[Any, Any]:
    if isinstance(value, TFSaveable):
        return value.state
    if isinstance(value, _Trackable):
        # Iterators, lookup tables and `PythonState` keep their state outside variables, where it would be lost.
        if value._serialize_to_tensors.__func__ is _Trackable._serialize_to_tensors:
            return tf.train.TrackableView.children(value)
    elif isinstance(value, Mapping):
        return value
    elif isinstance(value, list | tuple):
        return dict(enumerate(value))
    elif value is None or isinstance(value, types.FunctionType):
        return {}
    raise InputError(
        f"Cannot checkpoint {'/'.join(key)}, which is a {type(value).__name__}. "
        "Pass variables, modules, TFSaveable or acme.Saveable objects, or lists and dicts of them."
    )
