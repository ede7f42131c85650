"""Trains a policy, in an environment or from a log."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from acme_ext import files
from acme_ext.agents.settings import ALGORITHMS, Algorithm, Settings, find_algorithm
from acme_ext.data import Dataset, DatasetStream, load_dataset
from acme_ext.data.completion import complete
from acme_ext.data.stream import in_memory
from acme_ext.environments.loading import is_atari, make_environment
from acme_ext.errors import InputError, InputWarning, check_count, check_keywords, check_range
from acme_ext.ope import answerable
from acme_ext.policies import Policy, load_policy
from acme_ext.workflows import cluster, stopping
from acme_ext.workflows.evaluate import evaluate
from acme_ext.workflows.provenance import describe_data, describe_environment
from acme_ext.workflows.reading import read_log
from acme_ext.workflows.report import Report
from acme_ext.workflows.rollout import Rollout, rollout
from acme_ext.workflows.run_folder import RunFolder

if TYPE_CHECKING:
    import sonnet as snt

    from acme_ext.workflows.training.run import Run

_HELD_OUT = 0.2
_FEWEST_EPISODES_TO_SPLIT = 10


class TrainedPolicy(Policy):
    """What `train` returns: a `Policy`, with the evidence of how good it is.

    Attributes:
      network: The Sonnet module that it runs.
      evaluation: After training online, a `Rollout`. After training on a log, a `Report` on `trained` and `logged`
        from the held-out episodes, or None if none were held out.
    """

    def __init__(self, network: snt.Module, name: str) -> None:
        vars(self).update(vars(load_policy(network)), name=name)
        self.network = network
        self.evaluation: Rollout | Report | None = None


def train(
    algorithm: str,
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
    **options: Any,
) -> TrainedPolicy:
    """Trains a policy from `data` or in `env`.

    Args:
      algorithm: `dqn`, `ddpg`, `pg` or `actor_critic` in an environment. `cql`, `td3_bc` or `bc` on a log.
      data: A `Dataset`, a `DatasetStream`, or anything that `load_dataset` reads. A large log streams.
      env: An environment's ID, or a function that returns one.
      out: A folder for the snapshot, curves, checkpoints and results. The same call resumes there, and a larger
        `steps` carries on.
      replay: Where an agent keeps its experience: `memory`, `reverb` to start a server, or the HOST:PORT of one.
        By default `memory`, or `reverb` with `actors`.
      actors: Acts in this many processes on Ray, while this one learns. Needs the `ray` and `reverb` extras.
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
      **options: Hyperparameters, such as `steps`, `seed` and `discount`, and options of `load_dataset`. `time_limit`
        also cuts an environment's episodes.

    Raises:
      InputError: The log, the environment or an option cannot be used, or `out` holds a different run.
      DivergenceError: A loss or a weight was NaN.
    """
    recipe, online = find_algorithm(algorithm), data is None
    if online == (env is None):
        raise InputError("Give either --data, to learn from a log, or --env, to learn by acting.")
    check_keywords(options, train, Settings, load_dataset)
    check_range("checkpoint_interval_minutes", checkpoint_interval_minutes, 0)
    if tensorboard and out is None:
        raise InputError("tensorboard needs a folder to write to. Give --out.")
    given = {field.name: options.pop(field.name) for field in dataclasses.fields(Settings) if field.name in options}
    job = _Job(recipe, given, out, checkpoint_interval_minutes, tensorboard, progress)
    acting: dict[str, Any] = {"replay": replay, "actors": actors, "ray_address": ray_address}
    acting |= {"action_noise": action_noise, "clip_rewards": clip_rewards}
    if online:
        time_limit = options.pop("time_limit", None)
        _refuse("in an environment", held_out=held_out != _HELD_OUT, **options)
        return _in_environment(job, env, time_limit=time_limit, **acting)
    _refuse("on a log", **acting | {"replay": replay not in (None, "memory")})
    return _on_log(job, data, held_out, options)


@dataclasses.dataclass(frozen=True)
class _Job:
    """The options that hold in an environment and on a log alike. `given` has the caller's hyperparameters."""

    recipe: Algorithm
    given: Mapping[str, Any]
    out: str | os.PathLike[str] | None
    checkpoint_interval_minutes: float
    tensorboard: bool
    progress: bool

    @contextlib.contextmanager
    def open(self, config: Mapping[str, Any]) -> Iterator[Run]:
        """Claims the folder, if there is one. TensorFlow loads only here, once the options are known good."""
        with contextlib.ExitStack() as stack:
            folder = None
            if self.out is not None:
                stack.enter_context(stopping.on_signals())
                config = {"command": "train", "algorithm": self.recipe.name, **config}
                may_change = config.keys() & {"steps", "actors"}  # So a distributed run needs some actors to resume.
                folder = stack.enter_context(RunFolder(self.out, config, may_change=may_change)).path
            from acme_ext.workflows.training.run import Run

            yield Run(folder, config["steps"], self.checkpoint_interval_minutes, self.tensorboard, self.progress)


def _in_environment(
    job: _Job,
    env: Any,
    *,
    replay: str | None,
    actors: int | None,
    ray_address: str | None,
    action_noise: float,
    clip_rewards: bool | None,
    time_limit: int | None,
) -> TrainedPolicy:
    recipe, settings = job.recipe, job.recipe.settle(job.given, online=True)
    if settings.steps <= recipe.read(settings, online=True).get("min_observations", 0):
        raise InputError(
            f"Learning starts after {settings.min_observations} steps, so {settings.steps} would train nothing. "
            "Raise --steps, or lower --min_observations."
        )
    replay = replay or ("memory" if actors is None else "reverb")
    clip_rewards = is_atari(env) if clip_rewards is None else clip_rewards
    world: dict[str, Any] = {"action_noise": action_noise, "time_limit": time_limit}
    config = {"replay": replay if replay == "memory" else "reverb", "clip_rewards": clip_rewards, **world}
    if actors is None:
        _refuse("without --actors", ray_address=ray_address)
    else:
        config["actors"] = check_count("actors", actors)
        _check_distributable(recipe, env, replay, ray_address)

    with contextlib.ExitStack() as stack:
        environment = make_environment(env, seed=settings.seed, **world)
        if environment.raw is not env:  # An instance stays its owner's to close.
            stack.enter_context(environment)
        settings = recipe.settle(job.given, online=True, observations=environment.observation_spec())
        hyperparameters = recipe.read(settings, online=True)
        run = stack.enter_context(job.open({**describe_environment(env), **config, **hyperparameters}))

        from acme_ext.workflows.training.champion import rollout_size
        from acme_ext.workflows.training.online import train_online
        from acme_ext.workflows.training.task import Task

        size = rollout_size(env, environment.time_limit, settings.steps)
        task = Task(recipe.name, hyperparameters, replay, env, world, clip_rewards, size)
        if actors is None:
            network = train_online(run, task, environment)
        else:
            from acme_ext.workflows.training.distributed import train_distributed

            network = train_distributed(run, task, environment, actors, ray_address)
        policy = TrainedPolicy(network, recipe.name)
        policy.evaluation = rollout(
            env, policy, discount=settings.discount, seed=settings.seed, progress=job.progress, **world, **size
        )
        return _record(policy, run)


def _on_log(job: _Job, data: Any, held_out: float, reading: Mapping[str, Any]) -> TrainedPolicy:
    recipe, seed = job.recipe, job.recipe.settle(job.given, online=False).seed
    if isinstance(data, str) and data.startswith(("gymnasium:", "bsuite:", "dm_control:")):
        raise InputError(f"{data} is an environment, not a log. Give it as --env.")
    whole = read_log(data, job.progress, **reading)
    recipe.check_actions(whole.action_spec, online=False)
    log, unseen = _split(whole.with_ids() if isinstance(whole, Dataset) else whole, held_out, seed)
    if unseen is not None and (flaw := answerable.flaw(in_memory(whole))):
        warnings.warn(f"The policy is trained, but not evaluated. {flaw}", InputWarning, stacklevel=3)
        unseen = None
    if recipe.online:
        warnings.warn(
            f"{recipe.name} overrates actions that the log never took, and often collapses there. "
            "Use cql for discrete actions, td3_bc for continuous ones, or bc.",
            InputWarning,
            stacklevel=3,
        )
    settings = recipe.settle(job.given, online=False, observations=log.observation_spec)
    config = {**describe_data(data, whole), **reading, "held_out": held_out, **recipe.read(settings, online=False)}
    with job.open(config) as run:
        from acme_ext.workflows.training.offline import train_offline

        policy = TrainedPolicy(train_offline(run, recipe, log, settings), recipe.name)
        if unseen is not None:
            policy.evaluation = _evaluate(policy, unseen, settings, job, run)
        return _record(policy, run)


def _evaluate(policy: TrainedPolicy, log: Dataset | DatasetStream, settings: Settings, job: _Job, run: Run) -> Report:
    """Values a policy on the held-out episodes, over as many steps as they can tell."""
    sample = complete(in_memory(log), settings.discount).log
    is_open = answerable.needs_horizon(sample, settings.discount)
    return evaluate(
        log,
        {"trained": policy, "logged": "logged"},
        discount=settings.discount,
        horizon=int(sample.episode_lengths.max()) if is_open else None,
        seed=settings.seed,
        allow_training_episodes=True,  # These were held out, however like the others they look.
        out=None if run.folder is None else run.folder / "held_out",
        checkpoint_interval_minutes=job.checkpoint_interval_minutes,
        progress=job.progress,
    )


def _record(policy: TrainedPolicy, run: Run) -> TrainedPolicy:
    if run.folder is not None and policy.evaluation is not None:
        files.write_json(run.folder / "results.json", policy.evaluation.to_json())
    return policy


def _check_distributable(recipe: Algorithm, env: Any, replay: str, ray_address: str | None) -> None:
    if recipe.on_policy:
        others = " or ".join(name for name, other in ALGORITHMS.items() if other.online and not other.on_policy)
        raise InputError(f"{recipe.name} learns from its own latest episodes. Leave --actors out, or choose {others}.")
    if replay == "memory":
        raise InputError("Actors cannot share a replay in memory. Leave --replay out, or give a server's HOST:PORT.")
    if not (isinstance(env, str) or callable(env)):
        raise InputError("Each actor needs an environment of its own. Give an ID, or a function that returns one.")
    pickler = cluster.import_ray().cloudpickle
    try:
        pickler.dumps(env)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"env cannot be sent to the actors ({error}). Make such objects inside it.") from error
    if ray_address is not None:
        cluster.check_reachable(ray_address)
    from acme_ext.replay import enable_reverb

    enable_reverb()


def _refuse(where: str, **given: Any) -> None:
    if idle := [name for name, value in given.items() if value]:
        raise InputError(f"{idle[0]} has no effect {where}. Leave it out.")


def _split(
    log: Dataset | DatasetStream, held_out: float, seed: int
) -> tuple[Dataset | DatasetStream, Dataset | DatasetStream | None]:
    """Returns the episodes to train on, and those to evaluate on."""
    if not check_range("held_out", held_out, 0, 0.9):
        return log, None
    if log.num_episodes < _FEWEST_EPISODES_TO_SPLIT:
        message = (
            f"The log has only {log.num_episodes} episodes, so all are trained on and the policy is not evaluated."
        )
        warnings.warn(
            f"{message} Log {_FEWEST_EPISODES_TO_SPLIT} or more to have it judged.", InputWarning, stacklevel=4
        )
        return log, None
    unseen = np.random.default_rng(seed).permutation(log.num_episodes) < max(2, round(held_out * log.num_episodes))
    return log.select(~unseen), log.select(unseen)
