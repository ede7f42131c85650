"""Connectors draw from a distribution, and bring the sample to the size that the next module takes."""

from __future__ import annotations

import contextlib
import inspect
import math
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, InputWarning, check_count
from acme_ext.networks.builders.checks import Place, with_defaults
from acme_ext.networks.builders.functions import ACTIVATIONS
from acme_ext.networks.builders.specs import Kind
from acme_ext.networks.builders.weighted import Dense
from acme_ext.networks.layers import randomness
from acme_ext.networks.layers.dense import Seed
from acme_ext.networks.variables import SavedNames


class _Connector(snt.Module):
    def __init__(
        self,
        output_size: Any,
        hparams: Mapping[str, Any] | None = None,
        *,
        activation_fn: Any = None,
        seed: Seed = 0,
        name: str | None = None,
    ) -> None:
        """Takes the size of the output.

        Args:
          output_size: Without the batch axis: a number, a `tf.TensorShape`, or a nest of them, such as an LSTM's state.
          hparams: May hold `activation_fn` and `name`, in place of the keywords.
          activation_fn: Follows the dense layer. It is a function, its name or its dotted path.
          seed: Decides the dense layer's initial weights.
          name: The module's.
        """
        place = Place.top(seed)
        given = with_defaults(hparams, {"activation_fn": None, "name": None}, place)
        super().__init__(name=given["name"] or name)
        wanted = given["activation_fn"] or activation_fn or "identity"
        activation = ACTIVATIONS.build(wanted, place.at("activation_fn"))
        self._activates = activation is not ACTIVATIONS.makers["identity"]
        object.__setattr__(self, "output_size", output_size)  # Plain assignment would wrap a nest in a proxy.
        self._dense = Dense(place.rng, sum(map(math.prod, self._shapes())), activation)

    saved_names = SavedNames(dense="_dense")

    def _shapes(self) -> list[list[int]]:
        sizes = tf.nest.flatten(self.output_size)
        shapes = [size.as_list() if isinstance(size, tf.TensorShape) else [size] for size in sizes]
        return [[check_count("A size in output_size", size) for size in shape] for shape in shapes]

    def _output(self, sample: tf.Tensor, distribution: Any, transform: bool, last_axis: bool) -> Any:
        """The axes of an event are its features. Scalar events have none, so all batch axes but the first serve."""
        scalar = not distribution.event_shape.rank
        kept = len(sample.shape) - (distribution.event_shape.rank or max(0, distribution.batch_shape.rank - 1))
        sizes = list(map(math.prod, self._shapes()))
        width = math.prod(sample.shape[kept:])
        rows = tf.reshape(sample, [-1, width])
        if transform:
            rows = self._dense(tf.cast(rows, tf.float32))
        else:
            if self._activates:
                message = "activation_fn follows the dense layer, so it has no effect here. Pass transform=True."
                warnings.warn(message, InputWarning, stacklevel=2)
            if isinstance(self.output_size, numbers.Integral) and sizes[0] in (width, 1 if scalar else width):
                return sample[..., None] if scalar and last_axis else sample
            if sum(sizes) != width:
                raise InputError(
                    f"A sample has shape {sample.shape}, but output_size is {self.output_size}. "
                    "Make them agree, or pass transform=True."
                )
        batch = tf.shape(sample)[:kept]
        shaped = [
            tf.ensure_shape(
                tf.reshape(part, tf.concat([batch, tf.constant(shape, tf.int32)], 0)), [*sample.shape[:kept], *shape]
            )
            for part, shape in zip(tf.split(rows, sizes, axis=1), self._shapes(), strict=True)
        ]
        return tf.nest.pack_sequence_as(self.output_size, shaped)


class StochasticConnector(_Connector):
    """Draws from any distribution. No gradient reaches the distribution's parameters."""

    def __call__(
        self,
        distribution: Any = None,
        distribution_type: Any = "MultivariateNormalDiag",
        distribution_kwargs: Mapping[str, Any] | None = None,
        transform: bool = False,
        num_samples: int | tf.Tensor | None = None,
        *,
        seed: int | tf.Tensor | None = None,
    ) -> Any:
        """Returns the output: a float32 sample, in which scalar events have a last axis, or its transform.

        Args:
          distribution: A TFP distribution, or a type in place of `distribution_type`.
          distribution_type: The name, dotted path or class of a TFP distribution.
          distribution_kwargs: Its arguments.
          transform: Whether a dense layer and `activation_fn` bring the sample to `output_size`.
          num_samples: Adds a first axis of so many draws.
          seed: An integer or a pair, which fixes the draw. In a learner it follows from the seed and step by default.
        """
        distribution = _distribution(distribution, distribution_type, distribution_kwargs)
        sample = tf.stop_gradient(tf.cast(_draw(distribution, num_samples, seed), tf.float32))
        return self._output(sample, distribution, transform, last_axis=True)


class ReparameterizedStochasticConnector(_Connector):
    """Draws so that gradients reach the distribution's parameters, as in a variational autoencoder."""

    def __call__(
        self,
        distribution: Any = None,
        distribution_type: Any = "MultivariateNormalDiag",
        distribution_kwargs: Mapping[str, Any] | None = None,
        transform: bool = True,
        num_samples: int | tf.Tensor | None = None,
        *,
        seed: int | tf.Tensor | None = None,
    ) -> tuple[Any, tf.Tensor]:
        """Returns the output and the sample that it was made from. The arguments are `StochasticConnector`'s."""
        distribution = _distribution(distribution, distribution_type, distribution_kwargs)
        if distribution.reparameterization_type != _distributions().FULLY_REPARAMETERIZED:
            raise InputError(
                f"{type(distribution).__name__} cannot be reparameterized, so no gradient would pass its samples. "
                "Use a distribution that can, such as RelaxedOneHotCategorical, or StochasticConnector."
            )
        sample = _draw(distribution, num_samples, seed)
        return self._output(sample, distribution, transform, last_axis=False), sample


def _distributions() -> Any:
    import tensorflow_probability as tfp  # It takes seconds to load.

    return tfp.distributions


def _distribution(distribution: Any, distribution_type: Any, kwargs: Mapping[str, Any] | None) -> Any:
    if distribution is None and not kwargs and isinstance(distribution_type, str):
        raise InputError("There is nothing to draw from. Give distribution, or distribution_kwargs.")
    tfd = _distributions()
    classes = {name: each for name, each in vars(tfd).items() if inspect.isclass(each)}
    kind = Kind("distribution", classes, base=tfd.Distribution)
    spec = {"type": distribution_type if distribution is None else distribution, "kwargs": kwargs}
    return kind.build(spec, Place.top(0, "distribution"))


def _draw(distribution: Any, num_samples: int | tf.Tensor | None, seed: int | tf.Tensor | None) -> tf.Tensor:
    if num_samples is not None and not tf.is_tensor(num_samples):
        check_count("num_samples", num_samples)
    return distribution.sample(() if num_samples is None else num_samples, seed=_pair(seed))


def _pair(seed: Any) -> tf.Tensor:
    given = randomness.next_seed() if seed is None else seed
    with contextlib.suppress(TypeError, ValueError):
        given = tf.convert_to_tensor(given)
    if not (tf.is_tensor(given) and given.dtype.is_integer and given.shape in ([], [2])):
        raise InputError(f"seed is {seed!r}. Give an integer, or a pair of them.")
    return tf.broadcast_to(tf.cast(given, tf.int32), [2])
