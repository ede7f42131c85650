"""Replay in a Reverb server, with a time limit on every call."""

from __future__ import annotations

import contextlib
import functools
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import dm_env
import numpy as np
import tensorflow as tf
import tree
from acme import adders, specs, types

from acme_ext.errors import InputError, InputWarning, ReplayError, check_range
from acme_ext.replay.base import TABLE, Replay, Sample, SampleInfo, check_add, conform, describe
from acme_ext.replay.deadline import call_within
from acme_ext.replay.reverb_bridge import enable_reverb

_T = TypeVar("_T")
_TIMESTEP_ARRAYS = ("reward", "discount", "observation")


class ReverbReplay(Replay):
    """A table in a Reverb server, which other processes can share. It is neither seeded nor saved with the run.

    Attributes:
      address: The server's `HOST:PORT`.
    """

    def __init__(
        self,
        environment_spec: specs.EnvironmentSpec,
        *,
        capacity: int,
        address: str | None = None,
        priority_exponent: float = 0.0,
        priority_offset: float = 1e-6,
        timeout_seconds: float = 10.0,
    ) -> None:
        """Starts a server, or connects to one and checks its table.

        Args:
          environment_spec: The shapes and dtypes to store.
          capacity: How many transitions a new server keeps.
          address: The `HOST:PORT` of a server that runs already, and that `close` leaves running.
          priority_exponent: The exponent of a new server. If it is 0, no priorities are sent.
          priority_offset: Added to each error, so that every transition can be drawn again.
          timeout_seconds: How long a call waits for the server before it raises `ReplayError`.
        """
        super().__init__(environment_spec, capacity, priority_exponent, priority_offset)
        self._timeout = check_range("timeout_seconds", timeout_seconds, 0.1)
        enable_reverb()
        import reverb

        self._failure: str | None = None
        self._resources = contextlib.ExitStack()
        self._release = weakref.finalize(self, self._resources.close)
        self.address = address or self._start_server()
        self._client = reverb.Client(self.address)
        self._check_table()

    def __len__(self) -> int:
        return self._call("asking for its size", self._client.server_info)[TABLE].current_size

    def close(self) -> None:
        """Drops the connections, and stops the server if it was started here."""
        self._failure = "This replay is closed. Make a new one."
        self._release()

    def _start_server(self) -> str:
        import reverb

        table = reverb.Table(
            TABLE,
            sampler=reverb.selectors.Prioritized(self._exponent) if self._exponent else reverb.selectors.Uniform(),
            remover=reverb.selectors.Fifo(),
            max_size=self._capacity,
            rate_limiter=reverb.rate_limiters.MinSize(1),
            signature=tree.map_structure(lambda spec: tf.TensorSpec(spec.shape, spec.dtype), self._spec),
        )
        warnings.warn(
            "Reverb's server listens on every network interface, without authentication: whoever can reach this "
            "machine can read and change the replay. Use it on a trusted network, or keep replay in memory.",
            InputWarning,
            stacklevel=3,
        )
        folder = self._resources.enter_context(tempfile.TemporaryDirectory())  # Reverb would leave its own behind.
        server = reverb.Server([table], checkpointer=reverb.checkpointers.DefaultCheckpointer(folder))
        self._resources.callback(server.stop)
        return f"localhost:{server.port}"

    def _check_table(self) -> None:
        tables = self._call("connecting", self._client.server_info)
        remedy = f"Give it a table {TABLE!r} with signature=NStepTransitionAdder.signature(environment_spec)."
        if TABLE not in tables:
            raise InputError(f"The Reverb server at {self.address} has only the tables {sorted(tables)}. {remedy}")
        signature = tables[TABLE].signature
        found = "no signature" if signature is None else describe(signature)
        if found != describe(self._spec):
            raise InputError(
                f"The table at {self.address} has {found}, but this environment needs {describe(self._spec)}. {remedy}"
            )

    def _call(self, doing: str, function: Callable[[], _T]) -> _T:
        """Calls Reverb, which would wait for a lost server for ever, deaf to Ctrl-C."""
        if self._failure:
            raise ReplayError(self._failure)
        try:
            return call_within(self._timeout, function)
        except TimeoutError:
            symptom = f"did not answer for {self._timeout:g} s"
        except (RuntimeError, tf.errors.OpError) as error:
            symptom = f"failed ({error})"
        # The call may still be running, and what it works on is not safe to share with another.
        self._failure = (
            f"The Reverb server at {self.address} {symptom} while {doing}. "
            "Check that it is running and can be reached, and that no rate limiter holds it up."
        )
        raise ReplayError(self._failure)

    def _adder(self, n_step: int, discount: float) -> adders.Adder:
        from acme.adders.reverb import NStepTransitionAdder

        priority_fns = {TABLE: lambda _: self.max_priority}
        make = functools.partial(NStepTransitionAdder, self._client, n_step, discount, priority_fns=priority_fns)
        return _GuardedAdder(make, self._spec, functools.partial(self._call, "adding"))

    def _sampler(self, batch_size: int) -> Callable[[], Sample]:
        import reverb

        stream: Iterator[Any] | None = None

        def draw() -> Sample:
            nonlocal stream
            stream = stream or iter(
                reverb.TrajectoryDataset.from_table_signature(
                    self.address,
                    TABLE,
                    max_in_flight_samples_per_worker=batch_size,
                    rate_limiter_timeout_ms=int(500 * self._timeout),  # Half the limit, to tell empty from dead.
                ).batch(batch_size, drop_remainder=True)
            )
            if (batch := next(stream, None)) is None:
                stream = None
                raise ReplayError(
                    f"The table at {self.address} is empty, or its rate limiter allows no sample. "
                    "Add transitions before the learner's first step."
                )
            info, data = tree.map_structure(lambda tensor: tensor.numpy(), batch)
            return Sample(SampleInfo(info.key, info.probability, info.table_size), types.Transition(*data))

        return functools.partial(self._call, "sampling", draw)

    def _set_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        updates = dict(zip(keys.tolist(), priorities.tolist(), strict=True))
        self._call("writing priorities", lambda: self._client.mutate_priorities(TABLE, updates))


class _GuardedAdder(adders.Adder):
    """Gives an Acme adder the exact dtypes that Reverb insists on, and makes each of its calls through `call`."""

    def __init__(
        self, make: Callable[[], adders.Adder], spec: types.Transition, call: Callable[[Callable[[], None]], None]
    ) -> None:
        self._make = make
        self._spec = spec
        self._call = call
        self._adder = make()
        self._in_episode = False

    def add_first(self, timestep: dm_env.TimeStep) -> None:
        timestep = timestep._replace(observation=_cast(timestep.observation, self._spec.observation))
        self.reset()
        self._call(lambda: self._adder.add_first(timestep))
        self._in_episode = True

    def add(self, action: types.NestedArray, next_timestep: dm_env.TimeStep, extras: types.NestedArray = ()) -> None:
        check_add(self._in_episode, extras)
        action = _cast(action, self._spec.action)
        cast = {name: _cast(getattr(next_timestep, name), getattr(self._spec, name)) for name in _TIMESTEP_ARRAYS}
        self._call(lambda: self._adder.add(action, next_timestep._replace(**cast)))
        self._in_episode = not next_timestep.last()

    def reset(self) -> None:
        if self._in_episode:
            self._call(self._adder.reset)
            self._adder = self._make()  # The old writer is left with a half-written step, and refuses the next.
            self._in_episode = False


def _cast(value: Any, spec: Any) -> Any:
    return tree.unflatten_as(spec, conform(value, spec))
