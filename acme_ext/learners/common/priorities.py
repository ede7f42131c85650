"""A learner's side of prioritised replay (Schaul et al. 2016)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from acme_ext.errors import check_count, check_range

_TABLE = "priority_table"  # Acme's default. Importing it from there needs Reverb.

Exponent = float | Callable[[tf.Tensor], tf.Tensor]
"""A constant, or a function of the number of updates made so far."""


def rising(start: float, steps: int) -> Exponent:
    """Returns an exponent that rises in a straight line from `start` to 1 over `steps` updates, and stays there."""
    check_range("importance_sampling_exponent", start, 0, 1)
    check_count("steps", steps)
    return lambda done: start + (1 - start) * tf.minimum(done / steps, 1.0)


class Priorities:
    """Weights a batch against the bias of its sampling, and writes new priorities back."""

    def __init__(self, client: Any = None, exponent: Exponent = 0.0, steps: tf.Variable | int = 0) -> None:
        """Keeps the client and the exponent.

        Args:
          client: A `reverb.TFClient`, anything with the `mutate_priorities` of a `reverb.Client`, or None.
          exponent: From 0, which leaves the bias, to 1, which undoes it.
          steps: The learner's count of updates, which a schedule is given.
        """
        self.client = client
        self._exponent = exponent if callable(exponent) else check_range("importance_sampling_exponent", exponent, 0)
        self._steps = steps

    def weights(self, probability: tf.Tensor) -> tf.Tensor:
        """Returns float32 importance weights `[B]`, the largest of which is 1."""
        exponent = self._exponent
        if callable(exponent):
            exponent = tf.cast(exponent(tf.cast(self._steps, tf.float32)), probability.dtype)
        return tf.cast((tf.reduce_min(probability) / probability) ** exponent, tf.float32)

    def write(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        if hasattr(self.client, "mutate_priorities"):
            self.client.mutate_priorities(
                table=_TABLE, updates=dict(zip(keys.tolist(), priorities.tolist(), strict=True))
            )
        elif self.client is not None:
            self.client.update_priorities(_TABLE, tf.constant(keys), tf.constant(priorities, tf.float64))
