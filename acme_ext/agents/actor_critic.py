"""A policy-gradient actor, taught by a Q-learning critic."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import dm_env
import numpy as np
import tensorflow as tf
import tree
from acme import specs

from acme_ext.agents.agent import Agent
from acme_ext.agents.algorithms.dqn import DQN
from acme_ext.agents.building import check_spec
from acme_ext.agents.hparams import as_dict, join
from acme_ext.agents.pg import PGAgent
from acme_ext.errors import InputError, check_range
from acme_ext.learners import DQNLearner
from acme_ext.learners.common import losses
from acme_ext.networks.compiled import compile_flat
from acme_ext.networks.variables import get_input_signature

_STEPS_PER_ACTOR_UPDATE = 32
_ENTROPY_COST = 0.1  # A young critic is wrong in the same way at every step, and would soon end all exploration.


class ActorCriticAgent(Agent):
    """The actor chooses each action. The critic learns from replay, and says how far each beat the actor's average.

    Attributes:
      actor: The `PGAgent`, whose `policy` and `learner` are also this agent's.
      critic: The DQN agent. Closing this agent closes it.
    """

    def __init__(
        self,
        environment_spec: specs.EnvironmentSpec,
        *,
        actor: PGAgent | None = None,
        actor_kwargs: Mapping[str, Any] | None = None,
        critic: Agent | None = None,
        critic_kwargs: Mapping[str, Any] | None = None,
        hparams: Mapping[str, Any] | None = None,
    ) -> None:
        """Builds whichever part is not given. Their `discount_factor` must agree: by default both are 0.95.

        Args:
          environment_spec: From `acme.make_environment_spec`. The actions must be discrete.
          actor: A `PGAgent`.
          actor_kwargs: Otherwise, the keywords to build one with, beside `hparams["actor_hparams"]`.
          critic: What `make_agent("dqn", ...)` returns.
          critic_kwargs: Otherwise, the keywords of that call, beside `hparams["critic_hparams"]`. In both, its
            `discount` is called `discount_factor`.
          hparams: Changes to `default_hparams()`.
        """
        check_spec(environment_spec)
        spec = environment_spec
        defaults = self.default_hparams()
        chosen = defaults | join("ActorCriticAgent", defaults, as_dict("hparams", hparams), {})
        if not isinstance(spec.actions, specs.DiscreteArray):
            raise InputError("ActorCriticAgent needs discrete actions, and these are continuous. Use PGAgent or ddpg.")
        actor_recipe = _recipe("actor", actor, actor_kwargs, chosen)
        critic_recipe = _recipe("critic", critic, critic_kwargs, chosen)
        if actor is not None and not isinstance(actor, PGAgent):
            raise InputError(f"actor is a {type(actor).__name__}. Give a PGAgent.")
        if critic is not None and not (isinstance(critic, Agent) and isinstance(critic.learner, DQNLearner)):
            raise InputError(f'critic is a {type(critic).__name__} with no DQNLearner. Give make_agent("dqn", ...).')

        self.actor = actor or _build_actor(spec, *actor_recipe)
        self.critic = critic or _build_critic(spec, *critic_recipe)
        try:
            self._check_parts(spec)
        except InputError:
            if critic is None:
                self.critic.close()
            raise
        self.name = chosen["name"]
        self.discount = self.actor.discount
        self.environment_spec = spec
        self.learner = self.actor.learner
        self.policy = self.actor.policy
        self._signature = (get_input_signature(self.policy) or [])[0]
        inputs = [tf.TensorSpec([None], spec.actions.dtype), *tree.flatten(self._signature)]
        self._compiled_advantages = compile_flat(self._flat_advantages, inputs)

    @property
    def discount_factor(self) -> float:
        """`discount`, under the name of its parts' hyperparameter."""
        return self.discount

    @staticmethod
    def default_hparams() -> dict[str, Any]:
        """Returns the hyperparameters and their defaults. Each part has only the one type."""
        return {
            "actor_type": "PGAgent",
            "actor_hparams": None,
            "critic_type": "DQNAgent",
            "critic_hparams": None,
            "name": "actor_critic_agent",
        }

    def observe_first(self, timestep: dm_env.TimeStep) -> None:
        self.actor.observe_first(timestep)
        self.critic.observe_first(timestep)

    def select_action(self, observation: Any) -> np.ndarray:
        return self.actor.select_action(observation)

    def observe(self, action: np.ndarray, next_timestep: dm_env.TimeStep) -> None:
        self.actor.observe(action, next_timestep)
        self.critic.observe(action, next_timestep)

    def update(self, wait: bool = False) -> None:
        """Updates each part that is due. The actor waits until the critic has begun to learn."""
        self.critic.update()
        if self.critic.learner.num_steps:
            self.actor._update_from(self._advantages, _STEPS_PER_ACTOR_UPDATE)
        else:  # One huge first batch would shrink Adam's steps for long after.
            self.actor._forget()

    def _advantages(self, observations: Any, actions: np.ndarray) -> np.ndarray:
        """Returns the critic's value of each action `[B]`, less its mean over the actions that the actor would draw."""
        return self._compiled_advantages([actions, *tree.flatten(observations)])

    @property
    def metrics(self) -> dict[str, float]:
        return self.actor.metrics | {f"critic_{name}": value for name, value in self.critic.metrics.items()}

    @property
    def state(self) -> dict[str, Any]:
        return {"actor": self.actor.state, "critic": self.critic.state}

    def close(self) -> None:
        self.critic.close()

    def _flat_advantages(self, actions: tf.Tensor, *leaves: tf.Tensor) -> tf.Tensor:
        observations = tree.unflatten_as(self._signature, leaves)
        values = self.critic.policy.q_values(observations)
        chances = tf.cast(self.policy.probabilities(observations), values.dtype)
        return losses.at(values, actions) - tf.reduce_sum(chances * values, axis=1)

    def _check_parts(self, spec: specs.EnvironmentSpec) -> None:
        if self.actor.discount != self.critic.discount:
            raise InputError(
                f"The actor's discount_factor is {self.actor.discount}, and the critic's is "
                f"{self.critic.discount}. Give both the same."
            )
        for name, part in {"actor": self.actor, "critic": self.critic}.items():
            if _sizes(part.environment_spec) != _sizes(spec):
                raise InputError(f"The {name} was built for other observations or actions. Give it the same spec.")


def _sizes(spec: specs.EnvironmentSpec) -> list[Any]:
    return [getattr(spec.actions, "num_values", None), *((x.shape, x.dtype) for x in tree.flatten(spec.observations))]


def _recipe(
    part: str, instance: Agent | None, keywords: Mapping[str, Any] | None, hparams: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the hyperparameters and the keywords of the actor or the critic, and refuses any that would be idle."""
    if (kind := hparams[f"{part}_type"]) != (only := ActorCriticAgent.default_hparams()[f"{part}_type"]):
        raise InputError(f"{part}_type is {kind!r}. Give {only!r}, or pass an instance as {part}.")
    recipe = as_dict(f"{part}_hparams", hparams[f"{part}_hparams"]), as_dict(f"{part}_kwargs", keywords)
    if instance is not None and any(recipe):
        raise InputError(
            f"{part} is built already, so {part}_hparams and {part}_kwargs have no effect. Leave them out."
        )
    return recipe


def _build_actor(spec: specs.EnvironmentSpec, hparams: Mapping[str, Any], keywords: Mapping[str, Any]) -> PGAgent:
    defaults = PGAgent.default_hparams() | dict.fromkeys(("policy", "counter", "logger"))
    given = join("actor", defaults, hparams, keywords)
    given.setdefault("entropy_cost", _ENTROPY_COST)
    return PGAgent(spec, **given)


def _build_critic(spec: specs.EnvironmentSpec, hparams: Mapping[str, Any], keywords: Mapping[str, Any]) -> Agent:
    defaults = DQN().settings(online=True)
    del defaults["discount"], defaults["exploration"]  # The first goes by another name, and the actor explores.
    defaults |= {
        "discount_factor": 0.95,
        "replay": "memory",
        **dict.fromkeys(("network", "encoder", "counter", "logger")),
    }
    given = join("critic", defaults, hparams, keywords)
    discount = check_range("discount_factor", given.pop("discount_factor", defaults["discount_factor"]), 0, 1)
    replay = given.pop("replay", defaults["replay"])
    options = {name: given.pop(name, None) for name in ("counter", "logger")}
    settings = {name: value for name, value in given.items() if value is not None}
    return DQN(discount=discount, **DQN.complete(settings, spec.observations)).make_agent(spec, replay, **options)
