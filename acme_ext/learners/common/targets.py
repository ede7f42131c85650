"""Target networks: slow copies, from which bootstrapped targets are computed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import sonnet as snt
import tensorflow as tf

from acme_ext.errors import InputError, check_count, check_range
from acme_ext.networks.variables import all_variables

_Pair = tuple[tf.Variable, tf.Variable]


class Targets:
    """Keeps built target networks behind their online ones. A variable that several share moves once."""

    def __init__(self, targets: Sequence[snt.Module], online: Sequence[snt.Module], period: int, rate: float) -> None:
        """Every `period` steps, the targets will move the share `rate` of the way."""
        self._period = check_count("target_update_period", period)
        self._rate = check_range("target_update_rate", rate, 0, 1)
        slow, fast = ({id(v): v for net in nets for v in all_variables(net)}.values() for nets in (targets, online))
        if [(v.shape, v.dtype) for v in slow] != [(v.shape, v.dtype) for v in fast]:
            raise InputError("A target network has other variables than its online one. Pass copy.deepcopy(network).")
        self._pairs = list(zip(slow, fast, strict=True))

    def move(self, rate: float) -> None:
        """Moves the targets this share of the way now."""
        _mix(self._pairs, rate)

    def follow(self, step: tf.Tensor) -> None:
        """Moves the targets if `step` is a multiple of the period."""
        if self._period == 1:
            self.move(self._rate)
        else:
            tf.cond(step % self._period == 0, lambda: self.move(self._rate), lambda: None)

    def prime(self, step: tf.Tensor) -> None:
        """At step 0, copies the statistics that the online networks took from their first batch.

        A fresh `snt.BatchNorm` has a variance of 0, so it multiplies by 316, and a soft target would keep most of that.
        """
        if statistics := [(slow, fast) for slow, fast in self._pairs if not fast.trainable]:
            tf.cond(step == 0, lambda: _mix(statistics, 1.0), lambda: None)


def update_target(target: snt.Module, online: snt.Module, rate: float = 1.0) -> None:
    """Moves every variable of `target` this share of the way to `online`, batch-norm statistics included."""
    _mix(zip(all_variables(target), all_variables(online), strict=True), rate)


def _mix(pairs: Iterable[_Pair], rate: float) -> None:
    """Integer variables, such as the counters of a moving average, cannot be mixed. Any rate above 0 copies them."""
    for slow, fast in pairs:
        if fast.trainable and slow.dtype.is_floating and rate < 1:
            slow.assign_add(rate * (fast - slow))
        elif slow.dtype.is_floating and rate < 1:  # Slower, but it keeps an infinite bound.
            slow.assign((1 - rate) * slow + rate * fast)
        elif rate > 0:
            slow.assign(fast)
