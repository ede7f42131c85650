"""Trains a policy, in an environment or from a log."""

from __future__ import annotations

import contextlib
import inspect
import os
import pickle
from typing import Any

from acme_ext._utils import source
from acme_ext.agents import Algorithm, algorithms
from acme_ext.data import load_dataset
from acme_ext.environments.loading import is_atari, make_environment
from acme_ext.errors import InputError, check_count, check_keywords, check_range
from acme_ext.workflows.rollout.workflow import rollout
from acme_ext.workflows.runtime import cluster
from acme_ext.workflows.runtime.provenance import describe_environment
from acme_ext.workflows.train.job import Job, TrainedPolicy, record
from acme_ext.workflows.train.offline.from_log import train_from_log

_HELD_OUT = 0.2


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
    **options: Any,
) -> TrainedPolicy:
    """Trains a policy from `data` or in `env`.

    Args:
      algorithm: `dqn`, `ddpg`, `pg` or `actor_critic` in an environment. On a log, `auto`, which chooses,
        or `fpi`, `cql`, `td3_bc`, `iql`, `crr` or `bc`. `file.py:Name` is your own `Algorithm`, as is its class.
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
      start_from: The folder of an earlier run of `auto`, on a shorter log. Its choice stands unless another does
        better, and its policy is evaluated beside the new one, on episodes that neither has seen.
      **options: Hyperparameters, such as `steps`, `seed` and `discount`, and options of `load_dataset`. `time_limit`
        also cuts an environment's episodes.

    Raises:
      InputError: The log, the environment or an option cannot be used, or `out` holds a different run.
      DivergenceError: A loss or a weight was NaN.
    """
    kind, online = find_algorithm(algorithm), data is None
    if online == (env is None):
        raise InputError("Give either --data, to learn from a log, or --env, to learn by acting.")
    check_keywords(options, train, load_dataset, kind, *algorithms.known())
    check_range("checkpoint_interval_minutes", checkpoint_interval_minutes, 0)
    if tensorboard and out is None:
        raise InputError("tensorboard needs a folder to write to. Give --out.")
    hyperparameters = algorithms.hyperparameters(kind, *algorithms.known()) - _options()
    given = {name: options.pop(name) for name in list(options) if name in hyperparameters}
    _refuse(f"on {kind.name}", start_from=start_from and kind.name != "auto")
    job = Job(kind, given, out, checkpoint_interval_minutes, tensorboard, progress)
    acting: dict[str, Any] = {"replay": replay, "actors": actors, "ray_address": ray_address}
    acting |= {"action_noise": action_noise, "clip_rewards": clip_rewards}
    if online:
        time_limit = options.pop("time_limit", None)
        _refuse("in an environment", held_out=held_out != _HELD_OUT, **options)
        # Another process finds a file for itself, but does not know what this one has registered.
        spec = algorithm if isinstance(algorithm, str) and source.REFERENCE.fullmatch(algorithm) else kind
        return _in_environment(job, spec, env, time_limit=time_limit, **acting)
    _refuse("on a log", **acting | {"replay": replay not in (None, "memory")})
    return train_from_log(job, data, held_out, start_from, options)


def find_algorithm(spec: algorithms.AlgorithmSpec) -> type[Algorithm]:
    """Returns the algorithm, unless one of its fields would be taken for another option."""
    kind = algorithms.find(spec)
    if taken := sorted(algorithms.hyperparameters(kind) & _options()):
        raise InputError(f"{kind.name} has a field named {taken[0]}, which is an option of train. Rename it.")
    return kind


def _options() -> set[str]:
    return {"help", "verbose", *(name for each in (train, load_dataset) for name in inspect.signature(each).parameters)}


def _in_environment(
    job: Job,
    spec: algorithms.AlgorithmSpec,
    env: Any,
    *,
    replay: str | None,
    actors: int | None,
    ray_address: str | None,
    action_noise: float,
    clip_rewards: bool | None,
    time_limit: int | None,
) -> TrainedPolicy:
    algorithm = algorithms.configure(job.kind, job.given, online=True)
    if algorithm.steps <= (waiting := getattr(algorithm, "min_observations", 0)):
        raise InputError(
            f"Learning starts after {waiting} steps, so {algorithm.steps} would train nothing. "
            "Raise --steps, or lower --min_observations."
        )
    replay = replay or "memory"
    clip_rewards = is_atari(env) if clip_rewards is None else clip_rewards
    world: dict[str, Any] = {"action_noise": action_noise, "time_limit": time_limit}
    config = {"replay": replay if replay == "memory" else "reverb", "clip_rewards": clip_rewards, **world}
    if actors is None:
        _refuse("without --actors", ray_address=ray_address)
    else:
        config["actors"] = check_count("actors", actors)
        _check_distributable(job.kind, env, ray_address)

    with contextlib.ExitStack() as stack:
        environment = make_environment(env, seed=algorithm.seed, **world)
        if environment.raw is not env:  # An instance stays its owner's to close.
            stack.enter_context(environment)
        algorithm = algorithms.configure(job.kind, job.given, online=True, observations=environment.observation_spec())
        hyperparameters = algorithm.settings(online=True)
        run = stack.enter_context(job.open({**describe_environment(env), **config, **hyperparameters}))

        from acme_ext.workflows.train.online.best_policy import rollout_size
        from acme_ext.workflows.train.online.local import train_online
        from acme_ext.workflows.train.online.task import Task

        size = rollout_size(env, environment.time_limit, algorithm.steps)
        task = Task(spec, hyperparameters, replay, env, world, clip_rewards, size)
        if actors is None:
            network = train_online(run, task, environment)
        else:
            from acme_ext.workflows.train.online.distributed import train_distributed

            network = train_distributed(run, task, environment, actors, ray_address)
        policy = TrainedPolicy(network, job.kind.name)
        policy.evaluation = rollout(
            env, policy, discount=algorithm.discount, seed=algorithm.seed, progress=job.progress, **world, **size
        )
        return record(policy, run)


def _check_distributable(kind: type[Algorithm], env: Any, ray_address: str | None) -> None:
    if kind.on_policy:
        others = algorithms.names(lambda other: other.online and not other.on_policy, " or ")
        raise InputError(f"{kind.name} learns from its own latest episodes. Leave --actors out, or choose {others}.")
    if not (isinstance(env, str) or callable(env)):
        raise InputError("Each actor needs an environment of its own. Give an ID, or a function that returns one.")
    pickler = cluster.import_ray().cloudpickle
    try:
        pickler.dumps(env)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"env cannot be sent to the actors ({error}). Make such objects inside it.") from error
    if ray_address is not None:
        cluster.check_reachable(ray_address)


def _refuse(where: str, **given: Any) -> None:
    if idle := [name for name, value in given.items() if value]:
        raise InputError(f"{idle[0]} has no effect {where}. Leave it out.")
