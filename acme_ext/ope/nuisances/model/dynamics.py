"""An ensemble that has learned the rewards, the ends and the next states of a log."""

from __future__ import annotations

import concurrent.futures
import functools
import math
from typing import Any, NamedTuple

import numpy as np
import tree
from scipy import special

from acme_ext.ope import chunks
from acme_ext.ope.nuisances.features.columns import WIDEST_ARRAY
from acme_ext.ope.nuisances.model.outcomes import Outcomes
from acme_ext.ope.nuisances.perceptron import Perceptron
from acme_ext.ope.task import EvaluationTask

MEMBERS = 3

_DRAWS = 6  # Their own luck then adds a sixth to the variance of a residual.
_ROWS_IN_A_CELL, _MOST_CELLS = 300, 96
_MOST_ACTIONS = 1000
_PILOT_STEPS = 300
_WATCHED_FOLDS = 10  # A fit that is not cross-fitted holds out one of these, to stop on.
_EASY = 4  # The difficulty up to which the smallest networks will do.
_RATE = 1e-2
_OWN_ERROR = np.linspace(0, 0.5, 4)  # How much of the variance that intricate dynamics leave may be no noise.


class Step(NamedTuple):
    """What follows some states and actions: the mean reward `[B]`, the mean discount `[B]`, and a draw `[B, D]`."""

    rewards: np.ndarray
    discounts: np.ndarray
    states: np.ndarray


class Member:
    """One network. Its noise is that of the log: the standardised residuals of a row with a like state and action.

    Attributes:
      network: Takes `Outcomes.encode`.
    """

    def __init__(self, outcomes: Outcomes, network: Perceptron, held_out: np.ndarray, rng: np.random.Generator) -> None:
        self._outcomes, self.network = outcomes, network
        inputs, targets, weights = outcomes.inputs, outcomes.targets, outcomes.weights
        means, spreads = chunks.apply(self._moments, inputs)
        # Where the linear regression was enough, what the network adds is noise.
        products, squares = (np.sum((weights * means * each)[held_out], 0) for each in (targets, means))
        trust = np.where(squares > 0, 1.2 * products / np.maximum(squares, 1e-30), 0).clip(0, 1)
        network.layers[-1][:, outcomes.mean_outputs] *= trust
        rows = np.flatnonzero(weights[:, 1:].any(1))
        if rows.size:
            self._centres = (
                inputs[rng.choice(rows, np.clip(len(rows) // _ROWS_IN_A_CELL, 1, _MOST_CELLS))] * outcomes.emphasis
            )
            self._centres = np.unique(self._centres, axis=0)
            cells = chunks.apply(self._cells, inputs[rows])
            self._sizes, rows = np.bincount(cells, minlength=len(self._centres)), rows[np.argsort(cells, kind="stable")]
            self._noise = ((targets - trust * means)[rows, 1:] / spreads[rows]).astype(np.float32)
            for column, is_known in zip(self._noise.T, weights[rows, 1:].T > 0, strict=True):
                column[~is_known] = rng.choice(column[is_known] if is_known.any() else [0], np.sum(~is_known))

    def noise(self, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns a draw for each quantity `[B, Q]`, in units of its spread."""
        cells = self._cells(inputs)
        return self._noise[
            np.cumsum(self._sizes)[cells] - 1 - (rng.random(len(cells)) * self._sizes[cells]).astype(int)
        ]

    def _moments(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heads = self._outcomes.heads(self.network(inputs))
        return np.column_stack([heads.reward, heads.mean]), heads.spread

    def _cells(self, inputs: np.ndarray) -> np.ndarray:
        nearness = inputs @ (self._centres * self._outcomes.emphasis).T
        nearness -= np.sum(self._centres**2, 1) / 2
        return nearness.argmax(1)


class Dynamics:
    """Members that were trained apart, each without another fold of the episodes.

    Attributes:
      outcomes: What they take and predict.
      members: The members.
      difficulty: About how many of the things to predict are far from linear. Size and training grow with it.
    """

    def __init__(self, task: EvaluationTask) -> None:
        self._task, self.outcomes = task, Outcomes(task.log)
        self.difficulty = self._pilot()
        self._folds = task.folds(_WATCHED_FOLDS if self.is_intricate else MEMBERS)
        # Small networks spend their time in the interpreter, where threads only get in each other's way.
        with concurrent.futures.ThreadPoolExecutor(MEMBERS if self.is_intricate else 1) as pool:
            self.members = list(pool.map(self._train, range(MEMBERS)))

    @property
    def is_intricate(self) -> bool:
        """Whether much of what the members take for noise is likely to be their own error."""
        return self.difficulty > _EASY

    @property
    def noise_scales(self) -> np.ndarray:
        """The factors on the noise at which each member is run. Too much noise makes a robot stumble."""
        return np.sqrt(1 - self.is_intricate * _OWN_ERROR)

    def step(
        self, states: np.ndarray, inputs: np.ndarray, members: np.ndarray, noise_scale: Any, rng: np.random.Generator
    ) -> Step:
        """Draws what follows.

        Args:
          states: `[B, D]`.
          inputs: Their `Outcomes.encode` with the actions.
          members: The number of the member that takes each row `[B]`, in rising order.
          noise_scale: A factor on the noise, for all rows or `[B, 1]`.
          rng: Makes the draws.
        """
        outcomes, cuts = self.outcomes, np.searchsorted(members, range(1, MEMBERS))
        parts = [(each, rows) for each, rows in zip(self.members, np.split(inputs, cuts), strict=True) if len(rows)]
        heads = outcomes.heads(np.concatenate([each.network(rows) for each, rows in parts]))
        targets = np.column_stack([heads.reward, heads.mean])
        if heads.mean.size:
            targets[:, 1:] += (
                noise_scale * heads.spread * np.concatenate([each.noise(rows, rng) for each, rows in parts])
            )
        values, labels = outcomes.decode(inputs, targets), [draw(special.softmax(x, axis=1), rng) for x in heads.logits]
        following = outcomes.states.following(states, values[:, 1:], labels)
        return Step(values[:, 0], outcomes.longest_carry * heads.survival.astype(float), following)

    @functools.cached_property
    def on_log(self) -> list[Step]:
        """Each member's draw of what follows each row of the log, with all its noise."""
        rng = np.random.default_rng(self._task.options.seed)
        return [self._on_log(np.full(len(self._folds), member), rng) for member in range(MEMBERS)]

    @functools.cached_property
    def cross_fitted(self) -> list[Step]:
        """Some draws of what follows each row, all by the member that has not seen it.

        Intricate dynamics need nearly the whole log, so there every member has seen most rows.
        """
        if self.is_intricate:
            return self.on_log
        rng = np.random.default_rng(self._task.options.seed)
        return [self._on_log(self._folds, rng) for _ in range(_DRAWS)]

    def _on_log(self, members: np.ndarray, rng: np.random.Generator) -> Step:
        order = np.argsort(members, kind="stable")
        states = self.outcomes.states.flat(self._task.log.observations)

        def step(rows: np.ndarray) -> Step:
            return self.step(states[rows], self.outcomes.inputs[rows], members[rows], 1.0, rng)

        return chunks.take(chunks.apply(step, order), np.argsort(order))

    def _pilot(self) -> float:
        """Returns the sum over the reward and the quantities of the shares that a brief fit explains."""
        outcomes, rng, rows = (
            self.outcomes,
            np.random.default_rng(self._task.options.seed),
            self._task.folds(_WATCHED_FOLDS) == 0,
        )
        network = Perceptron([outcomes.inputs.shape[1], 64, 64], outcomes.bias, rng)
        network.fit(
            outcomes.inputs,
            outcomes.loss,
            rng,
            steps=_PILOT_STEPS,
            rate=_RATE,
            held_out=rows,
            cache=self._task.options.cache,
        )
        heads, targets, weights = (
            outcomes.heads(network(outcomes.inputs[rows])),
            outcomes.targets[rows],
            outcomes.weights[rows],
        )
        left, whole = (
            np.sum(weights * x**2, 0) + 1e-9 for x in (targets - np.column_stack([heads.reward, heads.mean]), targets)
        )
        return float(np.sum(np.maximum(0, 1 - left / whole)))

    def _train(self, number: int) -> Member:
        outcomes, options, held_out = self.outcomes, self._task.options, self._folds == number
        rng, growth = np.random.default_rng([options.seed, number]), float(np.clip(self.difficulty / _EASY, 1, 2.25))
        hidden = [16 * round(4 * growth)] * (2 if growth < 1.25 else 3)
        batch_size, most = 256 * round(growth), min(800 + 300 * self.difficulty, 2000) * growth**2
        fewest = 3000 if self.is_intricate else 300
        steps = math.ceil(max(fewest, min(8 * growth**2 * len(held_out) / batch_size, most)))
        network = Perceptron([outcomes.inputs.shape[1], *hidden], outcomes.bias, rng)
        network.fit(
            outcomes.inputs,
            outcomes.loss,
            rng,
            steps=steps,
            rate=_RATE / growth,
            held_out=held_out,
            repeats=outcomes.repeats,
            batch_size=batch_size,
            on_progress=lambda share: options.monitor.advance("model", 0.8 * share),
            cache=options.cache,
        )
        return Member(outcomes, network, held_out, rng)


def fitted(task: EvaluationTask) -> Dynamics:
    """Returns the model of the task's log, which serves every horizon."""
    owner = task.origin if task.origin and task.origin.log is task.log else task
    return owner.log_cache.get(Dynamics, lambda: Dynamics(task))


def unsuited(task: EvaluationTask) -> str | None:
    """Says why the policy cannot be run in a model of this log, if so."""
    if sum(leaf[0].size for leaf in tree.flatten(task.log.observations)) > WIDEST_ARRAY:
        return f"It models observations of at most {WIDEST_ARRAY} numbers."
    if task.log.sample_weights is not None:
        return "It takes no sample weights."
    if task.log.schema.has_codes:
        return "It cannot draw the next level of a category that has over 256."
    if (task.log.num_actions or 0) > _MOST_ACTIONS:
        return f"It takes at most {_MOST_ACTIONS:,} actions."
    return (
        "It must run the policy in new states, but this one is known only in the log's."
        if task.target.in_log_only
        else None
    )


def draw(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns one index for each row of probabilities."""
    sums = chances.cumsum(1)
    return np.sum(sums[:, :-1] <= rng.random((len(sums), 1)) * sums[:, -1:], axis=1)
