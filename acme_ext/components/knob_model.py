"""The networks of the knob tuner, and their forms as a file and as bytes."""

from __future__ import annotations

import abc
import os
import warnings
from collections.abc import Sequence

import numpy as np
import sonnet as snt
from acme import specs

from acme_ext._utils import files
from acme_ext.components.checks import check_flag
from acme_ext.components.knob_networks import Actor, Critic
from acme_ext.errors import InputError, InputWarning, check_count
from acme_ext.networks.layers.normalization import Normalizer, read_normalizer
from acme_ext.networks.variables import create_variables
from acme_ext.saving import weights


class KnobModel(abc.ABC):
    """The part of `DDPG` that its users save and load. Every save holds the normaliser.

    Attributes:
      normalizer: Standardises states for both networks.
      actor: The `Actor`, which takes standardised states.
      critic: The `Critic`, or None if `supervised`.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        mean_var_path: files.PathLike | None,
        noisy: bool,
        supervised: bool,
        rngs: Sequence[np.random.Generator],
    ) -> None:
        """Builds the networks. `rngs` are the actor's and the critic's."""
        self.n_states, self.n_actions = check_count("n_states", n_states), check_count("n_actions", n_actions)
        self._mean_var_path = mean_var_path
        if mean_var_path is None:
            self.normalizer = Normalizer(np.zeros(n_states), np.ones(n_states))
        else:
            self.normalizer = read_normalizer(mean_var_path, n_states)
        self.actor = Actor(n_states, n_actions, noisy, seed=rngs[0])
        create_variables(self.actor, [specs.Array([n_states], np.float32)])
        self.critic = None if check_flag("supervised", supervised) else Critic(n_states, n_actions, seed=rngs[1])
        if self.critic is not None:
            create_variables(self.critic, [specs.Array([n_states], np.float64), specs.Array([n_actions], np.float32)])

    def save_model(self, model_name: files.PathLike, title: str | None = None) -> None:
        """Writes both networks and the normaliser to `model_name.npz`, or to `model_name/title.npz`."""
        path = _model_path(model_name if title is None else os.path.join(model_name, title))
        weights.write(path, self._networks("actor", "critic"))

    def load_model(self, model_name: files.PathLike) -> None:
        """Reads what `save_model` wrote, given its path with or without `.npz`. If `supervised`, only the actor."""
        path = _model_path(model_name)
        self._load(weights.read(path), path, "actor", *(["critic"] if self.critic else []))

    def get_model(self) -> tuple[bytes, bytes]:
        """Returns the actor and the critic, each with the normaliser, as bytes for `set_model`."""
        return weights.to_bytes(self._networks("actor")), weights.to_bytes(self._networks("critic"))

    def set_model(self, actor_dict: bytes, critic_dict: bytes) -> None:
        """Takes the pair that `get_model` returned."""
        values = weights.from_bytes(critic_dict, "The critic") | weights.from_bytes(actor_dict, "The actor")
        self._load(values, "The model", "actor", "critic")

    def save_actor(self, path: files.PathLike) -> None:
        """Writes the actor and the normaliser to `path`."""
        weights.write(path, self._networks("actor"))

    def load_actor(self, path: files.PathLike) -> None:
        """Reads the actor and the normaliser from what `save_actor` or `save_model` wrote under this name."""
        if not os.path.isfile(path) and os.path.isfile(model := _model_path(path)):
            path = model
        self._load(weights.read(path), path, "actor")

    @abc.abstractmethod
    def _sync_targets(self) -> None:
        """Brings any target networks in step with weights that no update gave."""

    def _load(self, values: weights.Weights, source: files.PathLike, *names: str) -> None:
        before = [variable.numpy() for variable in self.normalizer.variables]
        weights.assign(self._networks(*names), values, source)
        self._sync_targets()
        if self._mean_var_path is not None and not np.array_equal(before, self.normalizer.variables):
            message = f"{source} was trained with another normaliser, which replaces that of {self._mean_var_path}."
            warnings.warn(message, InputWarning, stacklevel=3)

    def _networks(self, *names: str) -> dict[str, snt.Module]:
        if "critic" in names and self.critic is None:
            raise InputError("supervised=True builds no critic. Call save_actor, then load_actor on a whole agent.")
        return {name: getattr(self, name) for name in ("normalizer", *names)}


def _model_path(model_name: files.PathLike) -> str:
    stem = os.fspath(model_name).removesuffix(".npz")
    if os.path.basename(stem) in ("", os.curdir, os.pardir):
        raise InputError(f"{os.fspath(model_name)!r} names no file. Give a name for the model, such as runs/tuner.")
    return stem + ".npz"
