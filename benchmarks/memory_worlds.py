"""Kinds of world whose listed features are not the whole state.

The export still tells the rest: by a person's earlier rows, by the date, or by the logger's exact probabilities.
"""

from __future__ import annotations

import numpy as np

from benchmarks.worlds import State, World, autoregress

_MONTHS = 12


def _no_history(people: int, periods: int) -> np.ndarray:
    """Returns the earlier actions, latest first, of people who have had no contact."""
    return np.zeros((people, periods), np.int8)


def _remember(history: np.ndarray, action: np.ndarray) -> np.ndarray:
    return np.column_stack([action.astype(history.dtype), history[:, :-1]])


class DistributedLag(World):
    """A contact goes on changing the reward for two to four later periods."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.lag_weights = rng.dirichlet(np.full(rng.integers(2, 4, endpoint=True), 3))
        gains = self.draw_by_action(rng, 1.5 * self.effect_size)
        self.lagged_gains = gains - gains[0]

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"lags": _no_history(people, len(self.lag_weights))}

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().mean_reward(state, action) + self.lagged_gains[state["lags"]] @ self.lag_weights

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        return super().advance(rng, state, action) | {"lags": _remember(state["lags"], action)}


class Habit(World):
    """Repeated contact builds a habit, which fades without it. The habit pays, and dulls the next contact."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.habit_persistence = rng.uniform(0.5, 0.8)
        self.habit_gain = rng.uniform(2, 5) * self.effect_size
        self.habituation = rng.uniform(0, 0.5)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"habit": np.zeros(people)}

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        gain = self.habit_gain * state["habit"] * (1 - self.habituation * (action > 0))
        return super().mean_reward(state, action) + gain

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        habit = self.habit_persistence * state["habit"] + (1 - self.habit_persistence) * (action > 0)
        return super().advance(rng, state, action) | {"habit": habit}


class Cooldown(World):
    """A contact pays, but is as good as none if the same was made in the last two periods."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.gains[1:] = self.gains[0] + rng.uniform(2, 5, self.num_actions - 1) * self.effect_size

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"recent": _no_history(people, 2)}

    def effective(self, state: State, action: np.ndarray) -> np.ndarray:
        latest, earlier = state["recent"].T
        return np.where((action == latest) | (action == earlier), 0, action)

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().mean_reward(state, self.effective(state, action))

    def churn_logits(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().churn_logits(state, self.effective(state, action))

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        recent = _remember(state["recent"], action)
        return super().advance(rng, state, self.effective(state, action)) | {"recent": recent}


class HiddenDemand(World):
    """Each person's rewards have AR(1) noise, which neither the logger nor the actions touch."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.demand_persistence = rng.uniform(0.6, 0.9)
        self.demand_slope = rng.uniform(2, 5)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"demand": rng.standard_normal(people)}

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().mean_reward(state, action) + self.demand_slope * state["demand"]

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        demand = autoregress(rng, state["demand"], self.demand_persistence)
        return super().advance(rng, state, action) | {"demand": demand}


class HiddenType(World):
    """Some people are keen for life. They pay more, leave less, and respond to the actions in their own way."""

    needs_horizon = True

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.share_keen = rng.uniform(0.25, 0.5)
        self.keen_gains = rng.uniform(2, 5) + self.draw_by_action(rng, 2 * self.effect_size)
        self.keen_pushes = self.draw_by_action(rng, 0.3)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"keen": rng.random(people) < self.share_keen}

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().mean_reward(state, action) + state["keen"] * self.keen_gains[action]

    def churn_logits(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().churn_logits(state, action) - (state["keen"] - self.share_keen)

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        following = super().advance(rng, state, action)
        return following | {"usage": following["usage"] + state["keen"] * self.keen_pushes[action]}


class Seasonal(World):
    """Rewards and responses follow the month of the year, and the logger contacts more in the high season."""

    period_range = (_MONTHS, 16)  # So that the log shows every month.
    date_frequencies = ("MS",)
    needs_horizon = True

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.cycle = np.sin(2 * np.pi * (np.arange(_MONTHS) / _MONTHS + rng.random()))
        self.amplitudes = rng.uniform(1.5, 4) + self.draw_by_action(rng, 0.5 * self.effect_size)
        self.seasonal_preference = rng.uniform(0.7, 1.5)

    def season(self, state: State) -> np.ndarray:
        return self.cycle[state["period"] % _MONTHS]

    def logits(self, state: State) -> np.ndarray:
        logits = super().logits(state)
        logits[-1] += self.seasonal_preference * self.season(state)
        return logits

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().mean_reward(state, action) + self.amplitudes[action] * self.season(state)


class Confounded(World):
    """The logger sees a passing intent to buy, which is not exported. Its logged probabilities are exact."""

    chance_of_propensities = 1.0

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.intent_slope = rng.uniform(1.5, 4)
        self.intent_preference = rng.choice([-1, 1]) * rng.uniform(0.7, 1.5)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"intent": rng.standard_normal(people)}

    def logits(self, state: State) -> np.ndarray:
        logits = super().logits(state)
        logits[-1] += self.intent_preference * state["intent"]
        return logits

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().mean_reward(state, action) + self.intent_slope * state["intent"]

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        return super().advance(rng, state, action) | {"intent": rng.standard_normal(len(action))}


class DelayedChurn(World):
    """A contact changes the odds of leaving two or three periods later."""

    churn_range = (0.03, 0.06)

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.delay = int(rng.integers(2, 3, endpoint=True))
        self.delayed_shifts = rng.choice([-1, 1]) * rng.uniform(0.8, 1.4) * np.linspace(0, 1, self.num_actions)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"pending": _no_history(people, self.delay)}

    def churn_logits(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().churn_logits(state, action) + self.delayed_shifts[state["pending"][:, -1]]

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        return super().advance(rng, state, action) | {"pending": _remember(state["pending"], action)}


class LagAndSeason(DistributedLag, Seasonal):
    """Effects come late, and the month matters."""


class HabitAndType(Habit, HiddenType):
    """Contact builds a habit, and some people are keen."""


class CooldownAndDemand(Cooldown, HiddenDemand):
    """Repeated contacts are wasted, and rewards are autocorrelated."""


MEMORY: dict[str, type[World]] = {
    "lag": DistributedLag,
    "habit": Habit,
    "cooldown": Cooldown,
    "demand": HiddenDemand,
    "hidden_type": HiddenType,
    "seasonal": Seasonal,
    "confounded": Confounded,
    "delayed_churn": DelayedChurn,
    "lag_seasonal": LagAndSeason,
    "habit_type": HabitAndType,
    "cooldown_demand": CooldownAndDemand,
}
