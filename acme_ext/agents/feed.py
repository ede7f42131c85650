"""A learner's dataset for an agent that makes its own batches."""

from __future__ import annotations

from collections.abc import Iterator

import tensorflow as tf
import tree
from acme import specs, types


class Feed:
    """Yields each batch once. They may be of any size, and are appended to `batches` just before a step."""

    def __init__(self, spec: specs.EnvironmentSpec) -> None:
        number = tf.TensorSpec(())
        row = types.Transition(spec.observations, spec.actions, number, number, spec.observations)
        self.element_spec = tree.map_structure(lambda leaf: tf.TensorSpec([None, *leaf.shape], leaf.dtype), row)
        self.batches: list[types.Transition] = []

    def __iter__(self) -> Iterator[types.Transition]:
        while self.batches:
            yield self.batches.pop(0)
