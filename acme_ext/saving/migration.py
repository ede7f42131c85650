"""Reads a checkpoint of version 1, which knew each variable by its path of attributes, private ones included."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from acme_ext.saving.inventory import Inventory, Key, saved_names


def from_version_1(content: Mapping[str, Any], live: Inventory) -> dict[str, Any]:
    """Returns the content under the keys that `live` has now."""
    renamed = {
        part: {_renamed(key, live): value for key, value in content[part].items()}
        for part in ("variables", "saveables")
    }
    return {**renamed, "modules": [_renamed(key, live) for key in content["modules"]]}


def _renamed(old: Key, live: Inventory) -> Key:
    """Each name that a module declares was then its attribute, with an underscore in front."""
    key: Key = ()
    for attribute in old:
        # An encoder makes its stacks at its first call, so they may not yet be there to ask.
        declared = ["kernels"] if key[-2:-1] == ("stacks",) else saved_names(live.containers.get(key)).attributes
        key = (*key, attribute[1:] if attribute.startswith("_") and attribute[1:] in declared else attribute)
        key = live.aliases.get(key, key)
    return key
