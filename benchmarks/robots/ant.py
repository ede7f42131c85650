"""Gymnasium's ant: four legs, eight motors, and feet that strike the ground. An episode ends if it leaps or flips.

A state has 27 numbers: the torso's height and quaternion, each leg's hip and ankle, and the rates of all 14 degrees of
freedom. The floor is the same everywhere, so the place on it is left out.
"""

from __future__ import annotations

import numpy as np

from benchmarks.robots import physics
from benchmarks.tasks import Policy, Rng, Task

_SUBSTEPS = 5
_MOTOR_NOISE = 0.05
_HEALTHY_HEIGHTS = (0.3, 1.0)  # On its back, the torso lies below the first.
_STANDING_HEIGHT = 0.6
_STANDING_ANKLE = 0.87  # It is the middle of the joint's range, in radians.

# A random search found these three, for a gait that is fast and steady.
_LIFT = 0.12  # The gait turns an ankle by this much each way.
_STIFFNESS = 1.2
_DAMPING = 0.12

# The legs are in the order of the joints: front left, back left, back right, front right.
_FORWARD = np.array([-1, -1, 1, 1])  # This turn of the hip swings the foot ahead.
_DOWNWARD = np.array([1, -1, -1, 1])  # This turn of the ankle lowers it.
_DIAGONAL = np.array([1, -1, 1, -1])  # Legs with the same sign step together.


def _by_joint(hips: np.ndarray, ankles: np.ndarray) -> np.ndarray:
    return np.stack([hips, ankles], axis=-1).reshape(-1, 8)


def _start(count: int, rng: Rng) -> np.ndarray:
    joints = _by_joint(np.zeros(4), _STANDING_ANKLE * _DOWNWARD)[0]
    standing = np.concatenate([[_STANDING_HEIGHT, 1, 0, 0, 0], joints, np.zeros(14)])
    states = standing + rng.uniform(-1, 1, (count, 27)) * np.repeat([0.03, 0.1], [5, 22])
    states[:, 1:5] /= np.linalg.norm(states[:, 1:5], axis=1, keepdims=True)
    return states


def _advance(states: np.ndarray, actions: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A step pays the speed along the x axis, less a little for the torques."""
    model = physics.gymnasium_model("ant")
    torques = physics.noisy_torques(actions, _MOTOR_NOISE, rng)
    placed = np.column_stack([np.zeros((len(states), 2)), states])
    by_motor = np.roll(torques, 2, axis=1)  # The model lists the last leg's motors first.
    end = physics.simulate(model, placed, by_motor, _SUBSTEPS)
    speed = end[:, 0] / (_SUBSTEPS * model.opt.timestep)
    lowest, highest = _HEALTHY_HEIGHTS
    has_failed = (end[:, 2] < lowest) | (end[:, 2] > highest)
    return end[:, 2:], speed - 0.1 * np.sum(torques**2, axis=1), has_failed


def _trot(lead: float, stride: float) -> Policy:
    """The legs' own pose tells the phase of the gait, and each joint is pulled to its pose `lead` radians later.

    The strides are longer on the side toward which the ant has turned, which keeps it on course.
    """

    def policy(states: np.ndarray) -> np.ndarray:
        angles, rates = states[:, 5:13], states[:, 19:]
        swing = angles[:, ::2] @ (_FORWARD * _DIAGONAL) / stride
        lift = -angles[:, 1::2] @ (_DOWNWARD * _DIAGONAL) / _LIFT
        phase = np.arctan2(swing, lift)[:, None] + lead
        heading = 2 * states[:, 1:2] * states[:, 4:5]  # It is the sine of the yaw, while the torso is level.
        hips = stride * (_FORWARD - heading) * _DIAGONAL * np.sin(phase)
        ankles = _DOWNWARD * (_STANDING_ANKLE - _LIFT * _DIAGONAL * np.cos(phase))
        return np.clip(_STIFFNESS * (_by_joint(hips, ankles) - angles) - _DAMPING * rates, -1, 1)

    return policy


ANT = Task(
    _start,
    _advance,
    _trot(0.55, 0.36),
    {"striding": _trot(0.55, 0.46), "mincing": _trot(0.55, 0.28), "dawdling": _trot(0.2, 0.36)},
    episodes=800,
    time_limit=100,
    discount=0.97,
    logging_noise=0.1,
    truth_episodes=100,
)
