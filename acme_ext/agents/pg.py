"""REINFORCE: an agent that learns from its own latest episodes, and then forgets them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dm_env
import numpy as np
import sonnet as snt
import tensorflow as tf
import tree
from acme import specs, types
from acme.utils import counting, loggers

from acme_ext.agents.actor import ExploringActor
from acme_ext.agents.agent import Agent
from acme_ext.agents.algorithms.base import NetworkAlgorithm
from acme_ext.agents.building import TaskSpec, check_spec
from acme_ext.agents.exploration import Exploration
from acme_ext.agents.feed import Feed
from acme_ext.agents.hparams import as_dict, join
from acme_ext.agents.progress import Progress
from acme_ext.agents.sampling import CategoricalDraws, GaussianDraws
from acme_ext.errors import InputError, check_range
from acme_ext.learners.common.optimizers import LearningRate
from acme_ext.learners.control.pg import PGLearner
from acme_ext.networks import CategoricalPolicy, PolicyNetwork, QNetwork, create_variables
from acme_ext.networks.control import GaussianPolicy, state_value
from acme_ext.replay.n_step import NStepAdder


class PGAgent(Agent):
    """REINFORCE with a baseline. Where a time limit cuts an episode, the baseline stands in for the rest of it."""

    def __init__(
        self,
        environment_spec: specs.EnvironmentSpec,
        policy: snt.Module | None = None,
        *,
        hparams: Mapping[str, Any] | None = None,
        counter: counting.Counter | None = None,
        logger: loggers.Logger | None = None,
        **keywords: Any,
    ) -> None:
        """Builds the networks and the learner. It writes no files.

        Args:
          environment_spec: From `acme.make_environment_spec`.
          policy: Maps observations to logits, or to the mean of a continuous action. By default an MLP.
          hparams: Changes to `default_hparams()`.
          counter: Counts the learner's steps.
          logger: Gets the learner's losses.
          **keywords: Further hyperparameters.
        """
        check_spec(environment_spec)
        spec = environment_spec
        defaults = self.default_hparams()
        given = join("PGAgent", defaults, as_dict("hparams", hparams), keywords)
        chosen = defaults | given
        self.name = chosen["name"]
        self.discount = check_range("discount_factor", chosen["discount_factor"], 0, 1)
        shared = {name: chosen[name] for name in ("learning_rate", "batch_size", "steps", "seed", "network")}
        shared["hidden_sizes"] = (chosen if chosen["network"] is None else given).get("hidden_sizes")
        shared = {name: x for name, x in shared.items() if x is not None}
        settings = NetworkAlgorithm(**NetworkAlgorithm.complete(shared, None))
        task = TaskSpec.of_environment(spec)
        rng = np.random.default_rng(settings.seed)
        options: dict[str, Any] = {"scaling": task.scaling, "seed": rng}
        self.policy, network, draws = _policies(spec, policy, settings.hidden, options)
        baseline = state_value(settings.hidden, **options)

        self.environment_spec = spec
        self._batch_size = settings.batch_size
        self._feed = Feed(spec)
        self._steps: list[types.Transition] = []  # Those since the last update.
        self._ends: list[int] = []  # How many of them there were as each episode ended.
        self._draw: np.ndarray | None = None
        self._actor = ExploringActor(draws, NStepAdder(self._steps.append, 1, 1.0), spec.actions, 0, settings.seed)
        self._steps_done = tf.Variable(0.0, dtype=tf.float64, trainable=False)
        rate: LearningRate = settings.learning_rate
        if chosen["steps"] is not None:
            schedule: Any = settings.schedule(task)
            rate = lambda _: schedule(tf.cast(self._steps_done, tf.float32))  # noqa: E731
        self.learner = PGLearner(
            network,
            baseline,
            self.discount,
            self._feed,
            learning_rate=rate,
            entropy_cost=chosen["entropy_cost"],
            counter=counter,
            logger=logger,
            checkpoint=False,
            seed=settings.seed,
            jit_compile=False,  # One graph serves episodes of every length, where XLA would compile each.
        )

    @property
    def discount_factor(self) -> float:
        """`discount`, under the name of its hyperparameter."""
        return self.discount

    @staticmethod
    def default_hparams() -> dict[str, Any]:
        """Returns the hyperparameters and their defaults.

        An update waits until whole episodes hold `batch_size` steps. With `steps`, the learning rate falls over the
        second half of that many. `hidden_sizes` or `network` shapes the baseline, and the policy unless one is given.
        """
        return {
            "discount_factor": 0.95,
            "entropy_cost": 0.01,
            "learning_rate": 3e-3,
            "batch_size": 1,
            "hidden_sizes": (64, 64),
            "network": None,
            "steps": None,
            "seed": 0,
            "name": "pg_agent",
        }

    def observe_first(self, timestep: dm_env.TimeStep) -> None:
        self._end_episode()  # One that was abandoned counts as cut.
        self._actor.observe_first(timestep)

    def select_action(self, observation: Any) -> np.ndarray:
        action = self._actor.select_action(observation)
        if isinstance(self.environment_spec.actions, specs.DiscreteArray):
            return action
        self._draw = action
        return self._clipped(action)

    def observe(self, action: np.ndarray, next_timestep: dm_env.TimeStep) -> None:
        if self._draw is not None and np.array_equal(action, self._clipped(self._draw)):
            action = self._draw  # The Gaussian's density is that of the draw before clipping.
        self._actor.observe(action, next_timestep)
        if next_timestep.last():
            self._end_episode()

    def update(self, wait: bool = False) -> None:
        """Learns from the returns, if an episode has just ended and there are enough steps."""
        if self._ends and self._ends[-1] == len(self._steps) >= self._batch_size:
            self._learn(to_episode_ends(self._stacked(), self._ends, self.discount))

    def _update_from(self, advantages: Callable[[Any, np.ndarray], np.ndarray], fewest_steps: int) -> None:
        """For `ActorCriticAgent`: learns from `advantages(observations, actions)`, which need no episode to end."""
        if len(self._steps) >= max(fewest_steps, self._batch_size):
            steps = self._stacked()
            self._learn(steps._replace(reward=advantages(steps.observation, steps.action), discount=0 * steps.discount))

    def _forget(self) -> None:
        """Lets go of the steps since the last update."""
        self._steps_done.assign_add(len(self._steps))
        self._steps.clear()
        self._ends.clear()

    @property
    def state(self) -> dict[str, Any]:
        progress = Progress(self._save, self._restore)
        return {"learner": self.learner, "actor": self._actor, "agent": progress, "steps_done": self._steps_done}

    def _save(self) -> dict[str, Any]:
        return {"steps": tree.flatten(self._stacked()) if self._steps else [], "ends": list(self._ends)}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._steps[:] = [tree.unflatten_as(self._feed.element_spec, row) for row in zip(*state["steps"], strict=True)]
        self._ends = list(state["ends"])

    def _clipped(self, action: np.ndarray) -> np.ndarray:
        return np.asarray(action.clip(self.environment_spec.actions.minimum, self.environment_spec.actions.maximum))

    def _end_episode(self) -> None:
        if len(self._steps) > (self._ends[-1] if self._ends else 0):
            self._ends.append(len(self._steps))

    def _stacked(self) -> types.Transition:
        columns = zip(tree.flatten(self._feed.element_spec), *map(tree.flatten, self._steps), strict=True)
        arrays = [np.array(rows, spec.dtype.as_numpy_dtype) for spec, *rows in columns]
        return tree.unflatten_as(self._feed.element_spec, arrays)

    def _learn(self, batch: types.Transition) -> None:
        self._feed.batches.append(batch)
        self.learner.step()
        self._forget()


def to_episode_ends(steps: types.Transition, ends: Sequence[int], discount: float) -> types.Transition:
    """Lengthens each of consecutive steps into the n-step transition that reaches the end of its episode."""
    rewards = steps.reward.copy()
    discounts = steps.discount.copy()
    last = np.repeat(ends, np.diff(ends, prepend=0)) - 1
    for row in np.flatnonzero(last > np.arange(len(last)))[::-1]:
        rewards[row] += discount * discounts[row] * rewards[row + 1]
        discounts[row] *= discount * discounts[row + 1]
    final = tree.map_structure(lambda leaf: leaf[last], steps.next_observation)
    return steps._replace(reward=rewards, discount=discounts, next_observation=final)


def _policies(
    spec: specs.EnvironmentSpec, given: snt.Module | None, hidden_sizes: Any, options: Mapping[str, Any]
) -> tuple[snt.Module, snt.Module, Exploration]:
    """Returns one policy in three forms: to take away, to train, and to act by."""
    if given is not None and not isinstance(given, snt.Module):
        raise InputError(f"policy is {given!r}. Give a Sonnet module, and any hyperparameters as hparams=.")
    discrete = isinstance(spec.actions, specs.DiscreteArray)
    if discrete:
        network = given or QNetwork(spec.actions.num_values, hidden_sizes, dueling=False, **options)
    else:
        network = given or PolicyNetwork(spec.actions, hidden_sizes, **options)
    shape = [spec.actions.num_values] if discrete else list(spec.actions.shape)
    output = create_variables(network, [spec.observations])
    if not isinstance(output, tf.TensorSpec) or output.shape != shape:
        wanted = "logits" if discrete else "a mean action"
        raise InputError(f"The policy returns {output} for each row. Make it return {wanted} of shape {shape}.")
    if not discrete:
        gaussian = GaussianPolicy(network, spec.actions)
        return network, gaussian, GaussianDraws(gaussian, spec.observations, spec.actions)
    policy = CategoricalPolicy(network)
    create_variables(policy, [spec.observations])
    return policy, network, CategoricalDraws(policy, spec.observations, spec.actions)
