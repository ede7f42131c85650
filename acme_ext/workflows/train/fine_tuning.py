"""Goes on from a run on a log by acting, with that run's networks and optimisers, and its log still in the batches."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tree

from acme_ext.agents import Algorithm, algorithms
from acme_ext.data import Dataset, DatasetStream
from acme_ext.data.storage.stream import in_memory
from acme_ext.environments import Environment
from acme_ext.environments.spaces import legal_actions
from acme_ext.errors import InputError
from acme_ext.policies.io import columns
from acme_ext.workflows.rollout.episodes import schema_of
from acme_ext.workflows.runtime.provenance import DATA_FINGERPRINT, READING, describe_data
from acme_ext.workflows.runtime.reading import read_log
from acme_ext.workflows.runtime.run_folder import read_config
from acme_ext.workflows.train.job import Job
from acme_ext.workflows.train.offline.from_log import split

if TYPE_CHECKING:
    from acme.utils import counting

    from acme_ext.agents import Agent, BuiltAgent, TaskSpec

_SHAPING = ("hidden_sizes", "network", "encoder", "dueling")  # The earlier run's weights fit only its own.
_CAPACITY = 1_000_000
_NOISE = 0.1  # TD3's, as a share of half the actions' range.
_EPSILON = 0.05  # That of `dqn`, in the end.


@dataclasses.dataclass(frozen=True)
class EarlierRun:
    """A run on a log, and what fine-tuning takes from it.

    Attributes:
      folder: Where it is.
      algorithm: Its algorithm, with this run's steps and any other hyperparameters that were given.
      log: The episodes that it learned from. Those that it held out stay unseen.
      config: What this run's `config.json` records of it.
    """

    folder: Path
    algorithm: Algorithm
    log: Dataset | DatasetStream
    config: Mapping[str, Any]

    @classmethod
    def read(cls, folder: Path, job: Job, data: Any, reading: Mapping[str, Any]) -> EarlierRun:
        """Refuses a run of another algorithm, or on another log."""
        if not job.kind.fine_tunes:
            raise InputError(f"{job.kind.name} cannot go on learning online. Fine-tune a run of awac, iql or cql.")
        earlier = read_config(folder)
        if earlier.get("algorithm") != job.kind.name or "env" in earlier or not (folder / "checkpoints").is_dir():
            raise InputError(
                f"{folder} holds no run of {job.kind.name} on a log. Give start_from the --out of such a run, and "
                "--algorithm as it was there."
            )
        if job.out is not None and Path(job.out).expanduser().resolve() == folder.resolve():
            raise InputError(f"Fine-tuning would replace the run in {folder}. Give another --out.")
        reading = {name: earlier[name] for name in READING if name in earlier} | dict(reading)
        whole = read_log(data, job.progress, **reading)
        described = describe_data(data, whole)
        if described[DATA_FINGERPRINT] != earlier[DATA_FINGERPRINT]:
            raise InputError(f"The run in {folder} learned from another log, {earlier['data']}. Give that as --data.")
        kind = algorithms.for_actions(job.kind, whole.action_spec)
        if shaping := [name for name in _SHAPING if name in job.given]:
            raise InputError(f"The networks are those of {folder}, so {shaping[0]} has no effect. Leave it out.")
        inherited = {name: earlier[name] for name in algorithms.hyperparameters(kind) - {"steps"} if name in earlier}
        algorithm = algorithms.configure(kind, inherited | dict(job.given), online=False)
        log, _ = split(whole, earlier["held_out"], earlier["seed"])
        config = {**described, "start_from": str(folder), **algorithm.settings(online=False)}
        return cls(folder, algorithm, log, config)

    def check(self, environment: Environment) -> None:
        """Refuses an environment whose actions or observations are not the log's."""
        own = environment.action_spec()
        logged = self.log.action_spec
        if own.shape != logged.shape or schema_of(environment).actions != self.log.schema.actions:
            names = self.log.schema.actions or f"{logged.shape[0]} numbers"
            raise InputError(f"The log's actions are {names}, but the environment's are {own}. Give the log's own.")
        self._view(environment)(tree.map_structure(lambda spec: spec.generate_value(), environment.observation_spec()))
        actions = in_memory(self.log).actions
        if self.log.schema.actions is None and np.mean((actions < own.minimum) | (actions > own.maximum)) > 0.5:
            raise InputError(
                f"Most of the log's actions lie outside the environment's, which run from {own.minimum} to "
                f"{own.maximum}. Give an environment whose actions are in the log's units."
            )

    def make_agent(self, environment: Environment, counter: counting.Counter) -> Agent:
        """Returns an agent that updates once a step, from the first on."""
        import acme
        from acme.utils import counting

        from acme_ext.agents.viewing import ViewingAgent
        from acme_ext.replay.with_log import ReplayWithLog
        from acme_ext.saving import Checkpointer
        from acme_ext.workflows.train.offline import fitting

        algorithm = self.algorithm
        spec = acme.make_environment_spec(environment)
        seen = spec._replace(observations=self.log.observation_spec)
        task = dataclasses.replace(fitting.task_of(self.log), earlier_updates=read_config(self.folder)["steps"])
        rows, weights = fitting.rows_of(self.log, algorithm, task)
        replay = ReplayWithLog(
            seen, rows, weights, reward_scale=task.reward_scale, capacity=_CAPACITY, seed=algorithm.seed
        )
        updates = counting.Counter(counter, "learner", time_delta=0)
        built = algorithm.built(task, replay.dataset(algorithm.settings(online=False)["batch_size"]), counter=updates)
        Checkpointer({"learner": built.learner, "counter": counting.Counter()}, directory=self.folder)
        if built.learner.num_steps != task.earlier_updates:
            raise InputError(f"The run in {self.folder} has not finished. Resume it, and then fine-tune it.")
        fitting.remember(built.policy, self.log)
        return ViewingAgent(
            self._view(environment),
            dataclasses.replace(built, exploration=built.exploration or _exploration(built, task)),
            replay,
            spec,
            discount=algorithm.discount,
            n_step=1,
            min_observations=0,
            observations_per_step=1,
            seed=algorithm.seed,
        )

    def _view(self, environment: Environment) -> Callable[[Any], Any]:
        """Returns what shows one of the environment's observations as the log holds them."""
        schema = schema_of(environment)
        wanted = self.log.observation_spec

        def view(observation: Any) -> Any:
            batch = tree.map_structure(lambda leaf: leaf[None], observation)
            try:
                features = self.log.schema.with_mask(convert(batch), legal_actions(batch))
                return tree.map_structure(
                    lambda leaf, spec: leaf.reshape(spec.shape).astype(spec.dtype), features, wanted
                )
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"The environment's observations are not the log's: {error}. Give the log's own."
                ) from None

        try:
            convert, _ = columns.view(schema, self.log.schema)
        except columns.ColumnError as error:
            raise InputError(f"The policy {error}.") from None
        return view


def _exploration(built: BuiltAgent, task: TaskSpec) -> Any:
    from acme_ext.agents.exploration import ActionNoise, EpsilonGreedy

    if task.num_actions:
        return EpsilonGreedy(built.policy, task.actions, _EPSILON, decay_steps=1)
    return ActionNoise(built.policy, task.actions, _NOISE)
