"""Which actions are allowed: a mask over discrete ones, or a box round continuous ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from acme_ext.errors import InputError

_ILLEGAL = -1e9  # Finite, so that it survives a product with 0.


def legal_actions(observation: Any) -> tf.Tensor | None:
    """Returns where the `legal_actions` `[B, A]` of a dict or a namedtuple, such as Acme's OLT, are above 0, or None.

    `environments.spaces.legal_actions` is the same rule in NumPy.
    """
    fields = observation._asdict() if hasattr(observation, "_asdict") else observation
    mask = fields.get("legal_actions") if isinstance(fields, Mapping) else None
    return None if mask is None else tf.cast(mask, tf.float32) > 0


def mask_illegal(scores: tf.Tensor, observation: Any) -> tf.Tensor:
    """Returns Q-values or logits `[B, A]` in which no illegal action can be the best, or be drawn."""
    legal = legal_actions(observation)
    return scores if legal is None else tf.where(legal, scores, tf.cast(_ILLEGAL, scores.dtype))


class ActionBox:
    """Converts between continuous actions and their unit form, in which each coordinate runs from -1 to 1."""

    def __init__(self, spec: Any) -> None:
        """Takes a `dm_env.specs.BoundedArray` of floats."""
        self.shape = tuple(spec.shape)
        low = np.broadcast_to(getattr(spec, "minimum", -np.inf), self.shape).astype(np.float64)
        high = np.broadcast_to(getattr(spec, "maximum", np.inf), self.shape).astype(np.float64)
        if not tf.as_dtype(spec.dtype).is_floating or not np.all(high - low <= np.finfo(np.float32).max):
            raise InputError(f"action_spec is {spec}. Give a BoundedArray of floats, with finite bounds.")
        self._centre = np.float32((high + low) / 2)
        self._half_range = np.float32(np.where(high > low, (high - low) / 2, 1))
        # The bounds are rounded inwards, or an action could fail the spec's own check.
        self._low = np.where(np.float32(low) < low, np.nextafter(np.float32(low), np.float32(np.inf)), np.float32(low))
        self._high = np.where(
            np.float32(high) > high, np.nextafter(np.float32(high), np.float32(-np.inf)), np.float32(high)
        )

    def to_unit(self, action: tf.Tensor) -> tf.Tensor:
        """Returns float32 `[B, K]`."""
        action = tf.reshape(tf.cast(action, tf.float32), [-1, *self.shape])
        return tf.reshape((action - self._centre) / self._half_range, [-1, int(np.prod(self.shape))])

    def from_unit(self, unit: tf.Tensor) -> tf.Tensor:
        """Returns float32 actions of the spec's shape, clipped to its bounds."""
        return self.clip(tf.reshape(unit, [-1, *self.shape]) * self._half_range + self._centre)

    def clip(self, action: tf.Tensor) -> tf.Tensor:
        """Returns the nearest actions within the bounds."""
        return tf.minimum(tf.maximum(action, self._low), self._high)
