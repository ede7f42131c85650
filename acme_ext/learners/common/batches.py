"""The forms in which a learner accepts batches, brought to one: `acme.types.Transition`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import tensorflow as tf
import tree
from acme import types

from acme_ext.data import Dataset
from acme_ext.errors import InputError
from acme_ext.replay.in_memory import InMemoryBatches


class Stream(Protocol):
    """An iterable of batches that knows their specs, as a `tf.data.Dataset` does. It may yield NumPy arrays."""

    @property
    def element_spec(self) -> Any: ...

    def __iter__(self) -> Iterator[Any]: ...


Source: TypeAlias = Stream | Dataset | InMemoryBatches

Metrics = dict[str, tf.Tensor]
"""What an update returns, by name."""


class Batch(NamedTuple):
    """What an update gets: the fields of a `Transition`, and the rows' importance weights, `[B]` or simply 1."""

    observation: Any
    action: tf.Tensor
    reward: tf.Tensor
    discount: tf.Tensor
    next_observation: Any
    extras: Any
    weight: tf.Tensor | float


def sample_info(batch: Any) -> Any:
    """Returns the `info` of a `reverb.ReplaySample`, and None for any other batch."""
    return batch.info if _is_replay_sample(batch) else None


def as_transition(batch: Any) -> types.Transition:
    """Unwraps a `reverb.ReplaySample`, and names the parts of a plain tuple."""
    if _is_replay_sample(batch):
        batch = batch.data
    if not isinstance(batch, tuple | list) or len(batch) not in (5, 6):
        raise InputError(
            "A batch must be an acme.types.Transition, a reverb.ReplaySample of one, or a tuple "
            f"(observation, action, reward, discount, next_observation), but the dataset gives {batch!r}."
        )
    return types.Transition(*batch)


def batch_spec(source: Source) -> types.Transition:
    """Returns the specs of a batch of `source`, without drawing from it."""
    if not hasattr(source, "element_spec"):
        raise InputError(f"dataset is a {type(source).__name__}. Pass a tf.data.Dataset, or a log from load_dataset.")
    batch = tree.map_structure(lambda spec: tf.TensorSpec(spec.shape, spec.dtype), as_transition(source.element_spec))
    for name in ("reward", "discount"):
        if (shape := getattr(batch, name).shape).rank != 1 and shape[1:] != [1]:
            raise InputError(f"The dataset's {name} has shape {shape}, not [B]. If it is unbatched, call .batch(256).")
    return batch


def as_float32(batch: types.Transition) -> types.Transition:
    """Makes rewards and discounts float32 `[B]`: a `[B, 1]` would broadcast against `[B]` with no error."""
    reward, discount = (tf.reshape(tf.cast(column, tf.float32), [-1]) for column in (batch.reward, batch.discount))
    return batch._replace(reward=reward, discount=discount)


def _is_replay_sample(batch: Any) -> bool:
    """Goes by the fields, since Reverb may not be installed."""
    return getattr(batch, "_fields", None) == ("info", "data")
