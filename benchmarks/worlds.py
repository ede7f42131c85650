"""A randomly drawn business: its export, three candidate rules, and what each is truly worth.

`World` is the plainest kind. Each other kind overrides a few of its methods to add one trait.
"""

from __future__ import annotations

import functools
import itertools
import zlib
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

State = dict[str, np.ndarray]  # All that the future depends on. The first axis is people.
Rule = Callable[[pd.DataFrame], np.ndarray]  # From the listed features to the actions' indices.

LEVEL = 10.0  # A typical reward.
_BATCHES = 20  # Independent Monte Carlo estimates, whose spread gives the error of their mean.
_BATCH_SIZE = 5000
_LEAST_BATCH_SIZE = 50
_NEGLIGIBLE_WEIGHT = 1e-4


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Returns the probabilities that have these log odds."""
    return 1 / (1 + np.exp(-logits))


def autoregress(rng: np.random.Generator, values: np.ndarray, persistence: float) -> np.ndarray:
    """Returns the next values of an AR(1) process whose stationary distribution is the standard normal."""
    return persistence * values + np.sqrt(1 - persistence**2) * rng.standard_normal(len(values))


def _sample(rng: np.random.Generator, probabilities: np.ndarray) -> np.ndarray:
    return (rng.random(probabilities.shape[1]) > probabilities[:-1].cumsum(axis=0)).sum(axis=0)


def _subset(state: State, people: np.ndarray | slice) -> State:
    return {name: values[people] for name, values in state.items()}


class World:
    """Customers whose usage and satisfaction drift. Actions move these, the reward and churn, all smoothly.

    Arrays by action and person are `[A, N]`. The first action is to do nothing, and the last is the strongest contact.
    """

    action_names: tuple[str, ...] = ("none", "email", "coupon", "call")
    people_range = (500, 4000)
    period_range = (6, 16)
    churn_range = (0.01, 0.05)
    noise_range = (2.0, 6.0)
    date_frequencies: tuple[str, ...] = ("MS", "W-MON")
    chance_of_propensities = 0.5  # That the export has the logger's probabilities.
    needs_horizon = False
    is_identified = True  # Otherwise the log gives only bounds.

    def __init__(self, rng: np.random.Generator) -> None:
        self.num_actions = int(rng.integers(2, len(self.action_names), endpoint=True))
        self.actions = np.array([*self.action_names[: self.num_actions - 1], self.action_names[-1]])
        self.people = int(rng.integers(*self.people_range, endpoint=True))
        self.periods = int(rng.integers(*self.period_range, endpoint=True))
        self.frequency = str(rng.choice(self.date_frequencies))
        self.has_propensities = rng.random() < self.chance_of_propensities
        self.discount, self.horizon = self.draw_question(rng)
        self.churn_rate = rng.uniform(*self.churn_range)
        self.noise = rng.uniform(*self.noise_range)
        self.persistence = rng.uniform(0.4, 0.8, 2)
        self.slopes = rng.uniform(0.5, 2.0, 2)

        self.effect_size = 7 * self.standard_error()  # So that about three differences in four can be called.
        self.gains = self.draw_by_action(rng, self.effect_size)
        self.gains_by_usage = self.draw_by_action(rng, 0.7 * self.effect_size)
        self.usage_pushes = self.draw_by_action(rng, 0.1 * self.effect_size)
        self.churn_shifts = self.draw_by_action(rng, 0.1 * self.effect_size)

        self.preferences = rng.normal(0, 0.5, (self.num_actions, 3))
        self.exploration = rng.uniform(0.15, 0.35)
        self.usage_cutoff = rng.uniform(15, 27)
        self.targeted_actions = rng.choice(self.num_actions, 2, replace=False)
        self.export_seed, self.truth_seed = rng.integers(2**32, size=2)

    @classmethod
    def draw(cls, seed: int) -> Self:
        """Returns a world that shares no random number with another kind or seed."""
        return cls(np.random.default_rng([zlib.crc32(cls.__name__.encode()), seed]))

    def draw_question(self, rng: np.random.Generator) -> tuple[float, int | None]:
        """Returns the discount and the horizon."""
        if self.needs_horizon or rng.random() < 0.5:
            return 1.0, int(rng.integers(4, self.periods, endpoint=True))
        return round(rng.uniform(0.85, 0.95), 2), None

    def draw_by_action(self, rng: np.random.Generator, scale: float) -> np.ndarray:
        """Returns a normal coefficient for each action, less their mean."""
        coefficients = rng.normal(0, scale, self.num_actions)
        return (coefficients - coefficients.mean()) / np.sqrt(1 - 1 / self.num_actions)

    def standard_error(self) -> float:
        """Returns roughly how well the log can tell a rule's reward a period from the logger's."""
        periods_left = self.horizon / 2 if self.horizon else 1 / (1 - self.discount + self.churn_rate)
        churn_variance = self.churn_rate * (LEVEL * periods_left) ** 2
        drift_variance = np.sum(self.slopes**2 * (1 + self.persistence) / (1 - self.persistence))
        rows = 0.65 * self.people * self.periods
        return np.sqrt((self.noise**2 + churn_variance + drift_variance) * (self.num_actions - 0.7) / rows)

    # The simulator. Its methods draw as many random numbers whatever the actions, so that policies can share them.

    def start(self, rng: np.random.Generator, people: int) -> State:
        """Returns new people. Half are there when the log begins, and the others join later."""
        return {
            "period": rng.integers(self.periods, size=people) * (rng.random(people) < 0.5),
            "usage": rng.standard_normal(people),
            "satisfaction": rng.standard_normal(people),
        }

    def features(self, state: State) -> dict[str, Any]:
        """Returns the observation, in the export's units."""
        return {"usage": 20 * np.exp(0.4 * state["usage"]), "satisfaction": 6 + state["satisfaction"]}

    def logits(self, state: State) -> np.ndarray:
        constant, by_usage, by_satisfaction = self.preferences.T[:, :, None]
        return constant + by_usage * state["usage"] + by_satisfaction * state["satisfaction"]

    def propensities(self, state: State) -> np.ndarray:
        """Returns the logger's probability of each action."""
        odds = np.exp(self.logits(state))
        return (1 - self.exploration) * odds / odds.sum(axis=0) + self.exploration / self.num_actions

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        response = np.tanh(state["usage"])
        baseline = LEVEL + self.slopes[0] * state["usage"] + self.slopes[1] * state["satisfaction"]
        return baseline + self.gains[action] + self.gains_by_usage[action] * response

    def add_noise(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        """Returns rewards that have these means."""
        return rng.normal(means, self.noise)

    def churn_logits(self, state: State, action: np.ndarray) -> np.ndarray:
        return np.log(self.churn_rate) - 0.4 * state["satisfaction"] + self.churn_shifts[action]

    def churn(self, state: State, action: np.ndarray) -> np.ndarray:
        """Returns the probability that this period is the last."""
        return sigmoid(self.churn_logits(state, action))

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        return state | {
            "period": state["period"] + 1,
            "usage": autoregress(rng, state["usage"], self.persistence[0]) + self.usage_pushes[action],
            "satisfaction": autoregress(rng, state["satisfaction"], self.persistence[1]),
        }

    def is_targeted(self, table: pd.DataFrame) -> pd.Series:
        return table.usage < self.usage_cutoff

    # What an analyst has.

    def rules(self) -> dict[str, Rule]:
        inside, outside = self.targeted_actions
        return {
            "never": lambda table: np.zeros(len(table), int),
            "always": lambda table: np.full(len(table), self.num_actions - 1),
            "targeted": lambda table: np.where(self.is_targeted(table), inside, outside),
        }

    def policies(self) -> dict[str, Rule]:
        """Returns the rules as an analyst writes them, with the actions' names."""
        return {name: functools.partial(self._name_actions, rule) for name, rule in self.rules().items()}

    def _name_actions(self, rule: Rule, table: pd.DataFrame) -> np.ndarray:
        return self.actions[rule(table)]

    def columns(self) -> dict[str, Any]:
        """Returns the roles of the export's columns."""
        observation = list(self.features(self.start(np.random.default_rng(0), 1)))
        roles = {"episode": "person", "time": "date", "observation": observation}
        roles |= {"action": "action", "reward": "outcome", "terminated": "left"}
        return roles | ({"action_prob": "propensity"} if self.has_propensities else {})

    def export(self) -> pd.DataFrame:
        """Returns a row for each person and period, until they leave or the log ends."""
        rng = np.random.default_rng(self.export_seed)
        dates = pd.date_range("2024-01-01", periods=self.periods, freq=self.frequency).strftime("%Y-%m-%d")
        state = self.start(rng, self.people) | {"person": 10001 + np.arange(self.people)}
        steps = []
        while people := len(state["person"]):
            propensities = self.propensities(state)
            action = _sample(rng, propensities)
            left = rng.random(people) < self.churn(state, action)
            step = {"person": state["person"], "date": dates[state["period"]]}
            step |= {name: np.asarray(values) for name, values in self.features(state).items()}
            step |= {"action": self.actions[action], "outcome": self.add_noise(rng, self.mean_reward(state, action))}
            step |= {"left": left, "propensity": propensities[action, np.arange(people)]}
            steps.append(pd.DataFrame(step))
            state = self.advance(rng, state, action)
            state = _subset(state, ~left & (state["period"] < self.periods))
        table = pd.concat(steps).sort_values(["person", "date"], ignore_index=True).round(4)
        return table if self.has_propensities else table.drop(columns="propensity")

    # What only the simulator knows.

    def truths(self, rule: Rule | None = None) -> np.ndarray:
        """Returns independent Monte Carlo estimates of the value of a rule, or else of the logger.

        All policies meet the same random numbers. Reward noise and churn are averaged out and not drawn, and fewer
        people are followed as the discount shrinks their weight.
        """
        rng, logger_rng = np.random.default_rng(self.truth_seed).spawn(2)
        state = self.start(rng, _BATCHES * _BATCH_SIZE) | {"survival": np.ones(_BATCHES * _BATCH_SIZE)}
        values = np.zeros(_BATCHES)
        for step in range(self.horizon) if self.horizon else itertools.count():
            weight = self.discount**step
            if weight * state["survival"].mean() < _NEGLIGIBLE_WEIGHT:
                break
            state = _subset(state, slice(_BATCHES * max(int(weight * _BATCH_SIZE), _LEAST_BATCH_SIZE)))
            action = rule(pd.DataFrame(self.features(state))) if rule else _sample(logger_rng, self.propensities(state))
            rewards = state["survival"] * self.mean_reward(state, action)
            values += weight * rewards.reshape(-1, _BATCHES).mean(axis=0)
            survival = state["survival"] * (1 - self.churn(state, action))
            state = self.advance(rng, state, action) | {"survival": survival}
        return values
