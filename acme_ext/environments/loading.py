"""From what a user writes for an environment to an `Environment`."""

from __future__ import annotations

import functools
import importlib.util
import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import dm_env

from acme_ext._utils import source
from acme_ext.environments.environment import Environment
from acme_ext.environments.simulators import Simulator, as_simulator
from acme_ext.errors import InputError, check_count, suggest

EnvironmentSource: TypeAlias = str | Callable[..., Any] | dm_env.Environment | Any
"""Anything that `make_environment` takes. The last stands for `gymnasium.Env`, which is imported only if used."""

_FORMS = "gymnasium:CartPole-v1, bsuite:catch/0, dm_control:cartpole/swingup, file.py:name or package.module:name"
_ATARI = re.compile(r"gymnasium:(ALE/.+|\w+NoFrameskip-v\d+)")


def make_environment(
    env: EnvironmentSource, *, seed: int = 0, action_noise: float = 0.0, time_limit: int | None = None
) -> Environment:
    """Makes an environment. One that is named by a file or a module runs that code.

    Args:
      env: An ID such as `gymnasium:CartPole-v1`, `bsuite:catch/0`, `dm_control:cartpole/swingup` or `file.py:name`,
        a function that returns a dm_env or Gymnasium environment, or such an environment. A function that has a
        parameter named `seed` receives one. An Atari game, such as `gymnasium:ALE/Pong-v5`, is preprocessed.
      seed: Decides the environment's random draws, as far as it allows.
      action_noise: Noise that is part of the dynamics: the chance that a discrete action is replaced by a uniform
        one, or the standard deviation of Gaussian noise on continuous ones, as a share of half their range.
      time_limit: Cuts episodes after this many steps. It replaces the limit of a `gymnasium:` or `dm_control:` ID.
        Other environments keep their own as well.

    Raises:
      InputError: If `env` names no environment, or one whose observations or actions cannot be used.
    """
    return environment_factory(env, action_noise=action_noise, time_limit=time_limit)(seed)


def environment_factory(
    env: EnvironmentSource, *, action_noise: float, time_limit: int | None
) -> Callable[[int], Environment]:
    """Returns `make_environment` as a function of the seed. A file that `env` names runs only once."""
    time_limit = None if time_limit is None else check_count("time_limit", time_limit)
    found = _look_up(env, time_limit) if isinstance(env, str) else env
    name = env if isinstance(env, str) else getattr(env, "__name__", type(env).__name__)

    def make(seed: int) -> Environment:
        simulator = _build(found, name, check_count("seed", seed, low=0))
        return Environment(simulator, seed=seed, action_noise=action_noise, time_limit=time_limit)

    return make


def is_atari(env: EnvironmentSource) -> bool:
    """Whether `env` is the ID of an Atari game that gets the standard preprocessing."""
    return isinstance(env, str) and _ATARI.fullmatch(env) is not None


def _look_up(name: str, time_limit: int | None) -> Any:
    suite, _, task = name.partition(":")
    if is_atari(name):
        from acme_ext.environments import atari

        return functools.partial(atari.make, task, time_limit)
    if suite in _SUITES:
        return functools.partial(_SUITES[suite], task, time_limit)
    if match := source.REFERENCE.fullmatch(name):
        return source.load_object(match["location"], match["name"])
    raise InputError(f"Found no environment {name!r}. Write it like {_FORMS}.")


def _build(found: Any, name: str, seed: int) -> Simulator:
    def call(**arguments: int) -> Any:
        try:
            return found(**arguments)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Could not make the environment {name}: {source.describe_exception(error)}.") from error

    if not callable(found):
        return as_simulator(found)
    if source.has_parameter(found, "seed"):
        return as_simulator(call(seed=seed), rebuild=lambda seed: call(seed=seed))
    return as_simulator(call())


def _gymnasium(task: str, time_limit: int | None) -> Any:
    import gymnasium

    return gymnasium.make(task, max_episode_steps=time_limit, disable_env_checker=True)


def _bsuite(task: str, time_limit: int | None) -> Any:
    from bsuite import bsuite, sweep

    if task not in sweep.SETTINGS:
        raise _unknown("bsuite", task, list(sweep.SETTINGS), "catch/0")
    return bsuite.load(task.partition("/")[0], sweep.SETTINGS[task])  # `load_from_id` prints.


def _dm_control(task: str, time_limit: int | None) -> Any:
    if not importlib.util.find_spec("dm_control"):
        raise InputError(
            'dm_control is not installed. On Python 3.11 or 3.12, install it with: pip install "acme-ext[dm_control]"'
        )
    from dm_control import suite

    if task not in (tasks := ["/".join(pair) for pair in suite.ALL_TASKS]):
        raise _unknown("dm_control", task, tasks, "cartpole/swingup")
    # Some tasks draw their model as they are built, and every copy has to be the same problem.
    options = {"random": 0} if time_limit is None else {"random": 0, "time_limit": math.inf}
    return suite.load(*task.split("/"), task_kwargs=options)


def _unknown(suite: str, task: str, tasks: list[str], example: str) -> InputError:
    close = suggest(task, tasks)
    remedy = f"Did you mean {suite}:{close}?" if close else f"Write it like {suite}:{example}."
    return InputError(f"{suite} has no task {task!r}. {remedy}")


_SUITES = {"gymnasium": _gymnasium, "bsuite": _bsuite, "dm_control": _dm_control}
