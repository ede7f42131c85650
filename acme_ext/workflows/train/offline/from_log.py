"""`train` on a log: keeps some episodes back, trains on the rest, and evaluates on those."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from acme_ext.agents import Algorithm, algorithms
from acme_ext.agents.algorithms.auto import Auto
from acme_ext.agents.algorithms.from_scores import FromScores, Limited
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.storage.stream import in_memory
from acme_ext.data.truncation.completion import complete
from acme_ext.errors import InputError, InputWarning, check_range
from acme_ext.ope.diagnostics import answerable
from acme_ext.policies import Policy, load_policy
from acme_ext.workflows.evaluate import candidates, questions
from acme_ext.workflows.evaluate.report import Report
from acme_ext.workflows.evaluate.workflow import evaluate
from acme_ext.workflows.runtime.provenance import describe_data
from acme_ext.workflows.runtime.reading import read_log
from acme_ext.workflows.train.job import Job, TrainedPolicy, record
from acme_ext.workflows.train.offline.groups import Groups
from acme_ext.workflows.train.offline.selection import FILE, Selection

if TYPE_CHECKING:
    from acme_ext.workflows.train.run import Run

Log = Dataset | DatasetStream

_FEWEST_TO_SPLIT = 10


def train_from_log(
    job: Job, data: Any, held_out: float, start_from: str | os.PathLike[str] | None, reading: Mapping[str, Any]
) -> TrainedPolicy:
    """Takes the arguments of `train`."""
    incumbent = None if start_from is None else Selection.read(Path(start_from)).chosen
    given = {**({} if incumbent is None else {"discount": incumbent.settings["discount"]}), **job.given}
    likeliest = max(algorithms.forms(job.kind), key=lambda form: len(given.keys() & algorithms.hyperparameters(form)))
    asked = algorithms.configure(likeliest, given, online=False)  # Bad options are refused before the log is read.
    limited = list(asked.limits or ()) if isinstance(asked, Limited) else []
    if isinstance(data, str) and data.startswith(("gymnasium:", "bsuite:", "dm_control:")):
        raise InputError(f"{data} is an environment, not a log. Give it as --env.")
    whole = read_log(data, job.progress, **candidates.with_columns(data, reading, (), limited))
    job = dataclasses.replace(job, kind=algorithms.for_actions(job.kind, whole.action_spec))
    _check_suits(job.kind, whole)
    if limited:
        _check_limits(limited, in_memory(whole))
    earlier = {} if start_from is None else {"earlier": load_policy(start_from)}
    log, unseen = split(whole, held_out, asked.seed, *earlier.values())
    if unseen is not None and (flaw := answerable.flaw(in_memory(whole))):
        warnings.warn(f"The policy is trained, but not evaluated. {flaw}", InputWarning, stacklevel=3)
        unseen = None
    algorithm = algorithms.configure(job.kind, given, online=False, observations=log.observation_spec)
    config = {**describe_data(data, whole), **reading, "held_out": held_out, **algorithm.settings(online=False)}
    with job.open(config | ({} if start_from is None else {"start_from": os.fspath(start_from)})) as run:
        from acme_ext.workflows.train.offline import cross_validation, fitting

        selection = None
        if isinstance(algorithm, Auto):
            if run.folder is not None and (run.folder / FILE).exists():
                selection = Selection.read(run.folder)
            else:
                horizon = _horizon(log, algorithm.discount)
                selection = cross_validation.select(algorithm, log, horizon, incumbent, job.progress)
                selection.write(run.folder)
            algorithm = cross_validation.configured(algorithm, selection.chosen)
        policy = _trained(run.lasting(algorithm.steps), algorithm, log, job.kind.name, is_evaluated=unseen is not None)
        policy.selection = selection
        policy.test = None if run.testing.env is None else fitting.test(run, algorithm, policy)
        report = None if unseen is None else _evaluate({"trained": policy, **earlier}, unseen, algorithm, run)
        policy.evaluation = report
        if selection and (doubt := selection.doubt(None if report is None else report["trained"])):
            warnings.warn(doubt, InputWarning, stacklevel=3)
        return record(policy, run)


def _trained(run: Run, algorithm: Algorithm, log: Log, name: str, is_evaluated: bool) -> TrainedPolicy:
    from acme_ext.workflows.train.offline import fitting, trees

    if not isinstance(algorithm, FromScores):
        return TrainedPolicy(fitting.train_offline(run, algorithm, log), name)
    network, budget = trees.train_trees(run, algorithm, log, _horizon(log, algorithm.discount), is_evaluated)
    policy = TrainedPolicy(network, name)
    policy.budget = budget
    return policy


def _check_limits(names: Sequence[str], log: Dataset) -> None:
    if reason := FromScores.unsuited(log) if log.num_actions else "The log's actions are continuous.":
        raise InputError(f"limits needs a table with a few discrete actions. {reason} Put the cost in the reward.")
    for name in names:
        questions.metric(log, name)


def _check_suits(kind: type[Algorithm], log: Log) -> None:
    algorithms.check_actions(kind, log.action_spec, online=False)
    reason = kind.unsuited(in_memory(log))
    if kind is Auto and (groups := Groups.of(log)).size < _FEWEST_TO_SPLIT:
        reason = f"It needs {_FEWEST_TO_SPLIT} {groups.noun}s to compare policies, and there are {groups.size}."
    if reason := reason or (answerable.flaw(in_memory(log)) if issubclass(kind, Auto | FromScores) else None):
        raise InputError(f"{kind.name} cannot learn from this log. {reason} Choose another --algorithm, such as iql.")
    if kind.online:
        message = f"{kind.name} overrates actions that the log never took, and often collapses there."
        warnings.warn(f"{message} Use auto, or an algorithm for logs such as iql.", InputWarning, stacklevel=4)


def split(log: Log, held_out: float, seed: int, earlier: Policy | None = None) -> tuple[Log, Log | None]:
    """Returns the episodes to train on, and those to evaluate on, of which the `earlier` policy has seen none.

    Each cluster lies on one side.
    """
    log = log.with_ids() if isinstance(log, Dataset) else log
    if not check_range("held_out", held_out, 0, 0.9):
        return log, None
    groups = Groups.of(log)
    if groups.size < _FEWEST_TO_SPLIT:
        message = (
            f"The log has only {groups.size} {groups.noun}s, so all are trained on and the policy is not evaluated."
        )
        remedy = f"Log {_FEWEST_TO_SPLIT} or more to have it judged."
        warnings.warn(f"{message} {remedy}", InputWarning, stacklevel=4)
        return log, None
    places = np.random.default_rng(seed).permutation(groups.size).astype(float)
    count = max(2, round(held_out * groups.size))
    if earlier is not None:
        parts = [log] if isinstance(log, Dataset) else log.parts()
        earlier = earlier.for_log(log.schema)
        seen = np.concatenate([earlier.has_seen(part)[: part.num_episodes] for part in parts])
        places[groups.of_episodes[seen]] = np.inf
        if (count := min(count, int(np.isfinite(places).sum()) // 2)) < 2:  # The other half is there to learn from.
            raise InputError(
                f"The earlier policy was trained on nearly all of this log's {groups.noun}s. "
                "Give one with more, or --held_out=0."
            )
    unseen = places[groups.of_episodes] < np.sort(places)[count]
    return log.select(~unseen), log.select(unseen)


def _horizon(log: Log, discount: float) -> int | None:
    """Returns as many steps as the log can tell, or None if it tells all."""
    sample = complete(in_memory(log), discount).log
    return int(sample.episode_lengths.max()) if answerable.needs_horizon(sample, discount) else None


def _evaluate(policies: Mapping[str, Policy], log: Log, algorithm: Algorithm, run: Run) -> Report:
    return evaluate(
        log,
        {**policies, "logged": "logged"},
        discount=algorithm.discount,
        horizon=_horizon(log, algorithm.discount),
        seed=algorithm.seed,
        metrics=list(algorithm.limits or ()) if isinstance(algorithm, Limited) else (),
        allow_training_episodes=True,  # These were held out, however like the others they look.
        out=None if run.folder is None else run.folder / "held_out",
        checkpoint_interval_minutes=run.checkpoint_interval_minutes,
        progress=run.progress,
    )
