"""Gymnasium's inverted double pendulum on a cart, which is unstable. An episode ends when it falls.

A state is the cart's place, the angles of the two hinges, and the rates of all three.
"""

from __future__ import annotations

import functools

import numpy as np
from scipy import linalg

from benchmarks.robots import physics
from benchmarks.tasks import Policy, Rng, Task

_POLE_LENGTH = 0.6
_FALLEN_HEIGHT = 1.0
_MOTOR_NOISE = 0.1


def _simulate(states: np.ndarray, forces: np.ndarray) -> np.ndarray:
    return physics.simulate(physics.gymnasium_model("inverted_double_pendulum"), states, forces, substeps=5)


def _advance(states: np.ndarray, actions: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A step that does not fall pays 1, less a little for being off centre and for swinging."""
    following = _simulate(states, physics.noisy_torques(actions, _MOTOR_NOISE, rng))
    tilts = following[:, 1:3].cumsum(1)
    has_fallen = _POLE_LENGTH * np.cos(tilts).sum(1) <= _FALLEN_HEIGHT
    costs = 0.2 * following[:, 0] ** 2 + 0.002 * np.sum(following[:, 4:] ** 2, axis=1)
    return following, np.where(has_fallen, 0, 1 - costs), has_fallen


@functools.cache
def _regulator() -> np.ndarray:
    """Returns the gains `[1, 6]` of the linear-quadratic regulator, by central differences at the upright state."""
    nudge = 1e-5
    nudges = nudge * np.eye(7)
    ahead, behind = (_simulate(each[:, :6], each[:, 6:]) for each in (nudges, -nudges))
    by_state, by_force = np.hsplit((ahead - behind).T / (2 * nudge), [6])
    state_cost, force_cost = np.diag([1, 1, 1, 0.01, 0.01, 0.01]), np.eye(1)
    value = linalg.solve_discrete_are(by_state, by_force, state_cost, force_cost)
    return np.linalg.solve(force_cost + by_force.T @ value @ by_force, by_force.T @ value @ by_state)


def _balance(strength: float) -> Policy:
    """The regulator's gains are scaled, and the weaker they are, the sooner the noise topples the poles."""
    return lambda states: np.clip(-strength * states @ _regulator().T, -1, 1)


PENDULUM = Task(
    lambda count, rng: rng.uniform(-0.1, 0.1, (count, 6)),
    _advance,
    _balance(0.9),
    {"firm": _balance(1.2), "soft": _balance(0.8), "limp": _balance(0.6)},
    episodes=1200,
    time_limit=100,
    discount=0.97,
    logging_noise=0.1,
    truth_episodes=750,
)
