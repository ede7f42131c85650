"""The ways to feed an update: many batches from memory in one call, one from a stream in each, or the whole log."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf
import tree
from acme import types

from acme_ext.errors import InputError
from acme_ext.learners.common import batches
from acme_ext.learners.common.priorities import Priorities
from acme_ext.networks.compiled import compile_flat
from acme_ext.replay.in_memory import InMemoryBatches

Advance = Callable[[types.Transition, Any], tuple[tf.Tensor, batches.Metrics]]
"""Makes one update on a batch and its rows' weights. Returns the losses as a vector, and all results by name."""

_EVEN = np.ones(1)  # The sampling probability of rows that state none. It broadcasts, and gives weights of 1.


@dataclasses.dataclass
class FusedLoop:
    """Draws its batches inside the graph. A single step runs the same loop, so both give the same bits.

    Attributes:
      key: Returns the seed of the next batch.
      stride: The most updates to make in one call: enough to hide its cost, and few enough for a prompt Ctrl-C.
    """

    source: InMemoryBatches
    advance: Advance
    num_losses: int
    jit_compile: bool
    key: Callable[[], tf.Tensor]
    stride: ClassVar[int] = 250

    def take(self, count: int) -> np.ndarray:
        """Makes `count` updates, and returns their mean losses."""
        return self._graph(self.source.arrays, tf.constant(count)).numpy()

    @functools.cached_property
    def _graph(self) -> Callable[..., tf.Tensor]:
        def updates(arrays: Any, count: tf.Tensor) -> tf.Tensor:
            def body(done: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                losses, _ = self.advance(self.source.sample(arrays, self.key()), 1.0)
                return done + 1, total + losses / tf.cast(count, tf.float32)

            return tf.while_loop(lambda done, _: done < count, body, (0, tf.zeros(self.num_losses)))[1]

        function = tf.function(updates, jit_compile=self.jit_compile, autograph=False)
        return function.get_concrete_function(self.source.arrays, tf.constant(1))


@dataclasses.dataclass
class WholeLogLoop:
    """Gives each update all the rows, and compiles nothing."""

    source: InMemoryBatches
    advance: Advance
    stride: ClassVar[int] = 1

    def take(self, count: int) -> np.ndarray:
        """Makes one update, and returns its losses."""
        assert count == self.stride
        return self.advance(self.source.transitions, 1.0)[0].numpy()


@dataclasses.dataclass
class StreamedLoop:
    """Draws each batch in Python. With `priorities`, it weights the rows and writes their new priorities back."""

    source: batches.Stream
    advance: Advance
    num_losses: int
    jit_compile: bool
    priorities: Priorities | None
    stride: ClassVar[int] = 1
    _iterator: Iterator[Any] | None = None

    def take(self, count: int) -> np.ndarray:
        """Makes one update, and returns its losses."""
        assert count == self.stride
        batch = self._next_batch()
        info = batches.sample_info(batch)
        probability = _EVEN if info is None or self.priorities is None else info.probability
        results = self._graph([np.asarray(probability, np.float64), *tree.flatten(batches.as_transition(batch))])
        if self.priorities is not None and info is not None and np.isfinite(results).all():
            self.priorities.write(np.asarray(info.key), results[self.num_losses :])
        return results[: self.num_losses]

    @functools.cached_property
    def _graph(self) -> Callable[[list[Any]], np.ndarray]:
        """Traced once over flat tensors, since matching nests to a trace costs as much as a small update."""
        spec = batches.batch_spec(self.source)

        def update(probability: tf.Tensor, *columns: tf.Tensor) -> tf.Tensor:
            """Returns the losses and then any priorities, as one vector to fetch."""
            transition = tree.unflatten_as(spec, columns)
            if self.priorities is None:
                return self.advance(transition, 1.0)[0]
            losses, metrics = self.advance(transition, self.priorities.weights(probability))
            return tf.concat([losses, metrics["priorities"]], axis=0)

        return compile_flat(update, [tf.TensorSpec([None], tf.float64), *tree.flatten(spec)], self.jit_compile)

    def _next_batch(self) -> Any:
        for _ in range(2):  # A finite dataset starts again when it ends.
            self._iterator = self._iterator or iter(self.source)
            if (batch := next(self._iterator, None)) is not None:
                return batch
            self._iterator = None
        raise InputError("The dataset gave no batch. Check that it is not empty, nor smaller than one whole batch.")
