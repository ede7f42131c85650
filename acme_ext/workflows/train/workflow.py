"""Trains a policy, in an environment or from a log."""

from __future__ import annotations

import dataclasses
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from acme_ext._utils import source
from acme_ext.agents import Algorithm, algorithms
from acme_ext.data import load_dataset
from acme_ext.errors import InputError, check_choice, check_count, check_keywords, check_range
from acme_ext.workflows.train.fine_tuning import EarlierRun
from acme_ext.workflows.train.job import Job, TrainedPolicy, refuse_idle
from acme_ext.workflows.train.offline.from_log import train_from_log
from acme_ext.workflows.train.online.from_environment import fine_tune, in_environment
from acme_ext.workflows.train.testing import Testing

Keep = Literal["best", "last"]

_HELD_OUT = 0.2


class Logger(Protocol):
    """What `train` asks of an Acme logger. It stays its owner's to close."""

    def write(self, data: Mapping[str, Any], /) -> None: ...


def train(
    algorithm: algorithms.AlgorithmSpec,
    data: Any = None,
    env: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    replay: str | None = None,
    actors: int | None = None,
    ray_address: str | None = None,
    action_noise: float = 0.0,
    clip_rewards: bool | None = None,
    held_out: float = _HELD_OUT,
    checkpoint_interval_minutes: float = 10.0,
    tensorboard: bool = False,
    progress: bool = False,
    start_from: str | os.PathLike[str] | None = None,
    eval_env: str | Callable[..., Any] | None = None,
    eval_every: int | None = None,
    eval_episodes: int | None = None,
    keep: Keep | None = None,
    logger: str | Logger | None = None,
    **options: Any,
) -> TrainedPolicy:
    """Trains a policy from `data` or in `env`. With both and `start_from`, it fine-tunes that run online.

    Args:
      algorithm: `dqn`, `sac`, `td3`, `ddpg`, `pg` or `actor_critic` in an environment. On a log, `auto`, which chooses,
        or `tree`, `fqi`, `fpi`, `constant`, `cql`, `td3_bc`, `rebrac`, `iql`, `awac`, `crr` or `bc`. `file.py:Name` is
        your own `Algorithm`, as is its class.
      data: A `Dataset`, a `DatasetStream`, or anything that `load_dataset` reads. A large log streams.
      env: An environment's ID, or a function that returns one.
      out: A folder for the snapshot, curves, checkpoints and results. The same call resumes there, and a larger
        `steps` carries on.
      replay: Where an agent keeps its experience: `memory`, `reverb` to start a server, or the HOST:PORT of one.
        By default `memory`. A Reverb server listens on every interface.
      actors: Acts in this many processes on Ray, while this one learns. Needs the `ray` extra.
      ray_address: The HOST:PORT of the Ray cluster that runs the `actors`. By default they run on this machine.
      action_noise: Makes the environment disturb each action: the chance of a random discrete one, or Gaussian noise as
        a share of half a continuous one's range.
      clip_rewards: Whether an agent learns from rewards clipped to lie from -1 to 1, as by default it does only in an
        Atari game. Reported returns are never clipped.
      held_out: The share of a log's episodes that is kept from training, to evaluate the new policy and the logging
        policy on. 0 skips that.
      checkpoint_interval_minutes: How often to save. A run also saves when it ends or is interrupted.
      tensorboard: Whether to write TensorBoard events beside metrics.csv.
      progress: Whether to show progress bars on standard error.
      start_from: With `env`, the folder of a run on `data` to fine-tune. Otherwise that of a run of `auto` on a shorter
        log, whose choice stands unless another does better, and whose policy is evaluated beside the new one.
      eval_env: An environment in which to play the policy as it trains, for `test_return` in the curves. It never
        chooses the policy of a run on a log. Online, the tests are by default in `env`.
      eval_every: The number of steps between those tests. By default there are up to 20. Online, a test waits for
        the episode to end.
      eval_episodes: The number of episodes in each. By default 10 on a log, and 20 online.
      keep: Whether an online run returns the policy that did `best` in its tests, as by default, or the `last`.
      logger: Any Acme `Logger`, or `file.py:name` of one. It gets every row that metrics.csv does.
      **options: Hyperparameters, such as `steps`, `seed` and `discount`, and options of `load_dataset`. `time_limit`
        also cuts an environment's episodes.

    Raises:
      InputError: The log, the environment or an option cannot be used, or `out` holds a different run.
      DivergenceError: A loss or a weight was NaN.
    """
    kind = find_algorithm(algorithm)
    is_fine_tuning = data is not None and env is not None and start_from is not None
    if (data is None) == (env is None) and not is_fine_tuning:
        raise InputError(
            "Give either --data, to learn from a log, or --env, to learn by acting. To test the policy as it learns "
            "from a log, give --eval_env. To fine-tune a run on that log in the environment, give --start_from too."
        )
    check_keywords(options, train, load_dataset, kind, *algorithms.known())
    check_range("checkpoint_interval_minutes", checkpoint_interval_minutes, 0)
    if tensorboard and out is None:
        raise InputError("tensorboard needs a folder to write to. Give --out.")
    hyperparameters = algorithms.hyperparameters(kind, *algorithms.known()) - _options()
    given = {name: options.pop(name) for name in list(options) if name in hyperparameters}
    refuse_idle(f"on {kind.name}", start_from=start_from and kind.name != "auto" and not is_fine_tuning)
    tests = _checked_tests(Testing(eval_env, eval_every, eval_episodes, keep), online=env is not None)
    job = Job(kind, given, out, checkpoint_interval_minutes, tensorboard, progress, _found_logger(logger), tests)
    acting: dict[str, Any] = {"replay": replay, "actors": actors, "ray_address": ray_address}
    acting |= {"action_noise": action_noise, "clip_rewards": clip_rewards}
    if env is None:
        refuse_idle("on a log", **acting | {"replay": replay not in (None, "memory")})
        return train_from_log(job, data, held_out, start_from, options)
    if is_fine_tuning:
        assert start_from is not None
        refuse_idle("in fine-tuning", held_out=held_out != _HELD_OUT, **acting | {"action_noise": None})
        earlier = EarlierRun.read(Path(start_from).expanduser(), job, data, options)
        return fine_tune(job, earlier, env, {"action_noise": action_noise, "time_limit": options.get("time_limit")})
    time_limit = options.pop("time_limit", None)
    refuse_idle("in an environment", held_out=held_out != _HELD_OUT, **options)
    # Another process finds a file for itself, but does not know what this one has registered.
    spec = algorithm if isinstance(algorithm, str) and source.REFERENCE.fullmatch(algorithm) else kind
    return in_environment(job, spec, env, time_limit=time_limit, **acting)


def find_algorithm(spec: algorithms.AlgorithmSpec) -> type[Algorithm]:
    """Returns the algorithm, unless one of its fields would be taken for another option."""
    kind = algorithms.find(spec)
    if taken := sorted(algorithms.hyperparameters(kind) & _options()):
        raise InputError(f"{kind.name} has a field named {taken[0]}, which is an option of train. Rename it.")
    return kind


def _options() -> set[str]:
    return {"help", "verbose", *(name for each in (train, load_dataset) for name in inspect.signature(each).parameters)}


def _checked_tests(tests: Testing, online: bool) -> Testing:
    for name, value in (("eval_every", tests.every), ("eval_episodes", tests.episodes)):
        if value is not None:
            check_count(name, value)
    if tests.keep is not None:
        check_choice("keep", tests.keep, Keep)
    if online:
        return tests
    if tests.env is None:
        refuse_idle("on a log without --eval_env", eval_every=tests.every, eval_episodes=tests.episodes)
    if tests.keep == "best":
        raise InputError(
            "A run on a log keeps its last policy: to choose by tests would be to learn online. Drop keep."
        )
    return dataclasses.replace(tests, keep=None)


def _found_logger(logger: str | Logger | None) -> Any:
    match = source.REFERENCE.fullmatch(logger) if isinstance(logger, str) else None
    found = source.load_object(match["location"], match["name"]) if match else logger
    if found is not None and (inspect.isclass(found) or not hasattr(found, "write")):
        raise InputError(f"logger is {found!r}. Give an instance of an Acme Logger, or file.py:name of one.")
    return found
