"""What `estimator=` asks for."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from acme_ext.errors import InputError
from acme_ext.ope.diagnostics import answerable
from acme_ext.ope.estimators import registry
from acme_ext.ope.estimators.common.base import Estimator
from acme_ext.ope.estimators.common.running import blaming
from acme_ext.ope.task import EvaluationTask

EstimatorSpec = str | Estimator | Sequence[str | Estimator]


@dataclasses.dataclass(frozen=True)
class Request:
    """Some estimators to run, of which the first answers. `auto` and `all` put `drl` first.

    Attributes:
      label: What was asked, as the command line would have it.
      named: The estimators, apart from `auto` and `all`.
      choice: Which of those two it starts with, if either.
    """

    label: str = "auto"
    named: tuple[str | Estimator, ...] = ()
    choice: str | None = "auto"

    @classmethod
    def parse(cls, spec: EstimatorSpec) -> Request:
        """Takes one or more of what `registry.find` takes, in a list or between commas, after any `auto` or `all`."""
        if isinstance(spec, str):
            spec = [part.strip() for part in spec.split(",")]
        parts = list(spec) if isinstance(spec, Sequence) else [spec]
        chooses = parts[:1] in (["auto"], ["all"])
        named = tuple(map(registry.lazily, parts[chooses:]))
        names = [each if isinstance(each, str) else each.name for each in (*parts[:chooses], *named)]
        if not names or len(set(names)) < len(names):
            raise InputError(f"estimator is {names}. Give one or more estimators, each with a name of its own.")
        label = ",".join(x if isinstance(x, str) else registry.find(x).spec for x in parts)
        return cls(label, named, names[0] if chooses else None)

    def to_run(self, task: EvaluationTask) -> list[Estimator]:
        """Returns those that were named and, for `all`, those that suit the task. `auto` with `steps` names FQE."""
        more = registry.names() if self.choice == "all" else ["fqe"] if self.choice and task.options.steps else []
        suited = [each for each in map(registry.find, more) if objection(task, each) is None]
        asked = map(registry.find, [*(["drl"] if self.choice else []), *self.named])
        found = {each.name: each for each in asked}
        return [*found.values(), *(each for each in suited if each.name not in found)]

    def check(self, task: EvaluationTask, policy_name: str) -> None:
        """Refuses a task that a named estimator cannot answer."""
        if task.policy.remembers and (reason := answerable.refusal_with_memory(task.log, task.discount, task.horizon)):
            raise InputError(f"Policy {policy_name!r} is recurrent. {reason}")
        for estimator in map(registry.find, self.named):
            if reason := objection(task, estimator):
                raise InputError(f"{estimator.name} cannot value {policy_name!r}. {reason} Try --estimator=auto.")


def objection(task: EvaluationTask, estimator: Estimator) -> str | None:
    """Says why the estimator does not suit the task, if it does not."""
    if task.policy.remembers and not estimator.follows_episodes:
        return "The policy is recurrent, and only importance sampling (auto, dr, wis or pdis) follows a memory."
    with blaming(estimator):
        return estimator.unsuited(task)
