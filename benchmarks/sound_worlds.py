"""Kinds of world whose listed features are the whole state. Each has one trait that real exports have."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.worlds import LEVEL, State, World, sigmoid

_REGIONS = ["east", "north", "south", "west"]
_TIERS = ["bronze", "silver", "gold"]


class Thresholds(World):
    """The reward, the response and the logger all jump at thresholds, and the two features interact."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.thresholds = rng.uniform(-0.7, 0.7, 2)
        self.jump = rng.uniform(2, 5)
        self.interaction = rng.normal(0, 1)
        self.gains_at_risk = self.draw_by_action(rng, 2 * self.effect_size)
        self.preferences_at_risk = self.draw_by_action(rng, 1)

    def is_at_risk(self, state: State) -> np.ndarray:
        return (state["usage"] < self.thresholds[0]) & (state["satisfaction"] < self.thresholds[1])

    def logits(self, state: State) -> np.ndarray:
        return super().logits(state) + np.outer(self.preferences_at_risk, self.is_at_risk(state))

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        interaction = self.interaction * state["usage"] * state["satisfaction"]
        jump = self.is_at_risk(state) * (self.gains_at_risk[action] - self.jump)
        return super().mean_reward(state, action) + interaction + jump

    def is_targeted(self, table: pd.DataFrame) -> pd.Series:
        return super().is_targeted(table) & (table.satisfaction < 6.5)


class Static(World):
    """A skewed income and a region never change. The reward, the response and the logger depend on them."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.income_slope = rng.uniform(1, 2.5)
        self.region_levels = rng.normal(0, 1.5, len(_REGIONS))
        self.gains_by_region = np.stack([self.draw_by_action(rng, 0.7 * self.effect_size) for _ in _REGIONS])
        self.preferences_by_income = self.draw_by_action(rng, 0.5)

    def start(self, rng: np.random.Generator, people: int) -> State:
        region = rng.choice(len(_REGIONS), people, p=[0.4, 0.3, 0.2, 0.1])
        return super().start(rng, people) | {"log_income": rng.standard_normal(people), "region": region}

    def features(self, state: State) -> dict[str, Any]:
        income = np.round(40_000 * np.exp(0.9 * state["log_income"]))
        region = pd.Categorical.from_codes(state["region"], _REGIONS)
        return super().features(state) | {"income": income, "region": region}

    def logits(self, state: State) -> np.ndarray:
        return super().logits(state) + np.outer(self.preferences_by_income, state["log_income"])

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        level = self.income_slope * state["log_income"] + self.region_levels[state["region"]]
        return super().mean_reward(state, action) + level + self.gains_by_region[state["region"], action]

    def is_targeted(self, table: pd.DataFrame) -> pd.Series:
        return (table.income > 60_000) | (table.region == "north")


class Stores(World):
    """Hundreds of stores have numbers that mean nothing. Better stores contact more, and log no probabilities."""

    chance_of_propensities = 0.0

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.store_numbers = rng.choice(np.arange(1000, 10_000), rng.integers(200, 400), replace=False)
        self.quality = rng.standard_normal(len(self.store_numbers))
        self.quality_slope = rng.uniform(1.5, 3)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"store": rng.integers(len(self.store_numbers), size=people)}

    def features(self, state: State) -> dict[str, Any]:
        return super().features(state) | {"store": self.store_numbers[state["store"]]}

    def logits(self, state: State) -> np.ndarray:
        logits = super().logits(state)
        logits[-1] += self.quality[state["store"]]
        return logits

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().mean_reward(state, action) + self.quality_slope * self.quality[state["store"]]


class Tiers(World):
    """People move between three tiers, by their usage and the action. Higher tiers pay more."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.tier_premium = rng.uniform(1.5, 3)
        self.gains_by_tier = np.stack([self.draw_by_action(rng, 0.7 * self.effect_size) for _ in _TIERS])
        self.upgrade_shifts = self.draw_by_action(rng, 0.5)
        self.preferences_by_tier = self.draw_by_action(rng, 0.5)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"tier": rng.choice(len(_TIERS), people, p=[0.6, 0.3, 0.1])}

    def features(self, state: State) -> dict[str, Any]:
        return super().features(state) | {"tier": pd.Categorical.from_codes(state["tier"], _TIERS)}

    def logits(self, state: State) -> np.ndarray:
        return super().logits(state) + np.outer(self.preferences_by_tier, state["tier"] - 1)

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        premium = self.tier_premium * state["tier"]
        return super().mean_reward(state, action) + premium + self.gains_by_tier[state["tier"], action]

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        rises = rng.random(len(action)) < sigmoid(-2 + 0.5 * state["usage"] + self.upgrade_shifts[action])
        falls = rng.random(len(action)) < 0.1
        return super().advance(rng, state, action) | {"tier": np.clip(state["tier"] + rises - falls, 0, 2)}

    def is_targeted(self, table: pd.DataFrame) -> pd.Series:
        return table.tier == "bronze"


class HeavyTail(World):
    """Rewards are lognormal. `noise` is the standard deviation of a typical one."""

    noise_range = (15.0, 30.0)

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return np.maximum(super().mean_reward(state, action), 0.1 * LEVEL)

    def add_noise(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        log_variance = np.log1p((self.noise / LEVEL) ** 2)
        return means * rng.lognormal(-log_variance / 2, np.sqrt(log_variance), len(means))


class RareSales(HeavyTail):
    """The reward is 0 but for a large sale in a few rows of a hundred."""

    noise_range = (40.0, 70.0)

    def add_noise(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        mean_sale = 0.8 * self.noise**2 / LEVEL
        is_sale = rng.random(len(means)) < means / mean_sale
        return is_sale * rng.gamma(4, mean_sale / 4, len(means))


class Small(World):
    """There are only 150 people."""

    people_range = (150, 150)


class Sticky(World):
    """The logger mostly repeats its previous action, which is a feature, and logs no probabilities."""

    chance_of_propensities = 0.0

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.stickiness = rng.uniform(0.6, 0.85)
        self.switching_cost = rng.uniform(0, self.effect_size)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"previous": rng.integers(self.num_actions, size=people)}

    def features(self, state: State) -> dict[str, Any]:
        previous = pd.Categorical.from_codes(state["previous"], self.actions)
        return super().features(state) | {"last_contact": previous}

    def propensities(self, state: State) -> np.ndarray:
        repeats = np.arange(self.num_actions)[:, None] == state["previous"]
        return self.stickiness * repeats + (1 - self.stickiness) * super().propensities(state)

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return super().mean_reward(state, action) - self.switching_cost * (action != state["previous"])

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        return super().advance(rng, state, action) | {"previous": action}


class Trial(World):
    """About 200 patients are randomised at each of two or three stages. The only reward is the final outcome."""

    action_names = ("usual care", "therapy", "drug")
    people_range = (170, 230)
    noise_range = (1.0, 2.0)

    def __init__(self, rng: np.random.Generator) -> None:
        self.stages = int(rng.integers(2, 3, endpoint=True))
        super().__init__(rng)

    def draw_question(self, rng: np.random.Generator) -> tuple[float, int | None]:
        return 1.0, self.stages

    def standard_error(self) -> float:
        return np.sqrt((self.noise**2 + 1) * (self.num_actions - 1) / self.people)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return {
            "period": rng.integers(self.periods - self.stages, size=people),
            "stage": np.ones(people, int),
            "health": rng.standard_normal(people),
            "age": rng.integers(30, 80, people),
        }

    def features(self, state: State) -> dict[str, Any]:
        return {"stage": state["stage"], "symptoms": 50 - 8 * state["health"], "age": state["age"]}

    def logits(self, state: State) -> np.ndarray:
        return np.zeros((self.num_actions, len(state["stage"])))

    def treat(self, state: State, action: np.ndarray) -> np.ndarray:
        """Returns the mean health after a stage."""
        benefit = self.gains[action] + self.gains_by_usage[action] * np.tanh(state["health"])
        return 0.8 * state["health"] - 0.01 * (state["age"] - 55) + benefit / 2

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        return (state["stage"] == self.stages) * (2 * LEVEL + 2 * self.treat(state, action))

    def add_noise(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        return np.where(means == 0, 0, super().add_noise(rng, means))

    def churn(self, state: State, action: np.ndarray) -> np.ndarray:
        return (state["stage"] == self.stages).astype(float)

    def advance(self, rng: np.random.Generator, state: State, action: np.ndarray) -> State:
        health = rng.normal(self.treat(state, action), 0.6)
        return state | {"period": state["period"] + 1, "stage": state["stage"] + 1, "health": health}

    def is_targeted(self, table: pd.DataFrame) -> pd.Series:
        return table.symptoms > 50


class OneStep(World):
    """Each person is decided on once."""

    def draw_question(self, rng: np.random.Generator) -> tuple[float, int | None]:
        return 1.0, 1

    def standard_error(self) -> float:
        return self.noise * np.sqrt((self.num_actions - 0.7) / self.people)

    def churn(self, state: State, action: np.ndarray) -> np.ndarray:
        return np.ones(len(action))


class NoOverlap(World):
    """The logger never takes the last action for people abroad, on whom it has another effect."""

    is_identified = False

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.share_abroad = rng.uniform(0.1, 0.35)
        self.unseen_gain = rng.choice([-1, 1]) * rng.uniform(2, 5)

    def start(self, rng: np.random.Generator, people: int) -> State:
        return super().start(rng, people) | {"abroad": rng.random(people) < self.share_abroad}

    def features(self, state: State) -> dict[str, Any]:
        market = pd.Categorical.from_codes(state["abroad"].astype(int), ["home", "abroad"])
        return super().features(state) | {"market": market}

    def propensities(self, state: State) -> np.ndarray:
        propensities = super().propensities(state)
        propensities[-1, state["abroad"]] = 0
        return propensities / propensities.sum(axis=0)

    def mean_reward(self, state: State, action: np.ndarray) -> np.ndarray:
        is_unseen = state["abroad"] & (action == self.num_actions - 1)
        return super().mean_reward(state, action) + self.unseen_gain * is_unseen


SOUND: dict[str, type[World]] = {
    "smooth": World,
    "thresholds": Thresholds,
    "static": Static,
    "stores": Stores,
    "tiers": Tiers,
    "heavy_tail": HeavyTail,
    "rare_sales": RareSales,
    "small": Small,
    "sticky": Sticky,
    "trial": Trial,
    "one_step": OneStep,
    "no_overlap": NoOverlap,
}
