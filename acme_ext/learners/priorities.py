"""A learner's side of prioritised replay (Schaul et al. 2016)."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from acme_ext.errors import check_range

_TABLE = "priority_table"  # Acme's default. Importing it from there needs Reverb.


class Priorities:
    """Weights a batch against the bias of its sampling, and writes new priorities back."""

    def __init__(self, client: Any = None, exponent: float = 0.0) -> None:
        """Takes a `reverb.TFClient`, anything with the `mutate_priorities` of a `reverb.Client`, or None."""
        self.client = client
        self._exponent = check_range("importance_sampling_exponent", exponent, 0)

    def weights(self, probability: tf.Tensor) -> tf.Tensor:
        """Returns float32 importance weights `[B]`, the largest of which is 1."""
        return tf.cast((tf.reduce_min(probability) / probability) ** self._exponent, tf.float32)

    def write(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        if hasattr(self.client, "mutate_priorities"):
            self.client.mutate_priorities(
                table=_TABLE, updates=dict(zip(keys.tolist(), priorities.tolist(), strict=True))
            )
        elif self.client is not None:
            self.client.update_priorities(_TABLE, tf.constant(keys), tf.constant(priorities, tf.float64))
