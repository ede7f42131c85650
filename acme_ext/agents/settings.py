"""The hyperparameters of training, and each algorithm's defaults. Importing this loads no TensorFlow."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import tree
from dm_env import specs

from acme_ext.descriptions import Network, read_network
from acme_ext.errors import InputError, check_choice, check_count, check_keywords, check_range

if TYPE_CHECKING:
    from acme_ext.agents.parts import Parts, Shapes

Noise = Literal["gaussian", "ou", "parameter"]
Loss = Literal["huber", "squared"]
Encoder = Literal["small", "nature"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What decides the trained weights. An algorithm may have other defaults than these.

    Args:
      steps: Steps in the environment, or updates on a log. The learning rate falls over the second half of them.
      seed: Decides every random draw, except those of a Reverb server.
      discount: What a reward one step later is worth, from 0 to 1.
      learning_rate: Adam's, at the start.
      batch_size: Transitions in each update.
      hidden_sizes: The widths of the networks' layers.
      network: A JSON or YAML file that describes the hidden layers, in place of `hidden_sizes`.
      encoder: What reads images: a small stack on thumbnails, or the convolutions of Nature DQN, which change other
        defaults too. dqn takes those for an image of 36x36 or more, unless `hidden_sizes` or `network` is given.
      dueling: Whether a Q network has a dueling head.
      loss: The loss on Q's errors. Huber's is steadier, but undervalues rare large rewards.
      target_update_rate: The share by which target networks follow each update.
      conservative_weight: How strongly the policy keeps to the logged actions.
      n_step: Rewards summed before bootstrapping.
      observations_per_step: Environment steps for each update.
      min_observations: Environment steps with uniform actions, before the first update.
      exploration: The final chance of a random discrete action, or the noise on a continuous one as a share of half
        its range.
      noise: Independent noise on each action, an Ornstein-Uhlenbeck process, or noise in the policy's weights.
      replay_capacity: The number of transitions that replay keeps.
      priority_exponent: Replay draws in proportion to the error to this power. 0 is uniform.
    """

    steps: int = 10_000
    seed: int = 0
    discount: float = 0.99
    learning_rate: float = 1e-3
    batch_size: int = 128
    hidden_sizes: Sequence[int] = (128, 128)
    network: Network | None = None
    encoder: Encoder | None = None
    dueling: bool = True
    loss: Loss = "huber"
    target_update_rate: float = 0.01
    conservative_weight: float = 1.0
    n_step: int = 3
    observations_per_step: int = 1
    min_observations: int = 1000
    exploration: float = 0.1
    noise: Noise = "gaussian"
    replay_capacity: int = 1_000_000
    priority_exponent: float = 0.0

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "n_step", "observations_per_step", "min_observations", "replay_capacity"):
            check_count(name, getattr(self, name))
        for name in ("discount", "target_update_rate", "exploration"):
            check_range(name, getattr(self, name), 0, 1)
        for name in ("learning_rate", "conservative_weight", "priority_exponent"):
            check_range(name, getattr(self, name), 0)
        if not isinstance(self.hidden_sizes, Sequence) or not self.hidden_sizes:
            raise InputError(f"hidden_sizes is {self.hidden_sizes!r}. Give one or more widths, such as (64, 64).")
        for size in self.hidden_sizes:
            check_count("A width in hidden_sizes", size)
        check_count("seed", self.seed, low=0)
        check_choice("loss", self.loss, Loss)
        check_choice("noise", self.noise, Noise)
        if self.encoder is not None:
            check_choice("encoder", self.encoder, Encoder)
        if self.network is not None:
            object.__setattr__(self, "network", read_network(self.network))

    @property
    def hidden(self) -> Any:
        """The hidden layers, as the networks take them."""
        return self.hidden_sizes if self.network is None else self.network

    @property
    def reads_thumbnails(self) -> bool:
        """Whether the networks make no use of an image beyond its thumbnail."""
        return self.network is None and self.encoder != "nature"


_SHARED = ("steps", "seed", "discount", "learning_rate", "batch_size", "hidden_sizes", "network")
_REPLAY = ("n_step", "observations_per_step", "min_observations", "exploration", "replay_capacity", "priority_exponent")
NATURE_DEFAULTS: Mapping[str, Any] = {
    "learning_rate": 5e-4,
    "batch_size": 32,
    "hidden_sizes": (512,),
    "dueling": False,
    "n_step": 3,
    "replay_capacity": 100_000,
}


@dataclasses.dataclass(frozen=True)
class Algorithm:
    """One entry of `ALGORITHMS`.

    Attributes:
      name: What users call it, and the module of this package whose `build` makes its parts.
      actions: The kind of action that it needs.
      online: Whether it can learn in an environment.
      on_policy: Whether its policy learns only from its own latest episodes, so that it cannot use a log.
      uses: The settings that it reads, beyond those that all read.
      defaults: Where its defaults differ from those of `Settings`.
      prefers_nature: Whether large images get the Nature network unless another is asked for.
    """

    name: str
    actions: Literal["discrete", "continuous", "any"]
    online: bool
    on_policy: bool = False
    uses: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    prefers_nature: bool = False

    def read(self, settings: Settings, online: bool) -> dict[str, Any]:
        """Returns those of the settings that have an effect."""
        idle = [*(() if online else (*_REPLAY, "noise")), "network" if settings.network is None else "hidden_sizes"]
        if settings.encoder is None or settings.network is not None:
            idle.append("encoder")
        return {name: getattr(settings, name) for name in (*_SHARED, *self.uses) if name not in idle}

    def settle(self, given: Mapping[str, Any], online: bool, observations: Any = None) -> Settings:
        """Fills in the defaults, which may depend on the specs of the `observations`, and refuses an idle setting."""
        if online and not self.online:
            others = " or ".join(name for name, algorithm in ALGORITHMS.items() if algorithm.online)
            raise InputError(f"{self.name} learns from a log. Give --data, or choose {others}.")
        if self.on_policy and not online:
            others = ", ".join(name for name, algorithm in ALGORITHMS.items() if not algorithm.online)
            raise InputError(f"{self.name} learns only by acting. Give --env, or choose from {others}.")
        check_keywords(given, Settings)
        chosen = {name: value for name, value in given.items() if value is not None}
        for rival in ("hidden_sizes", "encoder"):
            if "network" in chosen and rival in chosen:
                raise InputError(f"network and {rival} both describe the hidden layers. Give one of them.")
        if self.prefers_nature and not chosen.keys() & {"hidden_sizes", "network"} and _suit_nature(observations):
            chosen.setdefault("encoder", "nature")
        settings = Settings(
            **{**self.defaults, **(NATURE_DEFAULTS if chosen.get("encoder") == "nature" else {}), **chosen}
        )
        if idle := [name for name in chosen if name not in self.read(settings, online)]:
            where = "in an environment" if online else "on a log"
            raise InputError(f"{idle[0]} has no effect on {self.name} {where}. Leave it out.")
        return settings

    def check_actions(self, spec: specs.Array, online: bool) -> None:
        """Refuses actions of the other kind."""
        kind = "discrete" if isinstance(spec, specs.DiscreteArray) else "continuous"
        if self.actions not in (kind, "any"):
            fitting = [other for other in ALGORITHMS.values() if other.actions in (kind, "any")]
            others = ", ".join(other.name for other in fitting if other.online == online)
            raise InputError(f"{self.name} needs {self.actions} actions, and these are {kind}. Choose from {others}.")

    def build(self, shapes: Shapes, settings: Settings, dataset: Any, **options: Any) -> Parts:
        """Makes the networks and the learner. `options` go to the learner."""
        from acme_ext.networks import create_variables

        module = importlib.import_module(f"acme_ext.agents.{self.name}")
        parts = module.build(shapes, settings, dataset, checkpoint=False, seed=settings.seed, **options)
        create_variables(parts.policy, [shapes.observations])  # The learner's batches may hold only thumbnails.
        parts.policy.action_labels = shapes.action_labels  # Its snapshot records them.
        return parts


_Q_LEARNING = {
    "steps": 50_000,
    "learning_rate": 2e-3,
    "batch_size": 64,
    "hidden_sizes": (64, 64),
    "n_step": 10,
    "observations_per_step": 4,
}

ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in [
        Algorithm(
            "dqn",
            "discrete",
            online=True,
            uses=("encoder", "dueling", "loss", "target_update_rate", *_REPLAY),
            prefers_nature=True,
            defaults={**_Q_LEARNING, "exploration": 0.05},
        ),
        Algorithm(
            "ddpg",
            "continuous",
            online=True,
            uses=("noise", "target_update_rate", *_REPLAY),
            defaults={"steps": 20_000, "observations_per_step": 2},
        ),
        Algorithm(
            "pg",
            "any",
            online=True,
            on_policy=True,
            defaults={"steps": 50_000, "learning_rate": 3e-3, "batch_size": 1, "hidden_sizes": (64, 64)},
        ),
        Algorithm(
            "actor_critic",
            "discrete",
            online=True,
            on_policy=True,
            uses=("dueling", "loss", "target_update_rate", *(name for name in _REPLAY if name != "exploration")),
            defaults=_Q_LEARNING,  # Its critic is a DQN.
        ),
        Algorithm(
            "cql",
            "discrete",
            online=False,
            uses=("encoder", "dueling", "loss", "target_update_rate", "conservative_weight"),
        ),
        Algorithm("td3_bc", "continuous", online=False, uses=("target_update_rate", "conservative_weight")),
        Algorithm("bc", "any", online=False),
    ]
}


def find_algorithm(name: str) -> Algorithm:
    """Looks an algorithm up by name."""
    if name not in ALGORITHMS:
        raise InputError(f"algorithm is {name!r}. Choose one of {', '.join(ALGORITHMS)}.")
    return ALGORITHMS[name]


def _suit_nature(observations: Any) -> bool:
    if observations is None or all(len(spec.shape) < 2 for spec in tree.flatten(observations)):
        return False  # Known without loading TensorFlow.
    from acme_ext.networks import nature_dqn

    return nature_dqn.fits(observations)
