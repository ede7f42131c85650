"""What every learner shares: stepping, seeding, counting, logging and saving."""

from __future__ import annotations

import abc
import functools
import itertools
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import acme
import sonnet as snt
import tensorflow as tf
import tree
from acme import types
from acme.tf.savers import TFSaveable
from acme.utils import counting, loggers

from acme_ext._utils import files
from acme_ext.data import Dataset
from acme_ext.errors import DivergenceError, InputError
from acme_ext.learners.common import batches
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.loops import FusedLoop, StreamedLoop, WholeLogLoop
from acme_ext.learners.common.priorities import Priorities
from acme_ext.networks.layers import randomness
from acme_ext.networks.variables import all_variables
from acme_ext.replay.in_memory import InMemoryBatches
from acme_ext.saving import Checkpointer, Snapshotter
from acme_ext.saving.saver import fresh_directory

_MOST_PRODUCTS_FOR_XLA = 8_000_000  # XLA saves the cost of each op, but multiplies matrices more slowly.


class Learner(acme.Learner, TFSaveable):
    """An Acme learner whose subclasses supply one update.

    A subclass calls `__init__`, builds its networks from `self.spec`, and ends its constructor with `_track`.
    Before that it may set `_priorities`, and `_aliases`: what `get_variables` serves in place of a snapshot, by name.

    Attributes:
      spec: The unbatched specs of a transition.
      metric_names: The names of the losses that `_update` returns.
      metrics: Their latest values.
    """

    metric_names: tuple[str, ...] = ("loss",)

    def __init__(
        self,
        dataset: batches.Source,
        *,
        counter: counting.Counter | None = None,
        logger: loggers.Logger | None = None,
        checkpoint: bool = True,
        checkpoint_interval_minutes: float = 10.0,
        directory: files.PathLike | None = None,
        seed: int = 0,
        jit_compile: bool | None = None,
    ) -> None:
        """Takes the options that all learners share.

        Args:
          dataset: A `tf.data.Dataset` of batches, which are `acme.types.Transition`, tuples in that order, or
            `reverb.ReplaySample`. Or any iterable of these that has an `element_spec`. Or a log or `InMemoryBatches`,
            over which `run` is fused and resumes exactly.
          counter: Counts `steps`, and the `walltime` in seconds since the first.
          logger: Gets the losses and the counts.
          checkpoint: Whether to keep checkpoints and snapshots, and to resume from those in `directory`.
          checkpoint_interval_minutes: How often to save. `run` also saves when it ends.
          directory: Where to save. By default a fresh temporary folder.
          seed: With the step, decides every random draw.
          jit_compile: Whether to compile with XLA, which refuses a few ops, such as `tf.numpy_function`. By default
            it is used unless the networks are large and run on a CPU, where it is the slower.
        """
        self._source: Any = InMemoryBatches(dataset) if isinstance(dataset, Dataset) else dataset
        self._batch_spec = batches.batch_spec(self._source)
        self.spec = tree.map_structure(lambda spec: tf.TensorSpec(spec.shape[1:], spec.dtype), self._batch_spec)
        self.metrics: dict[str, float] = {}
        self._counter = counter or counting.Counter()
        self._logger = logger
        self._saving = checkpoint
        self._interval = checkpoint_interval_minutes
        self._directory = directory
        self._seed = seed
        self._steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._state: dict[str, Any] = {}
        self._networks: dict[str, snt.Module] = {}
        self._aliases: dict[str, snt.Module] = {}
        self._priorities: Priorities | None = None
        self._timestamp: float | None = None
        self._savers: list[Checkpointer | Snapshotter] = []
        self._jit_compile = jit_compile

    @abc.abstractmethod
    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        """Makes one update and returns its scalar losses. All randomness must come from `seed`.

        That is an int32 pair, since TensorFlow Probability and the categorical draws of XLA take no other kind.

        A learner that sets `_priorities` weights its loss by `batch.weight`, and also returns `priorities` `[B]`.
        """

    def _track(self, snapshots: Mapping[str, snt.Module], **state: Any) -> None:
        """Names the networks that users take away and the rest of the state, then resumes if there is a checkpoint."""
        self._networks = dict(snapshots)
        self._state = {**snapshots, **state, "num_steps": self._steps}
        if self._saving:
            self._directory = self._directory or fresh_directory()
            options: dict[str, Any] = {"directory": self._directory, "time_delta_minutes": self._interval}
            self._savers = [
                Checkpointer({"learner": self, "counter": self._counter}, **options),
                Snapshotter(snapshots, **options),
            ]

    @property
    def state(self) -> dict[str, Any]:
        """Everything that a checkpoint must hold."""
        return dict(self._state)

    @property
    def num_steps(self) -> int:
        """The number of updates so far, those before a restore included."""
        return int(self._steps.numpy())

    @property
    def directory(self) -> files.PathLike | None:
        """The folder that holds `checkpoints/` and `snapshots/`."""
        return self._directory

    def get_variables(self, names: Sequence[str]) -> list[list[Any]]:
        """Returns the values of each named network's variables, in the order of `names`.

        A name is that of a snapshot, or "policy" or "" for the network that acts, as Acme's actors ask for it.
        """
        networks = self._networks | self._aliases
        if acting := networks.get("policy") or networks.get("network"):
            networks |= {"": acting, "policy": acting}
        if unknown := [name for name in names if name not in networks]:
            raise InputError(f"{type(self).__name__} has no network {unknown[0]!r}. It has {list(networks)}.")
        return [[variable.numpy() for variable in all_variables(networks[name])] for name in names]

    def step(self) -> None:
        """Makes one update."""
        self._take(1)

    def run(self, num_steps: int | None = None) -> None:
        """Makes `num_steps` more updates, or updates for ever, and then saves."""
        stride = self._loop.stride
        for done in itertools.count(0, stride) if num_steps is None else range(0, num_steps, stride):
            self._take(stride if num_steps is None else min(stride, num_steps - done))
        self._save(force=True)

    def _take(self, count: int) -> None:
        self.metrics = losses = dict(zip(self.metric_names, self._loop.take(count).tolist(), strict=True))
        if bad := [name for name, value in losses.items() if not math.isfinite(value)]:
            raise self._diverged(f"its {bad[0]} is {losses[bad[0]]}")
        now = time.monotonic()
        counts = self._counter.increment(steps=count, walltime=now - (self._timestamp or now))
        self._timestamp = now
        if self._logger is not None:
            self._logger.write(losses | counts)
        self._save(force=False)

    @functools.cached_property
    def _loop(self) -> FusedLoop | StreamedLoop | WholeLogLoop:
        shared = self._advance, len(self.metric_names), self._uses_xla()
        if isinstance(self._source, InMemoryBatches):
            return FusedLoop(self._source, *shared, self._key)
        return StreamedLoop(self._source, *shared, self._priorities)

    def _uses_xla(self) -> bool:
        """Goes by size and not by a timing, so that a resumed run makes the same choice and gets the same bits."""
        if self._jit_compile is not None:
            return self._jit_compile
        sizes = [sum(math.prod(each.shape) for each in all_variables(net)) for net in self._networks.values()]
        products = max(sizes, default=0) * (self._batch_spec.reward.shape[0] or 1)
        return products < _MOST_PRODUCTS_FOR_XLA or bool(tf.config.list_logical_devices("GPU"))

    def _key(self) -> tf.Tensor:
        return tf.stack([tf.constant(self._seed, tf.int64), self._steps])

    def _advance(self, transition: types.Transition, weight: tf.Tensor | float) -> tuple[tf.Tensor, Metrics]:
        """Makes one update. Returns its losses as a vector, and all its results by name."""
        batch = Batch._make((*batches.as_float32(transition), weight))
        with randomness.seeded(randomness.fold(self._key(), 2)):
            metrics = self._update(batch, tf.cast(randomness.fold(self._key(), 1), tf.int32))
        if lacking := [name for name in self.metric_names if name not in metrics]:
            raise InputError(f"{type(self).__name__}._update returns no {lacking[0]!r}. Make `metric_names` match it.")
        self._steps.assign_add(1)
        return tf.stack([tf.cast(metrics[name], tf.float32) for name in self.metric_names]), metrics

    def _save(self, force: bool) -> None:
        for saver in self._savers:
            if force or saver.is_due():
                self._check_weights()
                saver.save(force=True)

    def _check_weights(self) -> None:
        """A loss is computed before its update, so the last update may have spoiled the weights unseen."""
        for name, network in self._networks.items():
            weights = [variable for variable in all_variables(network) if variable.dtype.is_floating]
            if not all(tf.reduce_all(tf.math.is_finite(variable)) for variable in weights):
                raise self._diverged(f"the weights of {name} are not finite")

    def _diverged(self, symptom: str) -> DivergenceError:
        kept = f" The last good checkpoint, if any, is still in {self._directory}." if self._saving else ""
        return DivergenceError(
            f"{type(self).__name__} diverged by step {self.num_steps}: {symptom}. "
            f"Look for NaN or extreme values in the data, or lower the learning rate.{kept}"
        )
