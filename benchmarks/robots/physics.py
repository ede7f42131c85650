"""What the robots share: Gymnasium's models, motors with noise, and a step of many robots at once."""

from __future__ import annotations

import functools
from importlib import resources
from typing import Any

import numpy as np

from benchmarks.tasks import Rng


@functools.cache
def gymnasium_model(name: str) -> Any:
    """Returns one of Gymnasium's models, with an integrator that costs a quarter as much as its Runge-Kutta."""
    import mujoco

    file = resources.files("gymnasium") / "envs" / "mujoco" / "assets" / f"{name}.xml"
    model = mujoco.MjModel.from_xml_string(file.read_text())
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return model


def noisy_torques(actions: np.ndarray, noise: float, rng: Rng) -> np.ndarray:
    """Returns what motors that saturate at -1 and 1 make of the actions `[B, K]`."""
    return np.clip(actions + rng.normal(0, noise, actions.shape), -1, 1)


def simulate(model: Any, states: np.ndarray, torques: np.ndarray, substeps: int) -> np.ndarray:
    """Holds the torques for some of the model's steps. A state is MuJoCo's positions, followed by its velocities."""
    import mujoco
    from mujoco import rollout

    with_clock = np.column_stack([np.zeros(len(states)), states])
    held = np.repeat(torques[:, None], substeps, axis=1)
    paths, _ = rollout.rollout(model, mujoco.MjData(model), with_clock, held)
    return paths[:, -1, 1:]
