"""The `Policy` type, and how it is run over a log."""

from __future__ import annotations

import copy
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tree
from dm_env import specs

from acme_ext.data.frozen import Nest
from acme_ext.errors import InputError, InputWarning, check_choice
from acme_ext.policies import batches, outputs
from acme_ext.source import describe_exception, has_parameter

CONTINUOUS_DRAWS = 8
_DISCRETE_DRAWS = 32
_ROWS_TO_PROVE_DETERMINISM = 2048


class Policy:
    """A named rule for choosing actions. `load_policy` makes one from a function, a file or a snapshot.

    Args:
      function: Maps a NumPy batch of observations to integer actions `[B]`, probabilities `[B, A]` or continuous
        actions `[B, K]`. If it has a parameter named `rng`, that receives a seeded `np.random.Generator`.
      name: What messages and reports call the policy.
      policy_output: What an output `[B, A]` is, if not probabilities: `logits` to draw from their softmax, or
        `q_values` to take the largest.

    Attributes:
      name: What messages and reports call the policy.
      is_logged: Whether this stands for the policy that wrote the log, which has no function to run.
    """

    is_logged = False

    def __init__(
        self, function: Callable[..., Any], name: str, *, policy_output: outputs.PolicyOutput | None = None
    ) -> None:
        if policy_output is not None:
            check_choice("policy_output", policy_output, outputs.PolicyOutput)
        self.name = name
        self._function = function
        self._policy_output = policy_output
        self._takes_rng = has_parameter(function, "rng")
        self._labels: Sequence[outputs.Label] | None = None

    def __repr__(self) -> str:
        return f"Policy({self.name!r})"

    def __call__(self, observations: Nest, rng: np.random.Generator | None = None) -> np.ndarray:
        """Returns the function's output for a batch, as an array. `distribution` also checks and interprets it."""
        rng = np.random.default_rng(rng)
        try:
            result = self._run(observations, rng)
            return np.array(result) if outputs.is_text(result) else outputs.to_array(result, rng)
        except outputs.OutputError as error:
            raise InputError(f"Policy {self.name!r} {error}. {error.remedy}") from None

    def renamed(self, name: str) -> Policy:
        """Returns the same policy under another name."""
        policy = copy.copy(self)
        policy.name = name
        return policy

    def with_labels(self, labels: Sequence[outputs.Label] | None) -> Policy:
        """Returns the same policy for a log that calls its actions by these names, which the function may return."""
        policy = copy.copy(self)
        policy._labels = labels
        return policy

    def distribution(self, observations: Nest, action_spec: specs.BoundedArray, *, seed: int = 0) -> np.ndarray:
        """Runs the policy over any number of observations, a chunk at a time.

        Args:
          observations: Arrays `[N, ...]`. They are never written to.
          action_spec: A `DiscreteArray`, or the box of continuous actions.
          seed: Seeds the function's `rng`, and draws from a distribution that it returns.

        Returns:
          For discrete actions, float32 probabilities `[N, A]`; those of a function that draws integers are
          frequencies in 32 draws. For continuous actions, float32 samples `[N, M, K]`, where M is 1 if repeated
          calls agree and 8 if not.

        Raises:
          InputError: If the function raises, or returns something other than actions or probabilities.
        """
        rng = np.random.default_rng(seed)
        passes = (self._run_over(observations, action_spec, rng) for _ in itertools.count())
        first = next(passes)
        if not isinstance(action_spec, specs.DiscreteArray):
            return np.stack(_draws(first, passes, CONTINUOUS_DRAWS), axis=1)
        if first.ndim == 2:
            return first.astype(np.float32)
        draws = _draws(first, passes, _DISCRETE_DRAWS)
        total = sum(_as_probabilities(draw, action_spec.num_values) for draw in draws)
        return np.asarray(total / len(draws), np.float32)

    def start(self, batch_size: int) -> Policy:
        """Returns the policy for so many episodes that begin together. Only one with a state differs from this."""
        return self

    def step(self, observations: Nest, action_spec: specs.BoundedArray, rng: np.random.Generator) -> np.ndarray:
        """Runs the policy once, and returns checked actions `[B]`, probabilities `[B, A]` or actions `[B, K]`."""
        return self._run_chunk(observations, range(batches.size(observations)), action_spec, rng, from_log=False)

    def _run(self, observations: Nest, rng: np.random.Generator) -> Any:
        batch = np.array(observations) if isinstance(observations, list) else tree.map_structure(np.array, observations)
        return self._function(batch, rng=rng) if self._takes_rng else self._function(batch)

    def _run_over(self, observations: Nest, action_spec: specs.BoundedArray, rng: np.random.Generator) -> np.ndarray:
        """Returns one checked output for each observation."""
        chunks = [
            self._run_chunk(observations, rows, action_spec, rng, from_log=True)
            for rows in batches.chunks(observations)
        ]
        if len({chunk.ndim for chunk in chunks}) > 1:  # Actions for some chunks, and probabilities for others.
            chunks = [_as_probabilities(chunk, action_spec.num_values) for chunk in chunks]
        return np.concatenate(chunks)

    def _run_chunk(
        self, observations: Nest, rows: range, action_spec: specs.BoundedArray, rng: np.random.Generator, from_log: bool
    ) -> np.ndarray:
        try:
            result = self._run(batches.take(observations, rows), rng)
        except Exception as error:
            where = batches.locate_failure(lambda batch: self._run(batch, rng), observations, rows)
            raise InputError(
                f"Policy {self.name!r} failed at {where}: {describe_exception(error)}."
                f" It must accept a NumPy batch of observations: {batches.describe_shapes(observations)}."
            ) from error
        try:
            if outputs.is_text(result):
                result = outputs.read_labels(result, self._labels)
            output = outputs.to_array(result, rng)
            if not isinstance(action_spec, specs.DiscreteArray):
                return outputs.read_continuous(output, len(rows), action_spec.shape)
            kind = "probabilities" if outputs.is_categorical(result) else self._policy_output
            checked = outputs.read_discrete(output, len(rows), action_spec.num_values, kind)
        except outputs.OutputError as error:
            where = "" if error.row is None else f" at {batches.describe_row(observations, rows[error.row])}"
            remedy = f"{error.remedy} {error.log_remedy}".strip() if from_log else error.remedy
            raise InputError(f"Policy {self.name!r} {error}{where}. {remedy}") from None
        read_as_scores = kind in ("logits", "q_values") and checked.ndim == 2 and not np.allclose(checked, output)
        if read_as_scores and rows.start == 0 and outputs.are_probabilities(output).all():
            message = f"Policy {self.name!r} seems to return probabilities, but --policy_output reads them as {kind}."
            warnings.warn(f"{message} Leave that option out if it does.", InputWarning, stacklevel=2)
        return checked


def _draws(first: np.ndarray, passes: Iterator[np.ndarray], count: int) -> list[np.ndarray]:
    """Returns `count` passes, or only the first if enough rows repeat it to show that nothing is random."""
    repeats = min(count - 1, -(-_ROWS_TO_PROVE_DETERMINISM // len(first)))
    draws = [first, *itertools.islice(passes, repeats)]
    if all(np.array_equal(draw, first) for draw in draws[1:]):
        return [first]
    return [*draws, *itertools.islice(passes, count - len(draws))]


def _as_probabilities(output: np.ndarray, num_actions: int) -> np.ndarray:
    return output if output.ndim == 2 else (output[:, None] == np.arange(num_actions)).astype(np.float32)
