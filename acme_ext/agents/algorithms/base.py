"""What every algorithm is, and the hyperparameters that several have. Only building one loads TensorFlow."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from acme_ext._utils.descriptions import Network, read_network
from acme_ext.agents.building import BuiltAgent, TaskSpec
from acme_ext.errors import InputError, check_count, check_range

if TYPE_CHECKING:
    import sonnet as snt
    from acme import specs, types

    from acme_ext.agents.agent import Agent
    from acme_ext.data import Dataset
    from acme_ext.learners.common.optimizers import LearningRate
    from acme_ext.replay import InMemoryBatches

Actions = Literal["discrete", "continuous", "any"]

_MOST_WARM_UP = 5000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """A way to train a policy. Its fields are its hyperparameters, each a keyword of `train` and a flag.

    Args:
      steps: Steps in the environment, or updates on a log. The learning rate falls over the second half of them.
      seed: Decides every random draw, except those of a Reverb server.
      discount: What a reward one step later is worth, from 0 to 1.

    Attributes:
      name: What users call it.
      actions: The kind of action that it needs.
      online: Whether it is made to learn in an environment.
      on_policy: Whether its policy learns only from its own latest episodes, so that it cannot use a log.
      online_only: The fields that have no effect on a log.
      fine_tunes: Whether what it learned from a log can go on learning in an environment.
      needs_next_action: Whether its batches from a log hold the logged next action among their extras.
    """

    name: ClassVar[str]
    actions: ClassVar[Actions] = "any"
    online: ClassVar[bool] = False
    on_policy: ClassVar[bool] = False
    online_only: ClassVar[tuple[str, ...]] = ()
    fine_tunes: ClassVar[bool] = False
    needs_next_action: ClassVar[bool] = False

    steps: int = 10_000
    seed: int = 0
    discount: float = 0.99

    def __post_init__(self) -> None:
        check_count("steps", self.steps)
        check_count("seed", self.seed, low=0)
        check_range("discount", self.discount, 0, 1)

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        """Makes the networks and the learner. `dataset` and `options` go to the learner."""
        raise InputError(f"{type(self).__name__} has no `build` of its own. Define build(task, dataset, **options).")

    def make_agent(self, spec: specs.EnvironmentSpec, replay: str, **options: Any) -> Agent:
        """Makes an agent that learns online. `options` go to its learner."""
        raise InputError(f"{type(self).__name__} has no `make_agent` of its own. Define it, or leave `online` false.")

    @classmethod
    def complete(cls, given: Mapping[str, Any], observations: Any) -> Mapping[str, Any]:
        """Adds the defaults that depend on what is given, or on the specs of the `observations` if those are known."""
        return given

    @classmethod
    def unsuited(cls, log: Dataset) -> str | None:
        """Says in a sentence why it cannot learn from this log, if it cannot."""
        return None

    def settings(self, online: bool) -> dict[str, Any]:
        """Returns the hyperparameters that have an effect."""
        return {name: x for name, x in vars(self).items() if online or name not in self.online_only}

    def batches(self, rows: types.Transition) -> InMemoryBatches:
        """Returns a log's transitions as the learner's dataset."""
        from acme_ext.replay import InMemoryBatches

        return InMemoryBatches(rows)

    def prepare(self, rows: types.Transition) -> types.Transition:
        """Returns a log's transitions in the form that the learner needs."""
        return rows

    def built(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        """Calls `build`, and makes the policy ready for a snapshot. The caller keeps the checkpoints."""
        from acme_ext.networks import create_variables

        built = self.build(task, dataset, checkpoint=False, seed=self.seed, **options)
        if not isinstance(built, BuiltAgent):
            raise InputError(f"{self.name}'s build returned {built!r}. Return BuiltAgent(learner, policy).")
        create_variables(built.policy, [task.observations])  # The learner's batches may hold only thumbnails.
        built.policy.action_labels = task.action_labels
        return built


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkAlgorithm(Algorithm):
    """Trains networks by gradient descent.

    Args:
      learning_rate: Adam's, at the start.
      batch_size: Transitions in each update.
      hidden_sizes: The widths of the networks' layers.
      network: A JSON or YAML file that describes the hidden layers, in place of `hidden_sizes`.
    """

    fine_tunes = True

    learning_rate: float = 1e-3
    batch_size: int = 128
    hidden_sizes: Sequence[int] = (128, 128)
    network: Network | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("learning_rate", self.learning_rate, 0)
        check_count("batch_size", self.batch_size)
        if not isinstance(self.hidden_sizes, Sequence) or not self.hidden_sizes:
            raise InputError(f"hidden_sizes is {self.hidden_sizes!r}. Give one or more widths, such as (64, 64).")
        for size in self.hidden_sizes:
            check_count("A width in hidden_sizes", size)
        if self.network is not None:
            object.__setattr__(self, "network", read_network(self.network))

    @classmethod
    def complete(cls, given: Mapping[str, Any], observations: Any) -> Mapping[str, Any]:
        if "network" in given and (rivals := sorted(given.keys() & {"hidden_sizes", "encoder"})):
            raise InputError(f"network and {rivals[0]} both describe the hidden layers. Give one of them.")
        return given

    def settings(self, online: bool) -> dict[str, Any]:
        found = super().settings(online)
        del found["network" if self.network is None else "hidden_sizes"]
        return found

    @property
    def hidden(self) -> Any:
        """The hidden layers, as the networks take them."""
        return self.hidden_sizes if self.network is None else self.network

    @property
    def reads_thumbnails(self) -> bool:
        """Whether the networks make no use of an image beyond its thumbnail."""
        return self.network is None

    def schedule(self, task: TaskSpec, peak: float | None = None) -> LearningRate:
        """Returns a rate that has fallen almost to 0 by the last update, so that the final policy has settled.

        It starts at `peak`, or by default at `learning_rate`. In fine-tuning it first climbs back from where the
        earlier run left it, since a jump would undo what had settled.
        """
        import tensorflow as tf

        from acme_ext.learners.common.optimizers import annealed

        updates = self._updates(task)
        rate = annealed(self.learning_rate if peak is None else peak, updates + 1)
        warm_up = min(task.earlier_updates // 2, _MOST_WARM_UP)

        def at(done: tf.Tensor) -> tf.Tensor:
            own = tf.clip_by_value(done - task.earlier_updates, 0, updates)
            return rate(own) * tf.minimum(1.0, (1 + own) / (1 + warm_up))

        return at

    def batches(self, rows: types.Transition) -> InMemoryBatches:
        from acme_ext.replay import InMemoryBatches

        return InMemoryBatches(rows, self.batch_size)

    def prepare(self, rows: types.Transition) -> types.Transition:
        from acme_ext.networks.layers.images import thumbnails

        return thumbnails(rows) if self.reads_thumbnails else rows

    def _updates(self, task: TaskSpec) -> int:
        return self.steps

    def _actor(self, task: TaskSpec, rng: Any) -> snt.Module:
        """Returns a built network from observations to logits, or to a continuous action."""
        from acme_ext.networks import PolicyNetwork, QNetwork, create_variables

        if task.num_actions:
            network = QNetwork(task.num_actions, self.hidden, dueling=False, scaling=task.scaling, seed=rng)
        else:
            network = PolicyNetwork(task.actions, self.hidden, scaling=task.scaling, seed=rng)
        create_variables(network, [task.observations])
        return network

    def _stochastic_actor(self, task: TaskSpec, rng: Any) -> tuple[snt.Module, snt.Module]:
        """Returns a network of logits or of a Gaussian, and the policy that takes its likeliest action."""
        from acme_ext.networks import CategoricalPolicy
        from acme_ext.networks.control import GaussianPolicy

        actor = self._actor(task, rng)
        return (actor, CategoricalPolicy(actor)) if task.num_actions else (GaussianPolicy(actor, task.actions), actor)

    def _twin_critics(self, task: TaskSpec, rng: Any, **options: Any) -> list[snt.Module]:
        return [self._critic(task, rng, **options) for _ in range(2)]

    def _critic(self, task: TaskSpec, rng: Any, **options: Any) -> snt.Module:
        """Returns a network from observations to each action's Q, or from those and a continuous action to its Q."""
        from acme_ext.networks import CriticNetwork, QNetwork

        if task.num_actions:
            return QNetwork(task.num_actions, self.hidden, scaling=task.scaling, seed=rng)
        return CriticNetwork(task.actions, self.hidden, scaling=task.scaling, seed=rng, **options)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WithTargets(NetworkAlgorithm):
    """Bootstraps from slow copies of its networks.

    Args:
      target_update_rate: The share by which target networks follow each update.
    """

    target_update_rate: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("target_update_rate", self.target_update_rate, 0, 1)

    def _rates(self, task: TaskSpec) -> dict[str, Any]:
        return {"learning_rate": self.schedule(task), "target_update_rate": self.target_update_rate}


@dataclasses.dataclass(frozen=True, kw_only=True)
class UsualSizes(WithTargets):
    """The sizes and the rates that papers on continuous control have shared since SAC and TD3."""

    actions = "continuous"

    learning_rate: float = 3e-4
    batch_size: int = 256
    hidden_sizes: Sequence[int] = (256, 256)
    target_update_rate: float = 0.005


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cautious(Algorithm):
    """Learns from a log, and does not trust what it has little evidence for.

    Args:
      conservative_weight: How strongly the policy keeps to the logged actions.
    """

    conservative_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("conservative_weight", self.conservative_weight, 0)
