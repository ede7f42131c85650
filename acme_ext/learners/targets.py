"""Target networks: slow copies, from which bootstrapped targets are computed."""

from __future__ import annotations

import sonnet as snt
import tensorflow as tf

from acme_ext.networks.variables import all_variables


def update_target(target: snt.Module, online: snt.Module, rate: float | tf.Tensor = 1.0) -> None:
    """Moves every variable of `target` this share of the way to `online`, batch-norm statistics included.

    Integer variables, such as the counters of a moving average, cannot be mixed. Any rate above 0 copies them.
    """
    for slow, fast in zip(all_variables(target), all_variables(online), strict=True):
        if slow.dtype.is_floating:
            share = tf.cast(rate, slow.dtype)
            slow.assign((1 - share) * slow + share * fast)
        else:
            slow.assign(tf.where(rate > 0, fast, slow))
