"""Gymnasium's reacher: an arm of two links, whose tip should go to a target that differs in each episode.

A state is the cosine and the sine of the shoulder's angle, the elbow's angle, the target, and the two joints' rates.
Points of the plane are complex numbers here.
"""

from __future__ import annotations

import numpy as np

from benchmarks.robots import physics
from benchmarks.tasks import Policy, Rng, Task

_UPPER_ARM = 0.1
_FOREARM = 0.11
_MOTOR_NOISE = 0.05


def _start(count: int, rng: Rng) -> np.ndarray:
    """The arm is nearly straight and at rest, and the target is anywhere in a disc within its reach."""
    shoulder, elbow = rng.uniform(-0.1, 0.1, (2, count))
    target = 0.2 * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    rates = rng.uniform(-0.005, 0.005, (count, 2))
    return np.column_stack([np.cos(shoulder), np.sin(shoulder), elbow, target.real, target.imag, rates])


def _geometry(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the way from each joint to the tip `[B, 2]`, and from the tip to the target `[B]`."""
    direction = states[:, 0] + 1j * states[:, 1]
    forearm = _FOREARM * direction * np.exp(1j * states[:, 2])
    tip = _UPPER_ARM * direction + forearm
    return np.column_stack([tip, forearm]), states[:, 3] + 1j * states[:, 4] - tip


def _advance(states: np.ndarray, actions: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A step costs the distance to the target, and a little for the torques."""
    torques = physics.noisy_torques(actions, _MOTOR_NOISE, rng)
    target_rates = np.zeros((len(states), 2))
    placed = np.column_stack([np.arctan2(states[:, 1], states[:, 0]), states[:, 2:], target_rates])
    end = physics.simulate(physics.gymnasium_model("reacher"), placed, torques, substeps=2)
    following = np.column_stack([np.cos(end[:, 0]), np.sin(end[:, 0]), end[:, 1], states[:, 3:5], end[:, 4:6]])
    _, miss = _geometry(following)
    return following, -abs(miss) - 0.1 * np.sum(torques**2, axis=1), np.zeros(len(states), bool)


def _reach(stiffness: float, damping: float) -> Policy:
    """The joints act as a spring from the tip to the target would, by the transpose of the Jacobian."""

    def policy(states: np.ndarray) -> np.ndarray:
        levers, miss = _geometry(states)
        moments = (levers.conj() * miss[:, None]).imag
        return np.clip(stiffness * moments - damping * states[:, 5:], -1, 1)

    return policy


REACHER = Task(
    _start,
    _advance,
    _reach(15, 0.06),
    {"crisp": _reach(40, 0.08), "springy": _reach(15, 0.005), "sluggish": _reach(1.5, 0.08)},
    episodes=1200,
    time_limit=50,
    discount=0.95,
    logging_noise=0.15,
    truth_episodes=2600,
)
