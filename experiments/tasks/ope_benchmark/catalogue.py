"""The tasks: ours, and those in a user's file."""

from __future__ import annotations

import dataclasses
import hashlib
import re
import runpy
from collections.abc import Mapping
from pathlib import Path

from acme_ext.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """An environment, an agent for it, and the sizes of what is simulated.

    Attributes:
      env: An ID, or anything else that `make_environment` takes.
      episodes: In a log.
      algorithm: What trains the agent.
      steps: For how long.
      policy: Or else the agent itself: a snapshot, or `file.py:name`.
      target_noises: Each makes a target of the agent: the chance of a uniform action, or the spread of Gaussian noise.
      targets: Further policies to value, by name.
      logging_noise: That of the agent when it writes a log.
      discount: Under 1.
      truth_episodes: How many rollouts give a true value.
    """

    env: str
    episodes: int
    algorithm: str | None = None
    steps: int | None = None
    policy: str | None = None
    target_noises: tuple[float, ...] = (0.1,)
    targets: Mapping[str, str] = dataclasses.field(default_factory=dict)
    logging_noise: float = 0.3
    discount: float = 0.99
    truth_episodes: int = 200

    def __post_init__(self) -> None:
        if (self.policy is None) == (self.algorithm is None) or (self.algorithm and not self.steps):
            raise InputError("A task needs an agent. Give it either a policy, or an algorithm and its steps.")
        if not 0 <= self.discount < 1:
            raise InputError(f"A task's discount is {self.discount}. Give one from 0 to under 1.")
        if bad := [name for name in self.targets if not name.isidentifier()]:
            raise InputError(f"A target has the name {bad[0]!r}. Give one word, such as 'cautious'.")
        if not (self.target_noises and all(0 <= noise <= 1 for noise in self.target_noises)):
            raise InputError(f"target_noises is {self.target_noises}. Give one or more numbers from 0 to 1.")


def _robot(name: str, steps: int, episodes: int) -> Task:
    return Task(env=f"dm_control:{name}", algorithm="ddpg", steps=steps, episodes=episodes, target_noises=(0.2,))


TASKS = {
    "catch": Task(env="bsuite:catch/0", algorithm="dqn", steps=10_000, episodes=2000, truth_episodes=20_000),
    "cartpole": Task(env="bsuite:cartpole/0", algorithm="dqn", steps=30_000, episodes=30),
    "mountain_car": Task(env="bsuite:mountain_car/0", algorithm="dqn", steps=60_000, episodes=50),
    "cartpole_swingup": _robot("cartpole/swingup", 40_000, 30),
    "cheetah_run": _robot("cheetah/run", 300_000, 300),
    "walker_walk": _robot("walker/walk", 300_000, 300),
    "humanoid_run": _robot("humanoid/run", 2_000_000, 300),
}


def find(spec: str) -> tuple[str, Task]:
    """Takes the name of one of ours, or `file.py:name` for a dict of a `Task`'s fields. Returns it with its name."""
    if spec in TASKS:
        return spec, TASKS[spec]
    path, _, name = spec.rpartition(":")
    if not Path(path).is_file():
        raise InputError(f"There is no task {spec!r}. Choose from {', '.join(TASKS)}, or give file.py:name.")
    if name in TASKS:
        raise InputError(f"The task {name!r} has the name of one of ours. Choose another.")
    if not isinstance(fields := runpy.run_path(path).get(name), dict):
        raise InputError(f"{path} has no dict named {name!r}. Define one, with env, episodes, and a policy.")
    try:
        return name, Task(**fields)
    except TypeError as error:
        known = ", ".join(field.name for field in dataclasses.fields(Task))
        raise InputError(f"{spec} is no task: {error}. The fields are {known}.") from error


def digest(*specs: str | None) -> str:
    """Returns a hash of the files that some specs name, such as `file.py:name` or a snapshot's folder."""
    found = hashlib.sha256()
    for spec in filter(None, specs):
        path = Path(re.sub(r"(?<=\.py):.*", "", spec)).expanduser()
        for file in sorted([path, *path.rglob("*")]):
            found.update(file.read_bytes() if file.is_file() else b"")
    return found.hexdigest()[:12]
