"""The stages of the policy evaluation benchmark of Chen et al. (2022). Each keeps its result, and runs once."""

from __future__ import annotations

import dataclasses
import functools
import time
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
from dm_env import specs

import acme_ext
from acme_ext import files
from acme_ext.environments import make_environment
from acme_ext.errors import InputError
from acme_ext.ope import EvaluationTask
from acme_ext.ope.assessment import assess
from acme_ext.ope.estimators.registry import find
from acme_ext.ope.inference import verdicts
from acme_ext.ope.request import Request

DISCOUNT = 0.99
LOGS = ("near_policy", "pure_offline")

_LOGGING_NOISE = 0.3
_STAGES = 4  # Of the run whose history is the pure offline log.


@dataclasses.dataclass(frozen=True)
class Task:
    """An environment, and how its target is trained and its logs are written.

    Attributes:
      env: The environment's ID.
      algorithm: What trains the target.
      steps: For how long.
      episodes: In a log.
      target_noise: The target's own: the chance of a uniform action, or the spread of Gaussian noise.
      truth_episodes: How many rollouts give a true value.
    """

    env: str
    algorithm: str
    steps: int
    episodes: int
    target_noise: float
    truth_episodes: int = 200


TASKS = {
    "catch": Task("bsuite:catch/0", "dqn", 10_000, 2000, 0.1, truth_episodes=20_000),
    "cartpole": Task("bsuite:cartpole/0", "dqn", 30_000, 30, 0.1),
    "mountain_car": Task("bsuite:mountain_car/0", "dqn", 60_000, 50, 0.1),
    "cartpole_swingup": Task("dm_control:cartpole/swingup", "ddpg", 40_000, 30, 0.2),
    "cheetah_run": Task("dm_control:cheetah/run", "ddpg", 300_000, 300, 0.2),
    "walker_walk": Task("dm_control:walker/walk", "ddpg", 300_000, 300, 0.2),
    "humanoid_run": Task("dm_control:humanoid/run", "ddpg", 2_000_000, 300, 0.2),
}


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """One task's files, all in `folder`."""

    task: Task
    folder: Path
    seed: int

    def train(self, logs: list[str]) -> None:
        """Trains the target and, for a pure offline log, another run whose policies are kept as it goes."""
        task = self.task
        if not (self.folder / "target" / "results.json").exists():
            acme_ext.train(task.algorithm, env=task.env, steps=task.steps, seed=self.seed, out=self.folder / "target")
        for stage in range(1, _STAGES + 1) if "pure_offline" in logs else ():
            if not (out := self.folder / "history" / str(stage)).joinpath("results.json").exists():
                acme_ext.train(
                    task.algorithm, env=task.env, steps=task.steps * stage // _STAGES, seed=self.seed + 1, out=out
                )

    def simulate(self, noise: float, logs: list[str]) -> None:
        """Finds the true values of the target and of uniform actions, and writes the logs."""
        task, folder, target = self.task, self.folder / f"noise={noise:g}", self.folder / "target"
        options: dict[str, Any] = {"action_noise": noise, "discount": DISCOUNT}
        if not (folder / "truth.json").exists():
            far: dict[str, Any] = options | {"episodes": task.truth_episodes, "horizon": 700, "seed": self.seed + 100}
            found = acme_ext.rollout(task.env, target, exploration=task.target_noise, **far)
            far["episodes"] = max(2, task.truth_episodes // 5)
            floor = acme_ext.rollout(task.env, "uniform", **far)
            files.write_json(
                folder / "truth.json", {"target": found.value, "interval": found.interval, "uniform": floor.value}
            )
        history = [self.folder / "history" / str(stage) for stage in range(1, _STAGES + 1)]
        for log in logs:
            loggers = [target] if log == "near_policy" else history
            for number, logger in enumerate(loggers):
                if not (path := folder / log / "log" / f"{number}.parquet").exists():
                    count, seed = -(-task.episodes // len(loggers)), self.seed + 200 + number
                    acme_ext.rollout(
                        task.env, logger, exploration=_LOGGING_NOISE, episodes=count, seed=seed, save=path, **options
                    )

    def estimate(self, noise: float, log: str, estimators: list[str]) -> list[dict[str, Any]]:
        """Returns a row for each. Its error is a share of the target's gain on uniform actions, with no noise."""
        folder, rows = self.folder / f"noise={noise:g}", []
        truth, quiet = (files.read_json(each / "truth.json") for each in (folder, self.folder / "noise=0"))

        @functools.cache
        def task() -> EvaluationTask:
            """One for all estimators, so that they share their nuisances."""
            data = acme_ext.load_dataset(folder / log / "log")
            return EvaluationTask.create(data, self._target(), discount=DISCOUNT, seed=self.seed)

        for spec in estimators:
            name = find(spec).name if ":" in spec else spec
            if not (path := folder / log / f"{name}.json").exists() or ":" in spec:  # A user's own may have changed.
                files.write_json(path, _answer(task(), spec))
            row = {"task": self.folder.name, "noise": noise, "log": log, "estimator": name, "truth": truth["target"]}
            if "value" in (found := files.read_json(path)):
                found["error"] = abs(found["value"] - truth["target"]) / abs(quiet["target"] - quiet["uniform"])
                found["covers"] = found["low"] <= truth["interval"][1] and truth["interval"][0] <= found["high"]
            rows.append(row | found)
        return rows

    def _target(self) -> Any:
        """Returns the trained policy with its noise, as `rollout`'s exploration adds it."""
        with make_environment(self.task.env) as environment:
            spec = environment.action_spec()
        policy, noise = acme_ext.load_policy(self.folder / "target"), self.task.target_noise
        if isinstance(spec, specs.DiscreteArray):
            return lambda observations: (1 - noise) * policy.distribution(observations, spec) + noise / spec.num_values

        def act(observations: Any, rng: np.random.Generator) -> np.ndarray:
            actions = rng.normal(policy(observations), noise * (spec.maximum - spec.minimum) / 2)
            return actions.clip(spec.minimum, spec.maximum)

        return act


def _answer(task: EvaluationTask, estimator: str) -> dict[str, Any]:
    request, start = Request.parse(estimator), time.monotonic()
    try:
        request.check(task, "target")
    except InputError as error:
        return {"refusal": str(error)}
    with threadpoolctl.threadpool_limits(1, "blas"):
        found = assess(task, request)
    answer, codes = verdicts.feasible(task, found.answer), " ".join(caveat.code for caveat in found.caveats)
    low, high = answer.interval
    return {"value": answer.value, "low": low, "high": high, "warnings": codes, "seconds": time.monotonic() - start}
