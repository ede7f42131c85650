"""The convolutional Q network of Mnih et al. 2015, "Human-level control through deep reinforcement learning"."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from acme_ext.errors import InputError, check_count
from acme_ext.networks.layers import dense, heads
from acme_ext.networks.layers.actions import mask_illegal
from acme_ext.networks.layers.images import ConvStack, ImageScaling, batch_layout, channels_last, is_image, layout
from acme_ext.networks.layers.inputs import Encoder, Scaling
from acme_ext.networks.variables import SavedNames, create_variables

_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Channels, kernel and stride.
_LEAST_SIDE = 36  # The convolutions leave one cell of it.
_DTYPES = ("float16", "float32", "float64", "uint8")
_RELU_GAIN = 2**0.5


def get_net(
    batch_size: int,
    num_actions: int = 18,
    image_shape: Sequence[int] = (4, 84, 84),
    dtype: Any = "float32",
    *,
    seed: dense.Seed = 0,
) -> NatureDQN:
    """Returns the built network, which maps frames `[B, *image_shape]` to Q-values `[B, num_actions]`.

    Args:
      batch_size: That of `get_workload`. The module itself takes any.
      num_actions: The number of outputs.
      image_shape: Channels first or last. Both give the same weights, and one module takes either.
      dtype: That of the frames and the weights. uint8 frames are divided by 255, and have float32 weights.
      seed: Decides the initial weights.
    """
    check_count("batch_size", batch_size)
    spec = _frames_spec(image_shape, dtype)
    check_fits(spec)
    network = NatureDQN(num_actions, dtype=spec.dtype if spec.dtype.is_floating else tf.float32, seed=seed)
    create_variables(network, [spec])
    return network


def get_workload(
    batch_size: int,
    num_actions: int = 18,
    image_shape: Sequence[int] = (4, 84, 84),
    dtype: Any = "float32",
    *,
    seed: dense.Seed = 0,
) -> tuple[Callable[[Any], tf.Tensor], dict[str, tf.Variable]]:
    """Returns `get_net` as a `tf.function` of exactly `[batch_size, *image_shape]`, and its variables by name.

    The names are `conv1` to `conv3`, `dense1` and `dense2`, each with `_weight` and `_bias`. Kernels are
    `[height, width, in, out]`, matrices are `[in, out]`, and `dense1` reads its input by row, column and channel.
    """
    network = get_net(batch_size, num_actions, image_shape, dtype, seed=seed)
    spec = _frames_spec(image_shape, dtype)
    signature = [tf.TensorSpec([batch_size, *spec.shape], spec.dtype)]
    parameters: dict[str, tf.Variable] = {}
    for kind, modules in (("conv", network.torsos[0].convolutions), ("dense", [*network.hidden, network.head])):
        for number, module in enumerate(modules, 1):
            parameters |= {f"{kind}{number}_weight": module.w, f"{kind}{number}_bias": module.b}
    return tf.function(network, input_signature=signature, autograph=False), parameters


def fits(observations: Any) -> bool:
    """Whether a nest of unbatched specs holds an image that is large enough for the convolutions."""
    found = [layout(spec.shape, spec.dtype) for spec in tree.flatten(observations)]
    return any(min(each[1:3]) >= _LEAST_SIDE for each in found if each)


def check_fits(observations: Any) -> None:
    """Refuses a nest of unbatched specs that holds no such image."""
    if not fits(observations):
        shapes = ", ".join(str(list(spec.shape)) for spec in tree.flatten(observations))
        raise InputError(
            f"The Nature network needs an image with sides of {_LEAST_SIDE} or more and up to 16 channels, but was "
            f"given {shapes}. Enlarge the image, or choose another network."
        )


class NatureDQN(snt.Module):
    """Maps observations to Q-values `[B, A]`. The illegal actions of an OLT get -1e9.

    In a nest, each large image has convolutions of its own. The other arrays join them, read as `QNetwork` reads them.

    Attributes:
      torsos: What reads each image.
      hidden: The dense layers.
      head: The last layer.
    """

    saved_names = SavedNames(encoder="_encoder")

    def __init__(
        self,
        num_actions: int = 18,
        hidden_sizes: Sequence[int] = (512,),
        *,
        dueling: bool = False,
        scaling: Scaling | None = None,
        longest_side: int | None = None,
        dtype: tf.DType = tf.float32,
        seed: dense.Seed = 0,
        name: str | None = None,
    ) -> None:
        """`scaling` is as for `QNetwork`. A side above `longest_side` is averaged down, to bound the first matrix."""
        super().__init__(name=name)
        self._rng = np.random.default_rng(seed)
        self._scaling = scaling
        self._longest_side = longest_side
        self._dtype = dtype
        self._encoder = Encoder(scaling)
        self.hidden = [
            dense.linear(check_count("A width in hidden_sizes", size), self._rng, _RELU_GAIN) for size in hidden_sizes
        ]
        self.head = heads.q_head(num_actions, dueling, self._rng)

    def __call__(self, observation: Any) -> tf.Tensor:
        images = [leaf for leaf in tree.flatten(observation) if is_image(leaf)]
        self._build(images)
        self._check(images, observation)
        scalings = self._scaling.images if self._scaling else [ImageScaling.of_dtype(each.dtype) for each in images]
        parts = [self._encoder.columns(observation), *self._encoder.embeddings(observation)]
        for torso, scale, image in zip(self.torsos, scalings, images, strict=True):
            parts.append(torso(self._whole(image, scale) if isinstance(torso, _Torso) else scale(image)))
        features = tf.concat([tf.cast(part, self._dtype) for part in parts], axis=1)
        for layer in self.hidden:
            features = tf.nn.relu(layer(features))
        return mask_illegal(self.head(features), observation)

    @snt.once
    def _build(self, images: Sequence[Any]) -> None:
        specs = [tf.TensorSpec(image.shape[1:], image.dtype) for image in images]
        self.torsos = [_Torso(self._rng, _size(spec)) if fits(spec) else ConvStack(self._rng) for spec in specs]

    def _check(self, images: Sequence[Any], observation: Any) -> None:
        wanted = [getattr(torso, "size", None) for torso in self.torsos]  # A `ConvStack` resizes its images.
        found = [_size(tf.TensorSpec(image.shape[1:], image.dtype)) for image in images]
        if len(found) != len(wanted) or any(size not in (None, now) for size, now in zip(wanted, found, strict=True)):
            shapes = ", ".join(str(list(np.shape(leaf))) for leaf in tree.flatten(observation))
            raise InputError(
                f"The network was built for images of {' and '.join(size or 'any size' for size in wanted)}, but was "
                f"given {shapes}. Give a batch of such images, with the batch axis first."
            )

    def _whole(self, images: Any, scaling: ImageScaling) -> tf.Tensor:
        """Returns scaled images as `[B, H, W, C]`, the only order that TensorFlow convolves on every CPU."""
        planes = tf.cast(channels_last(images, batch_layout(images)), self._dtype)
        block = [math.ceil(side / (self._longest_side or side)) for side in planes.shape[1:3]]
        if max(block) > 1:
            planes = tf.nn.avg_pool2d(planes, block, block, "SAME")
        # A fitted mean is a thumbnail, and cannot be subtracted here. Its own variance then counts towards the spread.
        background = np.reshape(scaling.mean, (-1, np.size(scaling.scale)))
        return (planes - background.mean(0)) * (1 / np.hypot(scaling.scale, background.std(0)))


class _Torso(snt.Module):
    """Maps `[B, H, W, C]` to flat features, through the three unpadded convolutions."""

    def __init__(self, rng: np.random.Generator, size: str) -> None:
        super().__init__(name="torso")
        self.size = size
        self.convolutions = [
            snt.Conv2D(channels, kernel, stride, padding="VALID", w_init=dense.SeededNormal(rng, _RELU_GAIN))
            for channels, kernel, stride in _CONVOLUTIONS
        ]

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        for convolution in self.convolutions:
            images = tf.nn.relu(convolution(images))
        return tf.reshape(images, [-1, math.prod(images.shape[1:])])


def _size(spec: tf.TensorSpec) -> str:
    """Describes an image in the same words whether its channels come first or last."""
    before, height, width, after = layout(spec.shape, spec.dtype) or (0, 0, 0, 0)
    return f"{height}x{width} pixels by {before * after} channels"


def _frames_spec(image_shape: Sequence[int], dtype: Any) -> tf.TensorSpec:
    if not isinstance(image_shape, Sequence | tf.TensorShape):
        raise InputError(f"image_shape is {image_shape!r}. Give one such as (4, 84, 84).")
    name = getattr(dtype, "name", getattr(dtype, "__name__", dtype))
    if name not in _DTYPES:
        raise InputError(f"dtype is {dtype!r}. Choose one of {', '.join(_DTYPES)}.")
    return tf.TensorSpec([check_count("A size in image_shape", size) for size in image_shape], name)
