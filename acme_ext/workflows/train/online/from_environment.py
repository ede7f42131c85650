"""`train` in an environment: checks the options, trains, and plays the policy that was kept."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from acme_ext.agents import Algorithm, algorithms
from acme_ext.environments import Environment
from acme_ext.environments.loading import is_atari, make_environment
from acme_ext.errors import InputError, check_count
from acme_ext.workflows.runtime import cluster
from acme_ext.workflows.runtime.provenance import describe_environment
from acme_ext.workflows.train.fine_tuning import EarlierRun
from acme_ext.workflows.train.job import Job, TrainedPolicy, record, refuse_idle
from acme_ext.workflows.train.testing import unless_it_hangs

if TYPE_CHECKING:
    import sonnet as snt

    from acme_ext.workflows.train.online.task import Task
    from acme_ext.workflows.train.run import Run


def in_environment(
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
    """Takes the arguments of `train`, and the algorithm as another process would find it."""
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
        refuse_idle("without --actors", ray_address=ray_address)
    else:
        config["actors"] = check_count("actors", actors)
        _check_distributable(job.kind, env, ray_address)

    with contextlib.ExitStack() as stack:
        environment = stack.enter_context(_environment(env, algorithm.seed, world))
        algorithm = algorithms.configure(job.kind, job.given, online=True, observations=environment.observation_spec())
        hyperparameters = algorithm.settings(online=True)
        run = stack.enter_context(job.open({**describe_environment(env), **config, **hyperparameters}))

        from acme_ext.workflows.train.online.local import train_online
        from acme_ext.workflows.train.online.task import Task

        size = _test_size(job, env, environment, algorithm)
        task = Task(spec, hyperparameters, replay, env, world, clip_rewards, size, job.testing.env)
        if actors is None:
            network = train_online(run, task, environment, task.make_agent)
        else:
            from acme_ext.workflows.train.online.distributed import train_distributed

            network = train_distributed(run, task, environment, actors, ray_address)
        return _judged(network, job, task, run)


def fine_tune(job: Job, earlier: EarlierRun, env: Any, world: Mapping[str, Any]) -> TrainedPolicy:
    """Goes on from a run on a log. `world` has the keywords of `make_environment`."""
    algorithm = earlier.algorithm
    with _environment(env, algorithm.seed, world) as environment:
        earlier.check(environment)
        with job.open({**describe_environment(env), **world, **earlier.config}) as run:
            from acme_ext.workflows.train.online.local import train_online
            from acme_ext.workflows.train.online.task import Task

            size = _test_size(job, env, environment, algorithm)
            task = Task(job.kind, earlier.config, "memory", env, world, False, size, job.testing.env)
            return _judged(train_online(run, task, environment, earlier.make_agent), job, task, run)


@contextlib.contextmanager
def _environment(env: Any, seed: int, world: Mapping[str, Any]) -> Iterator[Environment]:
    environment = make_environment(env, seed=seed, **world)
    with (
        environment if environment.raw is not env else contextlib.nullcontext()
    ):  # An instance is its owner's to close.
        yield environment


def _test_size(job: Job, env: Any, environment: Environment, algorithm: Algorithm) -> dict[str, Any]:
    from acme_ext.workflows.train.online.best_policy import rollout_size

    size = rollout_size(env, environment.time_limit, algorithm.steps)
    return size | {"episodes": job.testing.episodes or size["episodes"]}


def _judged(network: snt.Module, job: Job, task: Task, run: Run) -> TrainedPolicy:
    """Plays the policy that was kept, on episodes that did not choose it."""
    policy = TrainedPolicy(network, job.kind.name)
    options = {"discount": task.settings["discount"], "progress": job.progress}
    policy.evaluation = unless_it_hangs(lambda: task.play(policy, task.settings["seed"], **options))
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
