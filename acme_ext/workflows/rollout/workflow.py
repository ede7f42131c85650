"""The true value of a policy, measured by running it in an environment."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from acme_ext._utils import files
from acme_ext.data.frozen import seal
from acme_ext.data.notes import count
from acme_ext.data.storage import writing
from acme_ext.environments.batches import open_batch
from acme_ext.environments.loading import EnvironmentSource
from acme_ext.environments.references import normalized_score
from acme_ext.errors import InputError, InputWarning, check_count, check_range
from acme_ext.policies import load_policy
from acme_ext.policies.acting import Chooser
from acme_ext.policies.io.outputs import PolicyOutput
from acme_ext.policies.loading import PolicySpec
from acme_ext.policies.policy import PolicyInput
from acme_ext.workflows.rollout.episodes import Episode, as_dataset, play, proposes_the_same, schema_of
from acme_ext.workflows.runtime.progress import progress_bar

_MOST_STEPS = 10_000  # Where neither the environment nor the caller sets a limit.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Rollout:
    """What a policy earned in E episodes.

    Attributes:
      policy: The policy's name.
      value: The mean discounted return.
      interval: Student's 95% interval for `value`, or `None` after a single episode.
      mean_return: The mean undiscounted return.
      returns: Each episode's undiscounted return `[E]`.
      discounted_returns: Each episode's discounted return `[E]`.
      episode_lengths: Each episode's number of steps `[E]`.
      episodes: E.
      terminated: How many came to a true end.
      truncated: How many were cut short by the environment's time limit.
      stopped: How many were still going at the horizon or, where there is no limit of any kind, after 10,000 steps.
      discount: What a reward one step later is worth.
      horizon: The number of steps that were asked for, if any.
      time_limit: The environment's limit, if it is known.
      normalized_score: D4RL's score of `mean_return` on one of its tasks: 0 for random play, and 100 for an expert's.
    """

    policy: str
    value: float
    interval: tuple[float, float] | None
    mean_return: float
    returns: np.ndarray = dataclasses.field(repr=False)
    discounted_returns: np.ndarray = dataclasses.field(repr=False)
    episode_lengths: np.ndarray = dataclasses.field(repr=False)
    episodes: int
    terminated: int
    truncated: int
    stopped: int
    discount: float
    horizon: int | None
    time_limit: int | None
    normalized_score: float | None = None

    def to_json(self) -> dict[str, Any]:
        """Returns every attribute in JSON's types."""
        return files.jsonable({"format_version": 1, **vars(self)})

    def __str__(self) -> str:
        steps = min(filter(None, (self.horizon, self.time_limit)), default=_MOST_STEPS if self.stopped else None)
        span = f"over the first {count(steps, 'step')}" if steps else "over whole episodes"
        interval = "95% interval {:.6g} to {:.6g}".format(*self.interval) if self.interval else "no interval"
        limit = f"time limit of {count(self.time_limit, 'step')}" if self.time_limit else "environment's own limit"
        ends = {
            "terminated": self.terminated,
            f"cut by the {limit}": self.truncated,
            "stopped at the horizon" if self.horizon else f"stopped after {_MOST_STEPS:,} steps": self.stopped,
        }
        endings = ", ".join(f"{number:,} {end}" for end, number in ends.items() if number)
        score = "" if self.normalized_score is None else f", or {self.normalized_score:.1f} on D4RL's scale"
        return (
            f"Expected sum of rewards of {self.policy}, discounted by {self.discount:g}, {span}.\n\n"
            f"value        {self.value:.6g} ({interval})\n"
            f"mean return  {self.mean_return:.6g} (undiscounted){score}\n"
            f"mean length  {self.episode_lengths.mean():.6g}\n"
            f"episodes     {self.episodes:,}: {endings}"
        )


def rollout(
    env: EnvironmentSource,
    policy: PolicySpec,
    *,
    episodes: int = 100,
    discount: float = 0.99,
    horizon: int | None = None,
    seed: int = 0,
    save: str | os.PathLike[str] | None = None,
    action_noise: float = 0.0,
    exploration: float = 0.0,
    time_limit: int | None = None,
    policy_output: PolicyOutput | None = None,
    policy_input: PolicyInput = "array",
    progress: bool = False,
    policy_actions: Sequence[str] | None = None,
) -> Rollout:
    """Measures a policy's expected sum of discounted rewards by running it.

    Args:
      env: An ID such as `gymnasium:CartPole-v1`, or anything else that `make_environment` takes. In Python,
        also a vector environment of Gymnasium, all of whose rows step in one call.
      policy: A function, or anything that `load_policy` reads.
      episodes: How many episodes to play.
      discount: What a reward one step later is worth, from 0 to 1.
      horizon: Stops each episode after this many steps. By default it goes on to its end or its time limit.
      seed: Decides every random draw. With one seed, all policies meet the same starting states.
      save: Writes the episodes as a log: CSV if the name ends in .csv, and otherwise Parquet.
      action_noise: Noise in the environment, which the log does not show: the chance that a discrete action is
        replaced by a uniform one, or the standard deviation of Gaussian noise as a share of half the actions' range.
      exploration: Noise of the same kind in the policy, which the logged actions and probabilities do show.
      time_limit: Cuts episodes after this many steps, in place of the limit of a gymnasium or dm_control ID.
      policy_output: What the policy returns, where that does not show.
      policy_input: Whether a function takes NumPy arrays, or a DataFrame with the columns obs_0, obs_1 and so on.
      progress: Whether to show a progress bar on standard error.
      policy_actions: The actions that a model's classes 0, 1, ... stand for, where it has no names for them.

    Returns:
      The value with its interval, and how the episodes ended.

    Raises:
      InputError: The environment, the policy or an option cannot be used.
    """
    episodes = check_count("episodes", episodes)
    discount = float(check_range("discount", discount, 0, 1))
    horizon = horizon if horizon is None else check_count("horizon", horizon)
    starts, acting, checking = np.random.default_rng(check_count("seed", seed, low=0)).spawn(3)
    loaded = load_policy(policy, policy_output=policy_output, policy_input=policy_input, policy_actions=policy_actions)

    played: list[Episode] = []
    knows_probs = True
    record = save is not None
    with contextlib.ExitStack() as stack:
        batch = stack.enter_context(
            open_batch(env, episodes, seed=seed, action_noise=action_noise, time_limit=time_limit)
        )
        bar = stack.enter_context(progress_bar("rollout", episodes, progress))
        first = batch.environments[0]
        spec = first.action_spec()
        limit = first.time_limit
        schema = schema_of(first)
        loaded = loaded.for_log(schema)
        if save is not None:
            writing.check_destination(save, first.observation_spec())
        waves = math.ceil(episodes / len(batch.environments))
        for seeds in np.array_split(starts.integers(2**32, size=episodes), waves):
            chooser = Chooser(loaded, spec, len(seeds), acting, exploration)
            wave = play(batch, seeds.tolist(), chooser, horizon or limit or _MOST_STEPS, record, bar.update)
            if record and knows_probs:
                knows_probs = proposes_the_same(Chooser(loaded, spec, len(seeds), checking, exploration), wave)
            played += wave

    result = _summarize(loaded.name, played, discount, horizon, limit)
    score = normalized_score(first.raw, result.mean_return, min(filter(None, (horizon, limit)), default=None))
    result = dataclasses.replace(result, normalized_score=score)
    if save is not None:
        as_dataset(played, schema, knows_probs).save(save)
    for message in _caveats(result, knows_probs):
        warnings.warn(message, InputWarning, stacklevel=2)
    return result


def _summarize(name: str, played: list[Episode], discount: float, horizon: int | None, limit: int | None) -> Rollout:
    returns = np.array([np.sum(episode.rewards, dtype=np.float64) for episode in played])
    if not np.isfinite(returns).all():
        episode = int(np.isfinite(returns).argmin())
        raise InputError(f"The rewards of episode {episode} add up to {returns[episode]}. Make every reward finite.")
    values = np.array([episode.discounted_return(discount) for episode in played])
    value = float(values.mean())
    interval = None
    if len(values) > 1:
        margin = float(special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))
        interval = (value - margin, value + margin)
    return Rollout(
        policy=name,
        value=value,
        interval=interval,
        mean_return=float(returns.mean()),
        returns=seal(returns),
        discounted_returns=seal(values),
        episode_lengths=seal(np.array([len(episode.rewards) for episode in played])),
        episodes=len(played),
        terminated=sum(episode.terminated for episode in played),
        truncated=sum(episode.ended and not episode.terminated for episode in played),
        stopped=sum(not episode.ended for episode in played),
        discount=discount,
        horizon=horizon,
        time_limit=limit,
    )


def _caveats(result: Rollout, knows_probs: bool) -> Iterator[str]:
    if result.stopped and result.horizon is None:
        yield (
            f"The environment has no time limit, so {count(result.stopped, 'episode')} that went on and on stopped "
            f"after {_MOST_STEPS:,} steps. Choose the number of steps with --horizon or --time_limit."
        )
    if result.truncated and result.horizon and result.horizon > (result.time_limit or result.horizon):
        yield (
            f"--horizon is {result.horizon}, but the environment cut {count(result.truncated, 'episode')} after "
            f"{result.time_limit} steps. To go on, raise its limit, as with --time_limit={result.horizon}."
        )
    if not knows_probs:
        yield (
            f"Policy {result.policy!r} draws its actions itself, so the log has no action probabilities. To log them, "
            "return probabilities [B, A], or return the same action every time and add noise with --exploration."
        )
