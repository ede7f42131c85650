"""DDPG for tuning a system's knobs, as in CDBTune (Zhang et al. 2019)."""

from __future__ import annotations

import copy
import functools
import operator
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
from acme import specs, types
from acme.tf.savers import TFSaveable
from numpy.typing import ArrayLike

from acme_ext import files
from acme_ext.agents.checks import as_numbers, check_flag
from acme_ext.agents.exploration import OUProcess, unbatched
from acme_ext.agents.feed import Feed
from acme_ext.agents.progress import Progress
from acme_ext.errors import InputError, InputWarning, check_count, check_range
from acme_ext.learners.bc import BCLearner
from acme_ext.learners.ddpg import DDPGLearner
from acme_ext.learners.priorities import rising
from acme_ext.networks.knob_tuning import Actor, Critic
from acme_ext.networks.normalization import Normalizer, read_normalizer
from acme_ext.networks.variables import create_variables
from acme_ext.replay.buffer import ReplayBuffer
from acme_ext.saving import weights

_numbers = functools.partial(as_numbers, dtype=np.float64)  # Counters may be too large for float32.


class DDPG(TFSaveable):
    """Learns knob settings in [0, 1] from the samples that its caller measures. States are in their own units.

    A `Checkpointer` saves it whole, and it resumes exactly.

    Attributes:
      normalizer: Standardises states for both networks.
      actor: The `Actor`, which takes standardised states.
      critic: The `Critic`, or None if `supervised`.
      policy: The normaliser and the actor as one module without noise, ready for a `Snapshotter`.
      noise: The `OUProcess`.
      replay_memory: The `ReplayBuffer`.
    """

    # These are compiled into the update, so assigning one is an error.
    alr, clr, gamma, tau, batch_size, ouprocess = (
        property(operator.attrgetter(f"_{name}")) for name in ("alr", "clr", "gamma", "tau", "batch_size", "ouprocess")
    )

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        model_name: files.PathLike = "",
        alr: float = 0.001,
        clr: float = 0.001,
        gamma: float = 0.9,
        batch_size: int = 32,
        tau: float = 0.002,
        memory_size: int = 100000,
        ouprocess: bool = True,
        mean_var_path: files.PathLike | None = None,
        supervised: bool = False,
        *,
        seed: int = 0,
    ) -> None:
        """Builds the networks and an empty memory.

        Args:
          n_states: The length of a state.
          n_actions: The number of knobs.
          model_name: A model to load, as by `load_model`.
          alr: The actor's learning rate.
          clr: The critic's.
          gamma: The discount.
          batch_size: The number of samples in an update.
          tau: The share by which the targets follow each update.
          memory_size: How many samples to keep.
          ouprocess: Whether to explore by an `OUProcess` on the action, or else by a `NoisyLinear` head.
          mean_var_path: An `.npz` or JSON file with the states' `mean` and `variance`. By default these are 0 and 1.
          supervised: Whether to build only the actor, for `train_actor`.
          seed: Decides the first weights and every random draw.
        """
        self.n_states, self.n_actions = check_count("n_states", n_states), check_count("n_actions", n_actions)
        self._alr, self._clr = check_range("alr", alr, 0), check_range("clr", clr, 0)
        self._gamma, self._tau = check_range("gamma", gamma, 0, 1), check_range("tau", tau, 0, 1)
        self._batch_size, self._ouprocess = check_count("batch_size", batch_size), check_flag("ouprocess", ouprocess)
        self.model_name = model_name
        self._seed, self._mean_var_path = check_count("seed", seed, low=0), mean_var_path
        actor_rng, critic_rng, noise_rng = self._rngs = np.random.default_rng(seed).spawn(3)

        state, action = specs.Array([n_states], np.float64), specs.Array([n_actions], np.float32)
        scalar = specs.Array([], np.float32)
        spec = specs.EnvironmentSpec(state, action, scalar, scalar)
        self.replay_memory = ReplayBuffer(
            spec,
            capacity=check_count("memory_size", memory_size),
            priority_exponent=0.6,
            priority_offset=0.01,
            seed=seed,
        )
        self.noise = OUProcess(n_actions, seed=noise_rng)
        if mean_var_path is None:
            self.normalizer = Normalizer(np.zeros(n_states), np.ones(n_states))
        else:
            self.normalizer = read_normalizer(mean_var_path, n_states)
        self.actor = Actor(n_states, n_actions, noisy=not ouprocess, seed=actor_rng)
        self.critic = None if check_flag("supervised", supervised) else Critic(n_states, n_actions, seed=critic_rng)
        self.policy = snt.Sequential([self.normalizer, _NoiseFree(self.actor)])
        self._noisy_policy = snt.Sequential([self.normalizer, self.actor])
        for policy in (self.policy, self._noisy_policy):
            create_variables(policy, [state])
        create_variables(self.actor, [specs.Array([n_states], np.float32)])
        if self.critic is not None:
            create_variables(self.critic, [state, action])
        self._demonstrations = Feed(spec)
        if model_name:
            self.load_model(model_name)

    @property
    def state(self) -> dict[str, Any]:
        """Everything that a checkpoint must hold."""
        state = {**self._networks("actor"), "cloner": self._cloner, "progress": Progress(self._save, self._restore)}
        if self.critic is not None:
            state |= {"critic": self.critic, "learner": self._learner, "memory": self.replay_memory}
        return state

    def choose_action(self, x: ArrayLike, explore: bool = True) -> np.ndarray:
        """Returns the action `[n_actions]` for a state `[n_states]`, without noise if `explore` is false."""
        state = _numbers("The state", x, (self.n_states,))
        if not explore:
            return self._act(state)
        if not self.ouprocess:
            return self._act_noisily(state)
        return (self._act(state) + self.noise.noise()).clip(0, 1).astype(np.float32)

    def reset(self, sigma: float) -> None:
        """Begins an episode: restarts the `OUProcess` with this `sigma`, and draws a noisy head's noise anew."""
        self.noise.reset(check_range("sigma", sigma, 0))
        self.sample_noise()

    def sample_noise(self) -> None:
        """Draws the noise that a noisy head acts with until the next call."""
        self.actor.sample_noise()

    def add_sample(
        self, state: ArrayLike, action: ArrayLike, reward: float, next_state: ArrayLike, terminate: bool
    ) -> None:
        """Remembers a step, with its TD error as its priority. If `terminate`, `next_state` is worth nothing."""
        transition = types.Transition(
            _numbers("state", state, (self.n_states,)),
            _knobs(_numbers("action", action, (self.n_actions,))),
            _numbers("reward", reward, (), (1,)).item(),
            0.0 if terminate else 1.0,
            _numbers("next_state", next_state, (self.n_states,)),
        )
        self.replay_memory.add(transition, self._learner.td_error(transition))

    def update(self) -> tuple[float, float]:
        """Learns from one batch. Returns the critic's weighted mean squared error, and minus the policy's mean Q."""
        self._learner.step()
        return 2 * self._learner.metrics["critic_loss"], self._learner.metrics["policy_loss"]

    def train_actor(self, batch_data: Sequence[ArrayLike], is_train: bool = True) -> float:
        """Returns the actor's mean squared error on `(states, actions)`, and takes a step down it if `is_train`."""
        states, actions = batch_data
        states = _numbers("states", states, (-1, self.n_states))
        if not len(states):
            raise InputError("states is empty. Give at least one.")
        actions = _knobs(_numbers("actions", actions, (len(states), self.n_actions)))
        if not is_train:
            return float(np.mean(np.square(self.policy(states) - actions)))
        unused = np.zeros(len(states), np.float32)
        self._demonstrations.batches.append(types.Transition(states, actions, unused, unused, states))
        self._cloner.step()
        self._sync_targets()
        return self._cloner.metrics["loss"] / self.n_actions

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

    def _save(self) -> dict[str, Any]:
        random = [rng.bit_generator.state for rng in self._rngs]
        return {"random": random, "noise": self.noise.value, "sigma": self.noise.sigma}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.noise.value, self.noise.sigma = state["noise"], state["sigma"]
        for rng, saved in zip(self._rngs, state["random"], strict=True):
            rng.bit_generator.state = saved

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

    def _sync_targets(self) -> None:
        if "_learner" in vars(self):  # One that is built later starts in step.
            self._learner.sync_targets()

    @functools.cached_property
    def _learner(self) -> DDPGLearner:
        critic = self._networks("critic")["critic"]
        return DDPGLearner(
            self.actor,
            critic,
            _NoiseFree(copy.deepcopy(self.actor)),
            copy.deepcopy(critic),
            discount=self.gamma,
            target_update_period=1,
            dataset=self.replay_memory.dataset(self.batch_size),
            observation_network=self.normalizer,
            clipping=False,
            checkpoint=False,
            target_update_rate=self.tau,
            policy_learning_rate=self.alr,
            critic_learning_rate=self.clr,
            importance_sampling_exponent=rising(0.4, steps=600),
            replay_client=self.replay_memory,
            seed=self._seed,
            jit_compile=False,
        )

    @functools.cached_property
    def _cloner(self) -> BCLearner:
        options: dict[str, Any] = {"checkpoint": False, "seed": self._seed, "jit_compile": False}
        return BCLearner(self._noisy_policy, self._demonstrations, learning_rate=self.alr, **options)

    @functools.cached_property
    def _act(self) -> Callable[[np.ndarray], np.ndarray]:
        return unbatched(self.policy)

    @functools.cached_property
    def _act_noisily(self) -> Callable[[np.ndarray], np.ndarray]:
        return unbatched(self._noisy_policy)


class _NoiseFree(snt.Module):
    """An actor at inference, without the noise of its head."""

    def __init__(self, actor: Actor) -> None:
        super().__init__(name="noise_free")
        self.actor = actor

    def __call__(self, state: tf.Tensor) -> tf.Tensor:
        return self.actor(state, noise=False)


def _knobs(actions: np.ndarray) -> np.ndarray:
    if actions.min() < 0 or actions.max() > 1:
        raise InputError(f"Actions range from {actions.min():g} to {actions.max():g}. Scale each knob to [0, 1].")
    return actions.astype(np.float32)


def _model_path(model_name: files.PathLike) -> str:
    stem = os.fspath(model_name).removesuffix(".npz")
    if os.path.basename(stem) in ("", os.curdir, os.pardir):
        raise InputError(f"{os.fspath(model_name)!r} names no file. Give a name for the model, such as runs/tuner.")
    return stem + ".npz"
