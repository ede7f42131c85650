"""Hands the unfinished trials of a plan to Ray, and sums up all of them."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from acme_ext._utils import files
from acme_ext.errors import Error, InputError, InputWarning, check_count
from acme_ext.workflows.runtime import cluster, stopping
from acme_ext.workflows.runtime.progress import progress_bar
from acme_ext.workflows.sweep import folder, inputs, task
from acme_ext.workflows.sweep.folder import Outcome
from acme_ext.workflows.sweep.grid import Plan, Trial
from acme_ext.workflows.sweep.summary import Summary

_RETRIES = 3


def sweep(
    plan: Plan,
    *,
    out: str | os.PathLike[str],
    workers: int | None = None,
    ray_address: str | None = None,
    progress: bool = False,
) -> Summary:
    """Runs every trial that has not finished. One that fails is recorded, and stops no other.

    Args:
      plan: The command, its options and the grid.
      out: A folder for the summary, its plot and one run folder a trial. The same command resumes there.
      workers: How many trials run at once on this machine. By default, one for each core.
      ray_address: The HOST:PORT of a Ray cluster to run on instead. All its nodes must share `out` and the inputs.
      progress: Whether to show a progress bar on standard error.

    Raises:
      InputError: Ray cannot be used, or `out` is in use or holds a different sweep.
    """
    if workers is not None:
        check_count("workers", workers)
        if ray_address is not None:
            raise InputError("A cluster runs one trial for each of its CPUs. Give either --workers or --ray_address.")
    cluster.import_ray()
    path = Path(out).expanduser().absolute()
    trials = plan.trials()
    digest = functools.cache(inputs.digest)
    with stopping.on_signals(), folder.claim(path, plan) as beacon:
        outcomes = {trial.name: found for trial in trials if (found := _finished(trial, path, digest))}
        if outcomes:
            print(f"Skipping {len(outcomes)} of {len(trials)} trials, which have finished.", file=sys.stderr)
        try:
            if waiting := [trial for trial in trials if trial.name not in outcomes]:
                digests = {
                    trial.name: {name: now for name in inputs.named_by(trial.options) if (now := digest(name))}
                    for trial in waiting
                }
                with stopping.deferred(), cluster.connect(ray_address, workers) as ray:
                    _run(ray, plan, waiting, digests, task.Origin.here(beacon), progress, outcomes)
        finally:  # What has finished is summed up even if the rest never will.
            from acme_ext.workflows.sweep import curves, plot  # Matplotlib is slow to import.

            summary = Summary(plan, outcomes)
            summary.write_csv(path / folder.TABLE)
            files.write_bytes(path / folder.PLOT, plot.draw(summary))
            if picture := curves.draw(summary, path / folder.TRIALS):
                files.write_bytes(path / folder.CURVES, picture)
    for note in summary.notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    return summary


def _finished(trial: Trial, out: Path, digest: Callable[[str], str | None]) -> Outcome | None:
    """Returns the trial's outcome if it still stands. Otherwise its run folder decides what can be kept."""
    run = out / folder.TRIALS / trial.name
    outcome = Outcome.read(run)
    if outcome is None or outcome.error is not None or outcome.options != files.jsonable(trial.options):
        return None
    is_whole = outcome.results is None or (run / "results.json").exists()
    return outcome if is_whole and all(digest(name) == then for name, then in outcome.inputs.items()) else None


def _run(
    ray: Any,
    plan: Plan,
    trials: list[Trial],
    digests: Mapping[str, Mapping[str, str]],
    origin: task.Origin,
    progress: bool,
    outcomes: dict[str, Outcome],
) -> None:
    """Adds each trial's outcome to `outcomes` as it comes."""
    if not ray.cluster_resources().get("CPU"):
        warnings.warn("The Ray cluster has no CPUs. The trials wait until a node joins it.", InputWarning, stacklevel=3)
    remote = ray.remote(num_cpus=1, max_retries=_RETRIES, retry_exceptions=[task.LostError])(task.run_trial)
    runs = origin.beacon.parent / folder.TRIALS
    waiter = cluster.Waiter()
    pending = {
        remote.remote(plan.command, trial.options, digests[trial.name], runs / trial.name, origin): trial
        for trial in trials
    }
    try:
        with progress_bar("trials", len(trials), progress) as bar:
            while pending:
                for done in waiter.ready(pending):
                    trial = pending.pop(done)
                    outcomes[trial.name] = outcome = _collect(ray, done, trial)
                    if outcome.error is not None:
                        bar.write(f"Trial {trial.name} failed: {outcome.error}", sys.stderr)
                    bar.update()
    finally:
        if pending:  # The running trials save before Ray goes. The last are cancelled first, or they would start.
            for reference in reversed(pending):
                ray.cancel(reference)
            ray.wait(list(pending), num_returns=len(pending), timeout=task.SECONDS_TO_SAVE + 5)


def _collect(ray: Any, reference: Any, trial: Trial) -> Outcome:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        message = " ".join(str(cause).split())
        if not isinstance(cause, Error):
            message = f"Ray could not run it ({message[-400:]}). Check each node's memory, and that it has acme-ext."
        return Outcome(options=trial.options, error=message, bad_input=isinstance(cause, InputError))
