"""A task seen through a camera, whose true values come from dynamic programming.

A square moves on a grid that only the image shows. A wind, which only the vector shows, may push it along the rows.
Each step pays more the nearer the square is to the far corner, where the episode ends.
"""

import itertools

import numpy as np

from acme_ext import Dataset

MOVES = {"down": (1, 0), "left": (0, -1), "right": (0, 1), "up": (-1, 0)}


class Room:
    def __init__(self, cells, shape, noise=20):
        self.cells, self.shape, self.noise = cells, shape, noise
        self.states = np.array(list(itertools.product(range(cells), range(cells), (-1, 1))))
        self.ends = (self.states[:, :2] == cells - 1).all(1)
        self.start = (self.states[:, :2].sum(1) <= 2) / np.sum(self.states[:, :2].sum(1) <= 2)
        self.pay = self.states[:, :2].sum(1) / (2 * cells - 2) - 1
        self.chances = np.zeros((len(self.states), len(MOVES), len(self.states)))
        for (state, (y, x, wind)), (action, (dy, dx)) in itertools.product(
            enumerate(self.states), enumerate(MOVES.values())
        ):
            for push, chance in ((0, 0.7), (wind, 0.3)):
                row, column = np.clip([y + dy, x + dx + push], 0, cells - 1)
                self.chances[state, action, 2 * (row * cells + column) + (wind > 0)] += chance

    def render(self, states, rng):
        height, width = self.shape[0] // self.cells, self.shape[1] // self.cells
        images = rng.integers(60, 61 + self.noise, (len(states), *self.shape), np.uint8)
        for image, (y, x, _) in zip(images, self.states[states], strict=True):
            image[y * height : (y + 1) * height, x * width : (x + 1) * width] += 150
        return {"camera": {"front": images}, "wind": self.states[states, 2:].astype(np.float64)}

    def heading(self, observations):
        """Names the move toward the corner along the axis with farther to go."""
        images = observations["camera"]["front"]
        brightest = (images.reshape(*images.shape[:3], -1)[..., 0] > 200).reshape(len(images), -1).argmax(1)
        y, x = np.unravel_index(brightest, self.shape[:2])
        return np.where(y // (self.shape[0] // self.cells) <= x // (self.shape[1] // self.cells), "down", "right")

    def table(self, policy):
        """Returns the chances [S, A] of a function that returns names, indices or vectors."""
        chosen = np.asarray(policy(self.render(np.arange(len(self.states)), np.random.default_rng(1))))
        if chosen.ndim == 2:
            chosen = (chosen @ np.transpose(list(MOVES.values()))).argmax(1)
        return (chosen[:, None] == (list(MOVES) if chosen.dtype.kind == "U" else np.arange(4))).astype(float)

    def value(self, table, discount, horizon=1000):
        values = np.zeros(len(self.states))
        for _ in range(horizon):
            values = (table * (self.chances @ (self.pay + discount * values * ~self.ends))).sum(1)
        return self.start @ values

    def logger(self, exploration):
        return (1 - exploration) * self.table(self.heading) + exploration / 4

    def log(self, transitions, exploration=0.7, continuous=False, seed=0):
        """With `continuous`, an action is a vector, and the move nearest to it is made."""
        rng, table, rows, lengths = np.random.default_rng(seed), self.logger(exploration), [], []
        while len(rows) < transitions:
            state, first = rng.choice(len(self.states), p=self.start), len(rows)
            while not self.ends[state] and len(rows) - first < 20:
                action = rng.choice(4, p=table[state])
                rows.append((state, action, state := rng.choice(len(self.states), p=self.chances[state, action])))
            lengths.append(len(rows) - first)
        states, actions, following = np.transpose(rows)
        last = np.cumsum(lengths) - 1
        observations, next_observations = self.render(states, rng), self.render(following, rng)
        inner = np.setdiff1d(np.arange(len(rows)), last)
        next_observations["camera"]["front"][inner] = observations["camera"]["front"][inner + 1]
        vectors = 0.7 * np.array(list(MOVES.values()))[actions] + rng.uniform(-0.3, 0.3, (len(rows), 2))
        return Dataset(
            observations=observations,
            rewards=self.pay[following],
            next_observations=next_observations,
            episode_lengths=lengths,
            terminated=self.ends[following[last]],
            **({"actions": vectors} if continuous else {"actions": actions, "num_actions": 4, "action_labels": MOVES}),
        )
