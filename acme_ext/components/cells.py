"""Recurrent cells by name, stacked, with dropout and shortcuts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import sonnet as snt
import tensorflow as tf
import tree
from numpy.random import Generator

from acme_ext.errors import InputError, check_count, check_range
from acme_ext.networks import modes
from acme_ext.networks.builders.checks import Place, with_defaults
from acme_ext.networks.builders.functions import Function
from acme_ext.networks.builders.initializers import glorot
from acme_ext.networks.builders.layers import resolve_keyword
from acme_ext.networks.builders.specs import Kind
from acme_ext.networks.builders.weighted import Initializer
from acme_ext.networks.layers import randomness
from acme_ext.networks.layers.dense import Seed

_KEEP = ("input_keep_prob", "output_keep_prob", "state_keep_prob")
_DEFAULTS = {
    "type": None,
    "kwargs": None,
    "num_layers": 1,
    "dropout": {**dict.fromkeys(_KEEP, 1.0), "variational_recurrent": False, "input_size": []},
    "residual": False,
    "highway": False,
}
_MODES = {"train": True, "eval": False, "infer": False, "predict": False}


def get_rnn_cell(hparams: Mapping[str, Any] | None = None, mode: str | bool | None = None, *, seed: Seed = 0) -> Any:
    """Returns the `snt.RNNCore` that a spec describes: by default an LSTM of 256 units.

    Args:
      hparams: `type` and `kwargs` give each of `num_layers` cells. `dropout` holds `input_keep_prob`,
        `output_keep_prob`, `state_keep_prob`, and `variational_recurrent`, which keeps one mask from an initial state
        on. Its `input_size` is accepted and not needed. `residual` and `highway` apply from the second layer on.
      mode: Dropout is on for `train` or True, and off for `eval`, `infer`, `predict`, False or None. A call's own
        `is_training`, which learners and snapshots pass, overrides it.
      seed: Decides the initial weights.
    """
    place = Place.top(seed)
    spec = with_defaults(hparams, _DEFAULTS, place)
    if not (mode is None or isinstance(mode, bool) or (isinstance(mode, str) and mode.lower() in _MODES)):
        raise InputError(f"mode is {mode!r}. Choose one of {', '.join(_MODES)}.")
    training = _MODES[mode.lower()] if isinstance(mode, str) else bool(mode)
    rates = [1 - check_range(f"hparams.dropout.{key}", spec["dropout"][key], 0.001, 1) for key in _KEEP]
    if check_count("hparams.num_layers", spec["num_layers"]) > 1 and isinstance(spec["type"], snt.RNNCore):
        raise place.at("type").error("is an instance, which cannot be several layers. Give its class.")
    cells = []
    for index in range(spec["num_layers"]):
        cell = _CELLS.build({key: spec[key] for key in ("type", "kwargs") if spec[key] is not None}, place)
        if any(rates):
            cell = _Dropped(cell, rates, spec["dropout"]["variational_recurrent"], training)
        if index and spec["residual"]:
            cell = _Residual(cell)
        if index and spec["highway"]:
            cell = _Highway(cell, place.rng)
        cells.append(cell)
    return cells[0] if len(cells) == 1 else _Stack(cells, name="stack")


def _lstm(
    rng: Generator,
    num_units: int = 256,
    forget_bias: float = 1.0,
    num_proj: int | None = None,
    kernel_initializer: Initializer | None = None,
    recurrent_initializer: Initializer | None = None,
    bias_initializer: Initializer | None = None,
    name: str | None = None,
) -> snt.LSTM:
    kernel = kernel_initializer or glorot(rng)
    projection = (None, None) if num_proj is None else (check_count("num_proj", num_proj), kernel)
    initializers = kernel, recurrent_initializer or kernel, bias_initializer
    return snt.LSTM(check_count("num_units", num_units), *projection, *initializers, forget_bias, name=name)


def _gru(
    rng: Generator,
    num_units: int = 256,
    kernel_initializer: Initializer | None = None,
    recurrent_initializer: Initializer | None = None,
    bias_initializer: Initializer | None = None,
    name: str | None = None,
) -> snt.GRU:
    kernel = kernel_initializer or glorot(rng)
    initializers = kernel, recurrent_initializer or kernel, bias_initializer
    return snt.GRU(check_count("num_units", num_units), *initializers, name=name)


def _vanilla(
    rng: Generator,
    num_units: int = 256,
    activation: Function = tf.tanh,
    kernel_initializer: Initializer | None = None,
    recurrent_initializer: Initializer | None = None,
    bias_initializer: Initializer | None = None,
    name: str | None = None,
) -> snt.VanillaRNN:
    kernel = kernel_initializer or glorot(rng)
    initializers = kernel, recurrent_initializer or kernel, bias_initializer
    return snt.VanillaRNN(check_count("num_units", num_units), activation, *initializers, name=name)


class _Wrapper(snt.RNNCore):
    def __init__(self, cell: snt.RNNCore) -> None:
        super().__init__(name=type(self).__name__.strip("_").lower())
        self.cell = cell

    def initial_state(self, batch_size: int, **options: Any) -> Any:
        return self.cell.initial_state(batch_size, **options)


class _Dropped(_Wrapper):
    """Drops inputs, outputs and state, but not an LSTM's memory. If `variational`, the state holds the masks' seed."""

    def __init__(self, cell: snt.RNNCore, rates: list[float], variational: bool, training: bool) -> None:
        super().__init__(cell)
        self._rates = rates
        self._variational = variational
        self._training = training

    def initial_state(self, batch_size: int, **options: Any) -> Any:
        state = self.cell.initial_state(batch_size, **options)
        return (state, tf.tile(randomness.next_seed()[None], [batch_size, 1])) if self._variational else state

    def __call__(self, inputs: tf.Tensor, prev_state: Any, is_training: bool | None = None) -> tuple[tf.Tensor, Any]:
        state, seeds = prev_state if self._variational else (prev_state, None)
        if self._training if is_training is None else is_training:
            seed = _step_seed(state) if seeds is None else seeds[0]
            outputs, state = modes.call(self.cell, self._drop(0, seed)(inputs), state, is_training=True)
            outputs, drop = self._drop(1, seed)(outputs), self._drop(2, seed)
            is_lstm = isinstance(state, snt.LSTMState)
            state = state._replace(hidden=drop(state.hidden)) if is_lstm else tree.map_structure(drop, state)
        else:
            outputs, state = modes.call(self.cell, inputs, state)
        return outputs, (state, seeds) if self._variational else state

    def _drop(self, part: int, seed: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        rate = self._rates[part]
        return lambda x: tf.nn.experimental.stateless_dropout(x, rate, randomness.fold(seed, part)) if rate else x


def _step_seed(state: Any) -> tf.Tensor:
    """A `tf.while_loop` is traced once, so `next_seed` alone would give all steps one mask. Their states differ."""
    total = sum(tf.reduce_sum(tf.cast(tf.stop_gradient(part), tf.float64)) for part in tree.flatten(state))
    return tf.bitwise.bitwise_xor(randomness.next_seed(), tf.bitcast(total, tf.int64))


class _Residual(_Wrapper):
    def __call__(self, inputs: tf.Tensor, prev_state: Any, is_training: bool | None = None) -> tuple[tf.Tensor, Any]:
        outputs, state = _step(self.cell, inputs, prev_state, is_training)
        return inputs + outputs, state


class _Highway(_Wrapper):
    """Mixes the input and the output by a learned gate, which at first favours the input (Srivastava et al. 2015)."""

    def __init__(self, cell: snt.RNNCore, rng: Generator) -> None:
        super().__init__(cell)
        self._initializer = glorot(rng.spawn(1)[0])

    @snt.once
    def _initialize(self, size: int) -> None:
        self.gate = snt.Linear(size, w_init=self._initializer, b_init=snt.initializers.Ones())

    def __call__(self, inputs: tf.Tensor, prev_state: Any, is_training: bool | None = None) -> tuple[tf.Tensor, Any]:
        self._initialize(inputs.shape[-1])
        outputs, state = _step(self.cell, inputs, prev_state, is_training)
        carry = tf.sigmoid(self.gate(inputs))
        return carry * inputs + (1 - carry) * outputs, state


class _Stack(snt.DeepRNN):
    def __call__(self, inputs: tf.Tensor, prev_state: Any, is_training: bool | None = None) -> tuple[tf.Tensor, Any]:
        states = []
        for cell, previous in zip(self._layers, prev_state, strict=True):
            inputs, state = _step(cell, inputs, previous, is_training)
            states.append(state)
        return inputs, tuple(states)


def _step(cell: snt.RNNCore, inputs: tf.Tensor, state: Any, is_training: bool | None) -> tuple[tf.Tensor, Any]:
    return cell(inputs, state) if is_training is None else modes.call(cell, inputs, state, is_training=is_training)


_CELLS = Kind(
    "recurrent cell",
    {
        **dict.fromkeys(["LSTMCell", "BasicLSTMCell", "LSTMBlockCell"], _lstm),
        **dict.fromkeys(["GRUCell", "GRUBlockCell"], _gru),
        **dict.fromkeys(["BasicRNNCell", "SimpleRNNCell", "VanillaRNN"], _vanilla),
    },
    base=snt.RNNCore,
    default="LSTMCell",
    twins={snt.LSTM: "LSTM", snt.GRU: "GRU", snt.VanillaRNN: "VanillaRNN"},
    resolve=resolve_keyword,
)
