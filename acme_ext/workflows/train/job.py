"""What a call of `train` is asked for, and what it returns, in an environment and on a log alike."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from acme_ext._utils import files
from acme_ext.agents import Algorithm
from acme_ext.errors import InputError
from acme_ext.policies import Policy, load_policy
from acme_ext.workflows.runtime import stopping
from acme_ext.workflows.runtime.provenance import describe_algorithm, describe_environment
from acme_ext.workflows.runtime.run_folder import RunFolder
from acme_ext.workflows.train.testing import Testing

if TYPE_CHECKING:
    import sonnet as snt

    from acme_ext.workflows.evaluate.report import Report
    from acme_ext.workflows.rollout.workflow import Rollout
    from acme_ext.workflows.train.offline.selection import Selection
    from acme_ext.workflows.train.run import Run


class TrainedPolicy(Policy):
    """What `train` returns: a `Policy`, with the evidence of how good it is.

    Attributes:
      network: The Sonnet module that it runs.
      evaluation: After training online, a `Rollout`. After training on a log, a `Report` on `trained` and `logged`
        from the held-out episodes, or None if none were held out.
      selection: What `auto` tried and chose, or None for any other algorithm.
      test: After training on a log with `eval_env`, the policy's `Rollout` there.
    """

    def __init__(self, network: snt.Module, name: str) -> None:
        vars(self).update(vars(load_policy(network)), name=name)
        self.network = network
        self.evaluation: Rollout | Report | None = None
        self.selection: Selection | None = None
        self.test: Rollout | None = None


@dataclasses.dataclass(frozen=True)
class Job:
    """The algorithm, the hyperparameters that are `given`, and how the run is kept and shown."""

    kind: type[Algorithm]
    given: Mapping[str, Any]
    out: str | os.PathLike[str] | None
    checkpoint_interval_minutes: float
    tensorboard: bool
    progress: bool
    logger: Any
    testing: Testing

    @contextlib.contextmanager
    def open(self, config: Mapping[str, Any]) -> Iterator[Run]:
        """Claims the folder, if there is one. TensorFlow loads only here, once the options are known good."""
        with contextlib.ExitStack() as stack:
            folder = None
            if self.out is not None:
                stack.enter_context(stopping.on_signals())
                config = {"command": "train", **describe_algorithm(self.kind), **config, **self._tests()}
                # A distributed run saves no replay. So it needs some actors to resume, but may keep replay elsewhere.
                may_change = ["steps", "eval_every", *(["actors", "replay"] if "actors" in config else [])]
                may_change += [] if "env" in config else ["eval_env", "eval_episodes"]  # On a log they choose nothing.
                folder = stack.enter_context(RunFolder(self.out, config, may_change=may_change)).path
            from acme_ext.workflows.train.run import Run

            yield Run(
                folder,
                config["steps"],
                self.checkpoint_interval_minutes,
                self.tensorboard,
                self.progress,
                self.logger,
                self.testing,
            )

    def _tests(self) -> dict[str, Any]:
        """Returns the options of the tests that were given. A run from before they existed had none."""
        env = self.testing.env
        options: dict[str, Any] = {"eval_env": None if env is None else describe_environment(env)["env"]}
        options |= {"eval_every": self.testing.every, "eval_episodes": self.testing.episodes}
        options["keep"] = "last" if self.testing.keep == "last" else None
        return {name: value for name, value in options.items() if value is not None}


def record(policy: TrainedPolicy, run: Run) -> TrainedPolicy:
    """Writes the evaluation, or failing that the test, to the folder, and returns the policy."""
    result = policy.test if policy.evaluation is None else policy.evaluation
    if run.folder is not None and result is not None:
        files.write_json(run.folder / "results.json", result.to_json())
    return policy


def refuse_idle(where: str, **given: Any) -> None:
    """Refuses the first option that was given, though it would change nothing."""
    if idle := [name for name, value in given.items() if value]:
        raise InputError(f"{idle[0]} has no effect {where}. Leave it out.")
