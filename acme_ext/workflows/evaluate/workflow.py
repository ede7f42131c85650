"""The main job: a log and some policies go in, and their values come out."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from acme_ext._utils import files
from acme_ext._utils.descriptions import Network, read_network
from acme_ext.data import Dataset, DatasetStream, load_dataset
from acme_ext.data.storage.stream import in_memory, row_bytes
from acme_ext.data.summary import summarize
from acme_ext.errors import InputError, InputWarning, check_count, check_keywords, check_range
from acme_ext.ope import EvaluationTask
from acme_ext.ope.diagnostics import answerable
from acme_ext.ope.options import History
from acme_ext.ope.request import EstimatorSpec, Request
from acme_ext.policies.io.outputs import PolicyOutput
from acme_ext.policies.loading import PolicySpec, name_policies
from acme_ext.policies.policy import PolicyInput
from acme_ext.workflows.evaluate import candidates
from acme_ext.workflows.evaluate.evaluation import Evaluation
from acme_ext.workflows.evaluate.page.command import as_text, reproduce
from acme_ext.workflows.evaluate.questions import Questions
from acme_ext.workflows.evaluate.report import Report, check_true_values
from acme_ext.workflows.runtime import stopping
from acme_ext.workflows.runtime.provenance import describe_data
from acme_ext.workflows.runtime.reading import read_log
from acme_ext.workflows.runtime.run_folder import RunFolder, write_results, write_schema

_BYTES_WORTH_COLLECTING = 2**19  # Of the log. Its fits take about a hundred times as much.


def evaluate(
    data: Any,
    policies: PolicySpec | Sequence[PolicySpec] | Mapping[str, PolicySpec],
    *,
    estimator: EstimatorSpec = "auto",
    discount: float = 0.99,
    horizon: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    policy_output: PolicyOutput | None = None,
    policy_input: PolicyInput = "array",
    allow_training_episodes: bool = False,
    true_values: Mapping[str, float] | None = None,
    steps: int | None = None,
    warm_start: bool = False,
    network: Network | None = None,
    checkpoint_interval_minutes: float = 10.0,
    progress: bool = False,
    metrics: Sequence[str] = (),
    by: str | None = None,
    horizons: Sequence[int] = (),
    baseline: str | None = None,
    history: History = "auto",
    quantiles: Sequence[float] = (),
    policy_actions: Sequence[str] | None = None,
    **reading: Any,
) -> Report:
    """Estimates each policy's expected sum of discounted rewards from the states in which the log's episodes start.

    Args:
      data: A `Dataset`, a `DatasetStream`, or anything that `load_dataset` reads. A large log streams.
      policies: One policy, several, or a dict of them by name. Each is a function or anything that `load_policy` reads.
      estimator: `auto` answers with drl, the cross-fitted doubly robust score. `all` also shows the rest. Otherwise
        one or several of drl, tabular, linear, model, fqe, dfiv, kiv, deep_iv, deep_gmm, agmm, asem, brm,
        random_features, mis, dice, dr, wis and pdis, or `file.py:name` for your own, with any settings as in
        `fqe:steps=500:name=short`. The first answers, and may be `auto`. In Python, also an `Estimator`.
      discount: What a reward one step later is worth, from 0 to 1.
      horizon: Counts only this many steps. By default all count, beyond any time limit of the log.
      seed: Decides every random draw.
      out: A folder for the results, the report, curves, checkpoints and snapshots. The same call resumes there,
        and a call with other policies reuses what was fitted to the log. By default nothing is written.
      policy_output: What a policy returns, where that does not show: scores, or the log's own numbers for its actions.
      policy_input: Whether a function takes NumPy arrays, or a DataFrame of the log's own columns.
      allow_training_episodes: Whether to keep the episodes that a policy was trained on, which flatter it.
      true_values: Known values by policy, against which to score the estimates.
      steps: Updates for each Q network. By default this follows the discount, and grows until the estimate settles.
      warm_start: Whether DFIV starts from the features that FQE learned. It is then no check of FQE.
      network: A JSON or YAML file that describes the hidden layers of Q. In Python, also a dict.
      checkpoint_interval_minutes: The longest that a fit trains without saving. It also saves after each of its
        cycles, and when it is interrupted.
      progress: Whether to show a progress bar on standard error.
      metrics: Other columns to sum as the reward is, such as a cost.
      by: A column by whose first value to answer for each segment of the episodes. A number with many values is
        cut into five bins, and a date goes by its month.
      horizons: Also answers for the first steps alone, for each of these numbers of them.
      baseline: The policy against which the others are judged. By default, the one that wrote the log.
      history: `auto` adds to the state whatever summaries of earlier rows and of the date help in held-out episodes.
        `none` asserts that the features are the whole state.
      quantiles: Also gives these quantiles of one episode's return, and the mean of the returns below each (CVaR).
      policy_actions: The log's actions that a model's classes 0, 1, ... stand for, where it has no names for them.
      **reading: Options of `load_dataset`, such as `time_limit`.

    Returns:
      Each policy's answer, by name.

    Raises:
      InputError: The log, a policy or an option cannot be used, or `out` holds a different run.
      DivergenceError: A loss was NaN.
    """
    request = Request.parse(estimator)
    options: dict[str, Any] = {
        "estimator": request.label,
        "discount": float(check_range("discount", discount, 0, 1)),
        "horizon": horizon if horizon is None else check_count("horizon", horizon),
        "seed": check_count("seed", seed, low=0),
        "steps": steps if steps is None else check_count("steps", steps),
        "warm_start": warm_start,
    }
    if history not in get_args(History):
        raise InputError(f"history is {history!r}. Choose auto or none.")
    check_range("checkpoint_interval_minutes", checkpoint_interval_minutes, 0)
    described = None if network is None else read_network(network)
    call = {**options, "network": network if isinstance(network, str | os.PathLike) else described}
    # None stands for a default, as it does in the folder of a run that did not have the option.
    meeting: dict[str, Any] = {
        "policy_output": policy_output,
        "policy_input": None if policy_input == "array" else policy_input,
    }
    meeting["allow_training_episodes"] = allow_training_episodes or None
    meeting["policy_actions"] = None if policy_actions is None else files.jsonable(list(policy_actions))
    call |= {**meeting, "true_values": true_values, **reading, "out": out}
    check_keywords(reading, evaluate, load_dataset)
    named = name_policies(
        policies, policy_output=policy_output, policy_input=policy_input, policy_actions=policy_actions
    )
    check_true_values(true_values or {}, named)
    asked = Questions.parse(metrics, by, horizons, baseline, quantiles, named)
    call |= (further := {name: each or None for name, each in vars(asked).items()})
    call |= (remembering := {"history": None if history == "auto" else history})
    log = read_log(
        data, progress, keep_unlisted=True, **candidates.with_columns(data, reading, named.values(), asked.columns)
    )
    named = {
        name: policy if policy.is_logged else candidates.for_log(policy, data, log) for name, policy in named.items()
    }
    runnable = [policy for policy in named.values() if not policy.is_logged]
    source = {} if out is None else describe_data(data, log)  # With any episodes that these policies leave out.
    log, left_out = (log, 0) if allow_training_episodes else candidates.unseen(log, runnable)
    if (weights := log.episode_weights) is not None and weights.any() and not weights.all():
        log = log.select(weights > 0)  # They stand for nobody, and so lend no support.
    fitting = {name: each for name, each in options.items() if name != "estimator"}
    task = EvaluationTask.create(
        log,
        **fitting,
        history=history,
        covariates=(by,) if by else (),
        network=described,
        checkpoint_interval_minutes=checkpoint_interval_minutes,
    )
    if reason := answerable.refusal(task.log, discount, horizon):
        raise InputError(reason)
    evaluation = Evaluation(task, in_memory(log), named, request, asked)
    with contextlib.ExitStack() as stack:
        folder = None
        if out is not None:
            stack.enter_context(stopping.on_signals())
            config = {"command": "evaluate", **source, "policies": list(named), **options}
            config |= {"network": described, **meeting, **reading}
            config |= {"policy": as_text(policies), "true_values": true_values, **further, **remembering}
            may_change = ["policies", "policy", "true_values", "warm_start", *list(meeting)[1:], *further, *remembering]
            folder = stack.enter_context(RunFolder(out, config, may_change=may_change)).path
            write_schema(folder, log.schema)

        report = dataclasses.replace(evaluation.run(folder, progress), left_out_episodes=left_out)
        titles = evaluation.titles
        if task.log.num_transitions * row_bytes(task.log) > _BYTES_WORTH_COLLECTING:
            del task, evaluation
            gc.collect()  # The fits hold copies of the log in reference cycles, which would pile up over several calls.
        if true_values:
            report = dataclasses.replace(report, scores=report.score(true_values))
        if folder is not None:
            write_results(folder, report.to_json())
            _write_page(folder, report, log, reproduce(data, policies, named, call), titles)
    for answer in report.policies:
        for about, caveat in answer.all_warnings:
            warnings.warn(f"{about}: {caveat.code}: {caveat.message}", InputWarning, stacklevel=2)
    return report


def _write_page(
    folder: Path, report: Report, log: Dataset | DatasetStream, command: str, titles: Mapping[str, str]
) -> None:
    from acme_ext.workflows.evaluate.page.render import render  # Only a run with a folder needs Jinja.

    metrics = []
    if (folder / "metrics.csv").exists():
        from acme_ext.workflows.runtime.metrics import read_rows  # It is slow to import.

        metrics = read_rows(folder / "metrics.csv")
    files.write_text(folder / "report.html", render(report, summarize(log), metrics, command, titles))
