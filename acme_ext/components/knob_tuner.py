"""DDPG for tuning a system's knobs, as in CDBTune (Zhang et al. 2019)."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
from acme import specs, types
from acme.tf.savers import TFSaveable
from numpy.typing import ArrayLike

from acme_ext._utils import files
from acme_ext.agents.exploration import OUProcess, unbatched
from acme_ext.agents.feed import Feed
from acme_ext.agents.progress import Progress
from acme_ext.components.checks import as_numbers, check_flag
from acme_ext.components.knob_model import KnobModel
from acme_ext.components.knob_networks import Actor
from acme_ext.errors import InputError, check_count, check_range
from acme_ext.learners.common.priorities import rising
from acme_ext.learners.control.bc import BCLearner
from acme_ext.learners.control.ddpg import DDPGLearner
from acme_ext.networks.variables import create_variables
from acme_ext.replay.buffer import ReplayBuffer

_numbers = functools.partial(as_numbers, dtype=np.float64)  # Counters may be too large for float32.


class DDPG(KnobModel, TFSaveable):
    """Learns knob settings in [0, 1] from the samples that its caller measures. States are in their own units.

    A `Checkpointer` saves it whole, and it resumes exactly.

    Attributes:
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
        self._alr, self._clr = check_range("alr", alr, 0), check_range("clr", clr, 0)
        self._gamma, self._tau = check_range("gamma", gamma, 0, 1), check_range("tau", tau, 0, 1)
        self._batch_size = check_count("batch_size", batch_size)
        self._ouprocess = check_flag("ouprocess", ouprocess)
        self.model_name = model_name
        self._seed = check_count("seed", seed, low=0)
        *network_rngs, noise_rng = self._rngs = np.random.default_rng(seed).spawn(3)
        super().__init__(n_states, n_actions, mean_var_path, not ouprocess, supervised, network_rngs)

        state = specs.Array([n_states], np.float64)
        action = specs.Array([n_actions], np.float32)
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
        self.policy = snt.Sequential([self.normalizer, _NoiseFree(self.actor)])
        self._noisy_policy = snt.Sequential([self.normalizer, self.actor])
        for policy in (self.policy, self._noisy_policy):
            create_variables(policy, [state])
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

    def choose_action(self, x: ArrayLike, *, explore: bool = True) -> np.ndarray:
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

    def _save(self) -> dict[str, Any]:
        random = [rng.bit_generator.state for rng in self._rngs]
        return {"random": random, "noise": self.noise.value, "sigma": self.noise.sigma}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.noise.value, self.noise.sigma = state["noise"], state["sigma"]
        for rng, saved in zip(self._rngs, state["random"], strict=True):
            rng.bit_generator.state = saved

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
