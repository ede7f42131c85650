"""The Q network and the hyperparameters that DQN, CQL and the actor-critic's critic share."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from acme_ext.agents.algorithms.base import WithTargets
from acme_ext.agents.building import TaskSpec
from acme_ext.errors import check_choice

if TYPE_CHECKING:
    import sonnet as snt

Loss = Literal["huber", "squared"]
Encoder = Literal["small", "nature"]

_LONGEST_SIDE = 128  # At 480x640, the Nature network's first matrix would hold 139 million weights.
_NATURE_DEFAULTS = {
    "learning_rate": 5e-4,
    "batch_size": 32,
    "hidden_sizes": (512,),
    "dueling": False,
    "n_step": 3,
    "replay_capacity": 100_000,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class WithQ(WithTargets):
    """Learns the value of each discrete action.

    Args:
      dueling: Whether a Q network has a dueling head.
      loss: The loss on Q's errors. Huber's is steadier, but undervalues rare large rewards.
    """

    actions = "discrete"

    dueling: bool = True
    loss: Loss = "huber"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("loss", self.loss, Loss)


@dataclasses.dataclass(frozen=True, kw_only=True)
class QLearning(WithQ):
    """Takes the action of the highest value.

    Args:
      encoder: What reads images: a small stack on thumbnails, or the convolutions of Nature DQN, which change other
        defaults too. dqn takes those for an image of 36x36 or more, unless `hidden_sizes` or `network` is given.
    """

    encoder: Encoder | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder is not None:
            check_choice("encoder", self.encoder, Encoder)

    @classmethod
    def complete(cls, given: Mapping[str, Any], observations: Any) -> Mapping[str, Any]:
        defaults = _NATURE_DEFAULTS if given.get("encoder") == "nature" else {}
        return {name: x for name, x in defaults.items() if hasattr(cls, name)} | {
            **super().complete(given, observations)
        }

    def settings(self, online: bool) -> dict[str, Any]:
        return {name: x for name, x in super().settings(online).items() if (name, x) != ("encoder", None)}

    @property
    def reads_thumbnails(self) -> bool:
        return super().reads_thumbnails and self.encoder != "nature"

    def _q_network(self, task: TaskSpec) -> tuple[snt.Module, snt.Module]:
        """Returns a built Q network, and its greedy policy, whose Q-values are in the rewards' own units."""
        from acme_ext.networks import GreedyPolicy, QNetwork, create_variables, nature_dqn

        options: dict[str, Any] = {"dueling": self.dueling, "scaling": task.scaling, "seed": self.seed}
        if self.encoder == "nature":
            nature_dqn.check_fits(task.observations)
            network = nature_dqn.NatureDQN(task.actions.num_values, self.hidden, longest_side=_LONGEST_SIDE, **options)
        else:
            network = QNetwork(task.actions.num_values, self.hidden, **options)
        policy = GreedyPolicy.in_units(network, task.reward_scale)
        create_variables(policy, [task.observations])
        return network, policy

    def _learner_options(self, task: TaskSpec) -> dict[str, Any]:
        return {
            "discount": self.discount,
            "target_update_period": 1,
            **self._rates(task),
            "huber_loss_parameter": 1.0 if self.loss == "huber" else None,
        }
