"""The policies that are no plain function of an observation."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from dm_env import specs

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest, take
from acme_ext.data.notes import listing
from acme_ext.data.schema import Label, Schema
from acme_ext.environments.spaces import legal_actions
from acme_ext.errors import InputError
from acme_ext.policies.io import batches, columns
from acme_ext.policies.io.outputs import PolicyOutput, as_probabilities
from acme_ext.policies.policy import CONTINUOUS_DRAWS, Policy

if TYPE_CHECKING:
    import pandas as pd

_EPISODES_AT_ONCE = 1024


class UniformPolicy(Policy):
    """Every legal discrete action is as likely as any other, and so is every point of the box of continuous ones."""

    def __init__(self) -> None:
        super().__init__(_refuse("`uniform` depends on the actions on offer. Call its distribution()."), "uniform")

    def distribution(
        self, observations: Nest, action_spec: specs.BoundedArray, *, seed: int = 0, once: bool = False
    ) -> np.ndarray:
        """Returns equal probabilities `[N, A]`, or samples `[N, 8, K]`."""
        count = batches.size(observations)
        if isinstance(action_spec, specs.DiscreteArray):
            legal = legal_actions(batches.take(observations, range(count)) if _has_mask(observations) else None)
            allowed = np.ones((count, action_spec.num_values)) if legal is None else legal | ~legal.any(1)[:, None]
            return (allowed / allowed.sum(axis=1, keepdims=True)).astype(np.float32)
        low = action_spec.minimum
        high = action_spec.maximum
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            raise InputError("`uniform` needs bounded actions. Give a function that draws them instead.")
        shape = (count, CONTINUOUS_DRAWS, *action_spec.shape)
        return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)

    def step(self, observations: Nest, action_spec: specs.BoundedArray, rng: np.random.Generator) -> np.ndarray:
        output = self.distribution(observations, action_spec, seed=int(rng.integers(2**63)))
        return output if output.ndim == 2 else output[:, 0]

    def recommend(self, table: pd.DataFrame, **options: Any) -> NoReturn:
        raise InputError("`uniform` takes its actions from a log, and a table has none. Give another policy.")


class LoggedPolicy(Policy):
    """Stands for the policy that wrote the log. Estimators take its actions from the log."""

    is_logged = True

    def __init__(self) -> None:
        super().__init__(_refuse("`logged` is known only through its log. It can be evaluated, but not run."), "logged")

    def distribution(
        self, observations: Nest, action_spec: specs.BoundedArray, *, seed: int = 0, once: bool = False
    ) -> np.ndarray:
        """Raises `InputError`: there is no function to run."""
        return self(observations)

    def start(self, batch_size: int) -> NoReturn:
        raise InputError("`logged` is known only through its log, and cannot be run. Give a function or a snapshot.")

    def recommend(self, table: pd.DataFrame, **options: Any) -> NoReturn:
        self.start(0)


class ConstantPolicy(Policy):
    """`always:ACTION`, by the log's own name or number. Commas set apart the parts of an action that has several."""

    def __init__(self, action: str, labels: Sequence[Label] = ()) -> None:
        super().__init__(self._repeat, f"always:{action}", policy_output="labels", policy_input="table")
        parts = [_number_or_text(part) for part in action.split(",")]
        self._text = action
        self._action = action if action in labels else parts if len(parts) > 1 else parts[0]

    def for_log(self, schema: Schema) -> Policy:
        policy = ConstantPolicy(self._text, schema.actions or ()).renamed(self.name)
        policy.takes_table = False
        bound = Policy.for_log(policy, schema)
        bound._view = None  # It only counts the rows.
        bound._added_columns = 0
        return bound

    def _repeat(self, observations: Nest) -> list[Any]:
        return [self._action] * batches.size(observations)


class ColumnPolicy(Policy):
    """`column:NAME`: the log itself holds each row's action, or in several columns its probabilities or its parts."""

    def __init__(self, names: str, policy_output: PolicyOutput | None = None) -> None:
        super().__init__(self._read, f"column:{names}", policy_output=policy_output, policy_input="table")
        self.log_columns = tuple(names.split(","))

    def along(self, log: Dataset, action_spec: specs.BoundedArray, seed: int) -> np.ndarray:
        labels = dict(log.schema.extras)
        names = [",".join(self.log_columns)] if ",".join(self.log_columns) in labels else self.log_columns
        if not labels.keys() >= set(names):
            raise InputError(
                f"The dataset was read without {listing(names)}. Give evaluate the file or the DataFrame, or keep "
                f"them with load_dataset(..., columns={{'extra': {list(names)}}})."
            )

        def cells(name: str) -> np.ndarray:
            values = log.extras[name]
            own = labels[name]
            return np.array([*own, None], object)[np.nan_to_num(values, nan=-1).astype(int)] if own else values

        with self._explaining():
            arrays = [cells(name) for name in self._naming.in_order(names, log.schema.action_columns)]
        result = arrays[0] if len(arrays) == 1 else np.column_stack(arrays)
        (choices,) = self._interpret([result], [range(len(result))], log.observations, action_spec, from_log=True)
        return _as_distribution(choices, action_spec)

    def start(self, batch_size: int) -> NoReturn:
        raise InputError(f"{self.name} is known only in a log's rows, and cannot be run. Give a function.")

    def _read(self, table: pd.DataFrame) -> pd.DataFrame:
        if lacking := [name for name in self.log_columns if name not in table]:
            raise columns.ColumnError(f"needs {listing(lacking)}. Add that to the table")
        return table[list(self.log_columns)]


class RecurrentPolicy(Policy):
    """A policy that remembers. It can go along whole episodes, but has no answer for an observation alone.

    Args:
      begin: Given a batch size, returns a function of observations that carries a fresh state from call to call.
      name: What messages and reports call the policy.
      **options: As for `Policy`.
    """

    remembers = True

    def __init__(self, begin: Callable[[int], Callable[..., Any]], name: str, **options: Any) -> None:
        super().__init__(self._refuse, name, **options)
        self._begin = begin

    def distribution(
        self, observations: Nest, action_spec: specs.BoundedArray, *, seed: int = 0, once: bool = False
    ) -> np.ndarray:
        """Raises `InputError`: an observation alone does not decide the action."""
        return self._refuse(observations)

    def recommend(self, table: pd.DataFrame, **options: Any) -> NoReturn:
        self._refuse(table)

    def along(self, log: Dataset, action_spec: specs.BoundedArray, seed: int) -> np.ndarray:
        choices = np.zeros((log.num_transitions, action_spec.num_values), np.float32)
        rng = np.random.default_rng(seed)
        by_length = np.argsort(log.episode_lengths, kind="stable")
        first_rows = log.first_rows
        for episodes in np.array_split(by_length, len(by_length) // _EPISODES_AT_ONCE + 1):
            policy = self.start(len(episodes))
            lengths = log.episode_lengths[episodes]
            for step in range(lengths.max()):
                rows = first_rows[episodes] + np.minimum(step, lengths - 1)  # One that is over repeats its last row.
                output = policy.step(take(log.observations, rows), action_spec, rng)
                choices[rows[step < lengths]] = _as_distribution(output, action_spec)[step < lengths]
        return choices

    def start(self, batch_size: int) -> Policy:
        policy = copy.copy(self)
        policy._function = self._begin(batch_size)
        return policy

    def _refuse(self, observations: Nest) -> NoReturn:
        raise InputError(
            f"Policy {self.name!r} is recurrent, so an observation alone does not decide its action. "
            "Run it along whole episodes, with `evaluate` or `rollout`."
        )


def _as_distribution(choices: np.ndarray, action_spec: specs.BoundedArray) -> np.ndarray:
    if isinstance(action_spec, specs.DiscreteArray):
        return as_probabilities(choices, action_spec.num_values).astype(np.float32)
    return choices[:, None]


def _has_mask(observations: Nest) -> bool:
    return isinstance(observations, dict) and "legal_actions" in observations


def _number_or_text(text: str) -> float | str:
    with contextlib.suppress(ValueError):
        return int(text) if float(text).is_integer() and "." not in text else float(text)
    return text


def _refuse(message: str) -> Callable[..., Any]:
    def function(observations: Nest) -> Any:
        raise InputError(message)

    return function
