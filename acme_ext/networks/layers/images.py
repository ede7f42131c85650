"""Images among the observations: which arrays they are, and the small convolutional stack that reads them."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.networks.layers import dense
from acme_ext.networks.variables import SavedNames

_LEAST_SIDE = 16
_LEAST_SIDE_OF_A_MATRIX = 64  # A smaller matrix of numbers is more often a grid or a history than a picture.
_MOST_CHANNELS = 16
_LONGEST_SIDE_KEPT = 48
_THUMBNAIL_SIDE = 32
_SAMPLE_ROWS = 1024
_PIECE_NUMBERS = 2**22
_STACK = ((8, 16), (4, 16))  # For each convolution, the most cells along a side of its output, and its channels.

Layout = tuple[int, int, int, int]
"""The channels before an image's sides, its height, its width, and the channels after."""


def layout(shape: Any, dtype: Any) -> Layout | None:
    """Returns the layout of an unbatched array if it is an image, and otherwise None.

    An image has two neighbouring axes of 16 or more, and up to 16 channels in its other axes. With no other axis, it
    must be uint8 or have sides of 64 or more.
    """
    shape = tuple(shape)
    if len(shape) < 2:
        return None
    axis = max(range(len(shape) - 1), key=lambda first: min(shape[first : first + 2]))
    before = math.prod(shape[:axis])
    (height, width) = shape[axis : axis + 2]
    after = math.prod(shape[axis + 2 :])
    least = _LEAST_SIDE if len(shape) > 2 or tf.as_dtype(dtype) == tf.uint8 else _LEAST_SIDE_OF_A_MATRIX
    return (before, height, width, after) if min(height, width) >= least and before * after <= _MOST_CHANNELS else None


def is_image(batch: Any) -> bool:
    """Whether an array or a tensor `[B, ...]` holds images."""
    return layout(batch.shape[1:], batch.dtype) is not None


def batch_layout(images: Any) -> Layout:
    """Returns the layout of a batch for which `is_image` holds."""
    found = layout(images.shape[1:], images.dtype)
    assert found is not None
    return found


def channels_last(images: Any, axes: Layout) -> tf.Tensor:
    """Returns images whose numbers lie in the order of `axes` as `[B, H, W, C]`."""
    before, height, width, after = axes
    planes = tf.transpose(tf.reshape(images, [-1, *axes]), [0, 2, 3, 1, 4])
    return tf.reshape(planes, [-1, height, width, before * after])


def thumbnail(batch: Any) -> tf.Tensor:
    """Returns images as `[B, H, W, C]`, with each side above 48 averaged down to 32 or less.

    A thumbnail is its own thumbnail, so a network takes it and the whole image alike.
    """
    batch = tf.convert_to_tensor(batch)
    before, height, width, after = batch_layout(batch)
    planes = tf.reshape(batch, [-1, height, width, after])
    tall, wide = (math.ceil(side / _THUMBNAIL_SIDE) if side > _LONGEST_SIDE_KEPT else 1 for side in (height, width))
    if tall * wide > 1:
        planes = tf.cast(_average(planes, tall, wide), tf.float16 if batch.dtype.size == 1 else tf.float32)
    height, width = planes.shape[1:3]
    return planes if before == 1 else channels_last(planes, (before, height, width, after))


def thumbnails(observations: Any) -> Any:
    """Replaces the images in a nest of arrays `[N, ...]` by thumbnails, which spares each update from making them."""
    return tree.map_structure(
        lambda leaf: _thumbnails(leaf, np.arange(len(leaf))) if is_image(leaf) else leaf, observations
    )


@dataclasses.dataclass(frozen=True, eq=False)
class ImageScaling:
    """How to standardise an image's thumbnail. Calling it returns float32 `[B, H, W, C]`.

    Attributes:
      mean: What is subtracted: the mean thumbnail `[H, W, C]`, which removes a fixed background, or one number.
      scale: What each channel is then divided by `[C]`, or one number. A pixel's own spread would inflate still ones.
    """

    mean: np.ndarray | float
    scale: np.ndarray | float

    @classmethod
    def fit(cls, images: Any, rows: np.ndarray) -> ImageScaling:
        """Measures the first thousand or so of the given rows of `images` `[N, ...]`."""
        sample = _thumbnails(images, np.sort(rows[:_SAMPLE_ROWS]))
        mean = sample.mean(0, np.float64).astype(np.float32)
        spread = np.sqrt(np.mean([np.square(row - mean, dtype=np.float64).mean((0, 1)) for row in sample], axis=0))
        return cls(mean, np.where(spread > 0, spread, np.maximum(1, abs(mean).max((0, 1)))))

    @classmethod
    def of_dtype(cls, dtype: Any) -> ImageScaling:
        """Brings uint8 to lie from 0 to 1, and leaves other types alone."""
        return cls(0.0, 255.0 if tf.as_dtype(dtype) == tf.uint8 else 1.0)

    def __call__(self, images: Any) -> tf.Tensor:
        return (tf.cast(thumbnail(images), tf.float32) - self.mean) * np.float32(1 / self.scale)


class ConvStack(snt.Module):
    """Maps `[B, H, W, C]` to up to 256 features, from a grid of up to 4 by 4 cells, so that position is kept.

    Each kernel is as large as its stride. A convolution is then one matrix product, which a CPU runs several times
    faster than the general op, inside a compiled loop too.
    """

    saved_names = SavedNames(kernels="_kernels")

    def __init__(self, seed: dense.Seed = 0, name: str | None = None) -> None:
        super().__init__(name=name)
        rng = np.random.default_rng(seed)
        self._kernels = [dense.linear(channels, rng) for _, channels in _STACK]

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        for kernel, (cells, channels) in zip(self._kernels, _STACK, strict=True):
            tall, wide = (math.ceil(side / cells) for side in images.shape[1:3])
            images = _pad(images, tall, wide)
            rows = images.shape[1] // tall
            columns = images.shape[2] // wide
            depth = images.shape[3]
            patches = tf.transpose(tf.reshape(images, [-1, tall, columns, wide * depth]), [0, 2, 1, 3])
            output = tf.nn.relu(kernel(tf.reshape(patches, [-1, tall * wide * depth])))
            images = tf.reshape(output, [-1, rows, columns, channels])
        return tf.reshape(images, [-1, math.prod(images.shape[1:])])


def _thumbnails(images: Any, rows: np.ndarray) -> np.ndarray:
    size = max(1, _PIECE_NUMBERS // math.prod(images.shape[1:]))
    return np.concatenate([thumbnail(images[rows[start : start + size]]) for start in range(0, len(rows), size)])


def _average(images: tf.Tensor, tall: int, wide: int) -> tf.Tensor:
    """Returns the float32 mean of each block of pixels, at a quarter of the cost of `tf.nn.avg_pool2d`."""
    images = _pad(images, tall, wide)
    height, width, channels = images.shape[1:]
    bands = tf.reduce_sum(tf.cast(tf.reshape(images, [-1, tall, width * channels]), tf.float32), axis=1)
    sums = tf.reshape(bands, [-1, wide * channels]) @ np.tile(np.eye(channels, dtype=np.float32), (wide, 1))
    return tf.reshape(sums / (tall * wide), [-1, height // tall, width // wide, channels])


def _pad(images: tf.Tensor, tall: int, wide: int) -> tf.Tensor:
    """Adds zeros until whole blocks cover the images."""
    below, right = -images.shape[1] % tall, -images.shape[2] % wide
    return tf.pad(images, [[0, 0], [0, below], [0, right], [0, 0]]) if below or right else images
