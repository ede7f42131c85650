"""The forms in which a learner accepts batches, brought to one: `acme.types.Transition`."""

from __future__ import annotations

from typing import Any, TypeAlias

import tensorflow as tf
import tree
from acme import types

from acme_ext.data import Dataset
from acme_ext.errors import InputError
from acme_ext.replay.in_memory import InMemoryBatches

Source: TypeAlias = tf.data.Dataset | Dataset | InMemoryBatches


def as_transition(batch: Any) -> types.Transition:
    """Unwraps a `reverb.ReplaySample`, and names the parts of a plain tuple."""
    if getattr(batch, "_fields", None) == ("info", "data"):
        batch = batch.data
    if not isinstance(batch, tuple | list) or len(batch) not in (5, 6):
        raise InputError(
            "A batch must be an acme.types.Transition, a reverb.ReplaySample of one, or a tuple "
            f"(observation, action, reward, discount, next_observation), but the dataset gives {batch!r}."
        )
    return types.Transition(*batch)


def transition_spec(source: Source) -> types.Transition:
    """Returns the specs of one transition of `source`, without drawing from it."""
    if not hasattr(source, "element_spec"):
        raise InputError(f"dataset is a {type(source).__name__}. Pass a tf.data.Dataset, or a log from load_dataset.")
    batch = as_transition(source.element_spec)
    for name in ("reward", "discount"):
        if (shape := getattr(batch, name).shape).rank != 1 and shape[1:] != [1]:
            raise InputError(f"The dataset's {name} has shape {shape}, not [B]. If it is unbatched, call .batch(256).")
    return tree.map_structure(lambda spec: tf.TensorSpec(spec.shape[1:], spec.dtype), batch)


def as_float32(batch: types.Transition) -> types.Transition:
    """Makes rewards and discounts float32 `[B]`: a `[B, 1]` would broadcast against `[B]` with no error."""
    reward, discount = (tf.reshape(tf.cast(column, tf.float32), [-1]) for column in (batch.reward, batch.discount))
    return batch._replace(reward=reward, discount=discount)


def fold(seed: tf.Tensor, stream: int) -> tf.Tensor:
    """Returns the seed of another stream of random numbers. Stateless ops scramble their seed, so a sum will do."""
    return seed * tf.constant([31, 1], tf.int64) + tf.constant([stream * 1_000_000_007, 0], tf.int64)
