"""A run of an algorithm that trains trees. It takes seconds, so it is repeated where another would resume."""

from __future__ import annotations

import sonnet as snt

from acme_ext.agents.algorithms.constant import Constant
from acme_ext.agents.algorithms.from_scores import FromScores
from acme_ext.agents.algorithms.tree import Tree
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.storage.stream import in_memory
from acme_ext.networks import create_variables
from acme_ext.networks.trees import ForestPolicy
from acme_ext.ope import EvaluationTask
from acme_ext.policies.budget import Budget
from acme_ext.saving import Snapshotter
from acme_ext.workflows.runtime.progress import progress_bar
from acme_ext.workflows.runtime.run_folder import write_schema
from acme_ext.workflows.runtime.threads import Workers
from acme_ext.workflows.train.curves import Curves
from acme_ext.workflows.train.offline.fitting import remember
from acme_ext.workflows.train.offline.policy_iteration import PolicyIteration, as_policy
from acme_ext.workflows.train.run import Run


def train_trees(
    run: Run, algorithm: FromScores, log: Dataset | DatasetStream, horizon: int | None, with_budget: bool
) -> tuple[snt.Module, Budget | None]:
    """Returns the policy and, if it has limits and that is wanted, what other budgets would buy."""
    workers = Workers()
    schema = log.schema
    options = {"discount": algorithm.discount, "horizon": horizon, "seed": algorithm.seed, "monitor": workers.monitor}
    task = EvaluationTask.create(in_memory(log), **options, history="none")  # type: ignore[arg-type]
    search = PolicyIteration(task, algorithm.limits)
    with (
        Curves(run.folder, 0, run.tensorboard, run.logger) as curves,
        progress_bar("training", algorithm.steps, run.progress) as bar,
    ):

        def on_step(row: dict[str, float]) -> None:
            curves.write(row)
            bar.update(1)

        [found] = workers.run([lambda: search.run(algorithm, on_step)])
    is_wanted = with_budget and bool(algorithm.limits)
    varied = Tree(limits=algorithm.limits) if isinstance(algorithm, Constant) else algorithm
    [gains] = workers.run([lambda: search.gains(found)])
    [others] = workers.run([lambda: search.at_other_budgets(varied, found) if is_wanted else []])
    network = ForestPolicy(found.forest, gains, schema)
    create_variables(network, [log.observation_spec])
    network.action_labels = task.log.action_labels
    remember(network, log)
    if run.folder is not None:
        write_schema(run.folder, schema)
        Snapshotter({"policy": network}, directory=run.folder).save(force=True)
    budget = Budget(algorithm.limits or {}, [as_policy(each, schema) for each in others])
    return network, budget if is_wanted else None
