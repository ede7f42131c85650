"""Trains a policy, in an environment or from a log."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from acme_ext import files
from acme_ext.agents.settings import Settings, find_algorithm
from acme_ext.data import Dataset, DatasetStream, load_dataset
from acme_ext.data.stream import in_memory
from acme_ext.environments.loading import is_atari, make_environment
from acme_ext.errors import InputError, InputWarning, check_keywords, check_range
from acme_ext.policies import Policy, load_policy
from acme_ext.workflows import stopping
from acme_ext.workflows.evaluate import evaluate
from acme_ext.workflows.reading import read_log
from acme_ext.workflows.report import Report
from acme_ext.workflows.rollout import Rollout, rollout
from acme_ext.workflows.run_folder import RunFolder, describe_data

if TYPE_CHECKING:
    import sonnet as snt

_FEWEST_EPISODES_TO_SPLIT = 10


class TrainedPolicy(Policy):
    """What `train` returns: a `Policy`, with the evidence of how good it is.

    Attributes:
      network: The Sonnet module that it runs.
      evaluation: After training online, a `Rollout`. After training on a log, a `Report` on `trained` and `logged`
        from the held-out episodes, or None if none were held out.
    """

    def __init__(self, network: snt.Module, name: str) -> None:
        super().__init__(load_policy(network), name)
        self.network = network
        self.evaluation: Rollout | Report | None = None


def train(
    algorithm: str,
    data: Any = None,
    env: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    replay: str = "memory",
    action_noise: float = 0.0,
    clip_rewards: bool | None = None,
    held_out: float = 0.2,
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
    given = {field.name: options.pop(field.name) for field in dataclasses.fields(Settings) if field.name in options}
    settings = recipe.settle(given, online)
    if settings.steps <= recipe.read(settings, online).get("min_observations", 0):
        raise InputError(
            f"Learning starts after {settings.min_observations} steps, so {settings.steps} would train nothing. "
            "Raise --steps, or lower --min_observations."
        )
    if tensorboard and out is None:
        raise InputError("tensorboard needs a folder to write to. Give --out.")

    if online:
        _refuse(
            "in an environment", held_out=held_out != 0.2, **{k: v for k, v in options.items() if k != "time_limit"}
        )
        source: dict[str, Any] = {"env": _identify(env)}
        source |= {"replay": replay if replay == "memory" else "reverb", "action_noise": action_noise}
        if clip_rewards := is_atari(env) if clip_rewards is None else clip_rewards:
            source["clip_rewards"] = True
        world = {"action_noise": action_noise, **options}
    else:
        _refuse("on a log", replay=replay != "memory", action_noise=action_noise, clip_rewards=clip_rewards)
        if isinstance(data, str) and data.startswith(("gymnasium:", "bsuite:", "dm_control:")):
            raise InputError(f"{data} is an environment, not a log. Give it as --env.")
        log = read_log(data, progress, **options)
        recipe.check_actions(log.action_spec, online=False)
        source = {**describe_data(log), "held_out": held_out}
        log, unseen = _split(log, held_out, settings.seed)
        if recipe.online:
            warnings.warn(
                f"{algorithm} overrates actions that the log never took, and often collapses there. "
                "Use cql for discrete actions, td3_bc for continuous ones, or bc.",
                InputWarning,
                stacklevel=2,
            )

    with contextlib.ExitStack() as stack:
        if out is not None:
            stack.enter_context(stopping.on_signals())
        if online:
            environment = make_environment(env, seed=settings.seed, **world)
            if environment.raw is not env:  # An instance stays its owner's to close.
                stack.enter_context(environment)
        settings = recipe.settle(given, online, environment.observation_spec() if online else log.observation_spec)
        hyperparameters = recipe.read(settings, online)
        config = {"command": "train", "algorithm": algorithm, **source, **hyperparameters, **options}
        folder = None if out is None else stack.enter_context(RunFolder(out, config, may_change=["steps"])).path

        from acme_ext.workflows import training  # TensorFlow loads only once the options are known good.
        from acme_ext.workflows.run import Run

        run = Run(folder, settings.steps, checkpoint_interval_minutes, tensorboard, progress)
        judging: dict[str, Any] = {"discount": settings.discount, "seed": settings.seed, "progress": progress}
        if online:
            playing = world | training.rollout_size(env, environment.time_limit, settings.steps)
            network = training.online(
                run,
                algorithm,
                environment,
                # Every trial starts from the same states, which are not those of the final rollout.
                lambda tried: rollout(env, tried, seed=settings.seed + 1, **playing).mean_return,
                replay=replay,
                clip_rewards=bool(clip_rewards),
                settings=hyperparameters,
            )
            policy = TrainedPolicy(network, algorithm)
            policy.evaluation = rollout(env, policy, **judging, **playing)
        else:
            policy = TrainedPolicy(training.offline(run, recipe, log, settings), algorithm)
            if unseen is not None:
                place = None if folder is None else folder / "held_out"
                if settings.discount == 1 and not in_memory(unseen).terminated.any():  # The sum would have no end.
                    judging["horizon"] = int(unseen.episode_lengths.max())
                judging["checkpoint_interval_minutes"] = checkpoint_interval_minutes
                policy.evaluation = evaluate(unseen, {"trained": policy, "logged": "logged"}, out=place, **judging)
        if folder is not None and policy.evaluation is not None:
            files.write_json(folder / "results.json", policy.evaluation.to_json())
    return policy


def _identify(env: Any) -> str:
    """Describes an environment closely enough that a run does not resume in another."""
    if isinstance(env, str):
        return env
    if isinstance(env, functools.partial):
        text = f"{_identify(env.func)}{env.args}{env.keywords}"
    elif getattr(env, "__name__", None) == "<lambda>":
        cells = [cell.cell_contents for cell in env.__closure__ or ()]
        text = f"lambda {env.__code__.co_names}{env.__code__.co_consts}{cells}"
    else:
        text = getattr(env, "__qualname__", None) or getattr(getattr(env, "spec", None), "id", type(env).__name__)
    return re.sub(r" at 0x\w+", "", text)[:500]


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
            f"{message} Log {_FEWEST_EPISODES_TO_SPLIT} or more to have it judged.", InputWarning, stacklevel=3
        )
        return log, None
    unseen = np.random.default_rng(seed).permutation(log.num_episodes) < max(2, round(held_out * log.num_episodes))
    return log.select(~unseen), log.select(unseen)
