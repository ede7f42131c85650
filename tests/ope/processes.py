"""Random finite decision processes, with logs of them and values by dynamic programming."""

import numpy as np
import pandas as pd


class Process:
    """Four states and three actions, each with its own reward, chance of ending and chances of what comes next."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.moves, self.rewards = rng.dirichlet(np.ones(4), (4, 3)), rng.uniform(0, 2, (4, 3))
        self.ends, self.starts = rng.uniform(0, 0.2, (4, 3)), rng.dirichlet(np.ones(4))
        self.logger, self.target = rng.dirichlet(np.full(3, 8), 4), rng.dirichlet(np.ones(3), 4)

    def policy(self, observations):
        return self.target[observations[:, 0].astype(int)]

    def value(self, chances, discount, horizon=None):
        values = np.zeros(4)
        for _ in range(horizon or 500):
            values = np.sum(chances * (self.rewards + discount * (1 - self.ends) * (self.moves @ values)), axis=1)
        return self.starts @ values

    def log(self, episodes, seed=0):
        """An export that stops at one date, so that episodes are cut at every length and with no next observation."""
        rng, rows = np.random.default_rng(seed), []

        def draw(chances):
            return np.sum(chances.cumsum(1)[:, :-1] < rng.random((len(chances), 1)), axis=1)

        ids, states = np.arange(episodes), draw(np.tile(self.starts, (episodes, 1)))
        for step in range(10):
            actions = draw(self.logger[states])
            ended, cut = rng.random(len(ids)) < self.ends[states, actions], step == 3 + ids % 7
            row = {"episode": ids, "step": step, "obs": states, "action": actions}
            row["reward"] = rng.normal(self.rewards[states, actions], 0.3)
            row["action_prob"] = self.logger[states, actions]
            rows.append(pd.DataFrame(row | {"terminated": ended, "truncated": cut & ~ended}))
            ids, states = ids[~ended & ~cut], draw(self.moves[states, actions])[~ended & ~cut]
        return pd.concat(rows).sort_values(["episode", "step"], ignore_index=True)
