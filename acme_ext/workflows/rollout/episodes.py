"""Plays episodes in copies of an environment, in lockstep, so that the policy sees batches."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest, map_nest, seal
from acme_ext.data.schema import Schema
from acme_ext.environments import Environment
from acme_ext.environments.batches import Batch
from acme_ext.policies.acting import Choice, Chooser


@dataclasses.dataclass
class Episode:
    """What happened in one episode of T steps.

    Attributes:
      rewards: T of them.
      discounts: The environment's own, T of them.
      ended: Whether the environment ended the episode, by termination or by a time limit.
      observations: T + 1 of them, if recorded.
      choices: T of them, each for this episode alone, if recorded.
    """

    rewards: list[float] = dataclasses.field(default_factory=list)
    discounts: list[float] = dataclasses.field(default_factory=list)
    ended: bool = False
    observations: list[Nest] = dataclasses.field(default_factory=list)
    choices: list[Choice] = dataclasses.field(default_factory=list)

    @property
    def terminated(self) -> bool:
        return self.ended and not self.discounts[-1]

    def discounted_return(self, discount: float) -> float:
        weights = np.cumprod(discount * np.array(self.discounts[:-1], np.float64))
        return float(np.append(1, weights) @ np.array(self.rewards, np.float64))


def play(
    batch: Batch, seeds: Sequence[int], chooser: Chooser, most_steps: int, record: bool, on_end: Callable[[], object]
) -> list[Episode]:
    """Plays one episode for each seed.

    Every batch has a row for each, so a policy may keep a state for each row. An episode that is over repeats the last
    observation that it acted on, and its action is dropped.
    """
    latest = batch.reset(seeds)
    episodes = [Episode(observations=[observation] if record else []) for observation in latest]
    running = list(range(len(seeds)))
    for _ in range(most_steps):
        choice = chooser.choose(_stack(latest))
        for row, timestep in zip(running, batch.step(choice.actions, running), strict=True):
            episode = episodes[row]
            episode.rewards.append(timestep.reward)
            episode.discounts.append(timestep.discount)
            if record:
                episode.observations.append(timestep.observation)
                episode.choices.append(Choice._make(part if part is None else part[row] for part in choice))
            if timestep.last():
                episode.ended = True
                on_end()
            else:
                latest[row] = timestep.observation
        if not (running := [row for row in running if not episodes[row].ended]):
            break
    for _ in running:
        on_end()
    return episodes


def proposes_the_same(chooser: Chooser, episodes: Sequence[Episode]) -> bool:
    """Shows a fresh chooser the batches of one `play` again, to learn whether its policy draws actions at random."""
    for step in range(max(len(episode.choices) for episode in episodes)):
        earlier = {row: each.choices[step].proposed for row, each in enumerate(episodes) if step < len(each.choices)}
        if not step and earlier[0] is None:
            return True
        batch = _stack([episode.observations[min(step, len(episode.choices) - 1)] for episode in episodes])
        again = chooser.choose(batch).proposed
        if again is not None and not np.array_equal(again[list(earlier)], np.array(list(earlier.values()))):
            return False
    return True


def schema_of(environment: Environment) -> Schema:
    """Returns what a log of the environment would say of its observations and actions."""
    count = getattr(environment.action_spec(), "num_values", None)
    space = getattr(environment.raw, "single_action_space", None) or getattr(environment.raw, "action_space", None)
    start = int(getattr(space, "start", 0)) if count else 0
    return Schema.of_specs(environment.observation_spec(), count and range(start, start + count))


def as_dataset(episodes: Sequence[Episode], schema: Schema, with_probs: bool) -> Dataset:
    """Returns recorded episodes as a log."""
    own = np.concatenate([[*each.discounts[:-1], each.discounts[-1] or 1] for each in episodes])
    choices = [choice for episode in episodes for choice in episode.choices]
    return Dataset(
        observations=map_nest(seal, _stack([each for episode in episodes for each in episode.observations[:-1]])),
        actions=np.array([choice.actions for choice in choices]),
        rewards=np.concatenate([episode.rewards for episode in episodes]),
        next_observations=map_nest(seal, _stack([each for episode in episodes for each in episode.observations[1:]])),
        episode_lengths=np.array([len(episode.rewards) for episode in episodes]),
        terminated=np.array([episode.terminated for episode in episodes]),
        action_probs=np.array([c.probs for c in choices]) if with_probs and choices[0].probs is not None else None,
        num_actions=len(schema.actions) if schema.actions else None,
        step_discounts=own if (own != 1).any() else None,
        schema=schema,
    )


def _stack(observations: Sequence[Nest]) -> Nest:
    return map_nest(lambda *leaves: np.array(leaves), *observations)
