"""A swimming robot of three links, in a thick fluid."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from benchmarks.robots import physics
from benchmarks.tasks import Policy, Rng, Task

_SUBSTEPS = 5
_MODEL = """
<mujoco>
  <option timestep="0.01" density="3000" viscosity="0.1" gravity="0 0 0" integrator="implicitfast"/>
  <default>
    <geom type="capsule" fromto="0 0 0 -0.5 0 0" size="0.05" contype="0" conaffinity="0"/>
    <joint axis="0 0 1" armature="0.05"/>
    <motor gear="12"/>
  </default>
  <worldbody>
    <body>
      <joint type="slide" axis="1 0 0"/> <joint type="slide" axis="0 1 0"/> <joint/> <geom/>
      <body pos="-0.5 0 0">
        <joint name="neck" range="-80 80" damping="0.5"/> <geom/>
        <body pos="-0.5 0 0"> <joint name="tail" range="-80 80" damping="0.5"/> <geom/> </body>
      </body>
    </body>
  </worldbody>
  <actuator> <motor joint="neck"/> <motor joint="tail"/> </actuator>
</mujoco>
"""


@functools.cache
def _model() -> Any:
    import mujoco

    return mujoco.MjModel.from_xml_string(_MODEL)


def _advance(states: np.ndarray, actions: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A state is the two joints' angles, the head's velocity in its own frame, and three rates of turn."""
    torques = physics.noisy_torques(actions, 0.1, rng)
    placed = np.column_stack([np.zeros((len(states), 3)), states])  # The place and the heading.
    end = physics.simulate(_model(), placed, torques, _SUBSTEPS)
    velocity = (end[:, 5] + 1j * end[:, 6]) * np.exp(-1j * end[:, 2])
    following = np.column_stack([end[:, 3:5], velocity.real, velocity.imag, end[:, 7:]])
    return following, velocity.real - 0.02 * np.sum(torques**2, 1), np.zeros(len(states), bool)


def _undulate(lag: float) -> Policy:
    """The neck pushes against the tail's angle and the tail follows the neck's, so a wave runs down the body."""
    return lambda states: np.tanh(states[:, :2] @ np.array([[-1, 3 * lag], [-3 * lag, -1]]))


SWIMMER = Task(
    lambda count, rng: rng.uniform(-0.3, 0.3, (count, 7)),
    _advance,
    _undulate(0.6),
    {"brisk": _undulate(1.0), "easy": _undulate(0.5), "feeble": _undulate(0.2)},
    episodes=300,
    time_limit=100,
    discount=0.97,
    logging_noise=0.4,
    truth_episodes=2000,
)
