"""Reads what a policy returned as actions or probabilities, and refuses what is neither."""

from __future__ import annotations

import contextlib
from typing import Any, Literal

import numpy as np

PolicyOutput = Literal["actions", "labels", "indices", "probabilities", "logits", "q_values"]
"""What a policy for discrete actions returns. `labels` are actions as the log writes them."""

SCORES = ("probabilities", "logits", "q_values")

OUTPUT_NAMES = ("probabilities", "actions", "action")
"""Among a model's several outputs, the first of these is the policy's."""

_SUM_TOLERANCE = 5e-3  # Admits a softmax in half precision.
_BATCH_HINT = "A policy takes a batch of B observations and returns"


class OutputError(Exception):
    """An unusable output. The message completes "Policy NAME ...".

    Attributes:
      row: The first row of the batch that is at fault, or `None` if the whole output is.
      remedy: What to do about it.
      log_remedy: What else to do if the actions on offer were read from a log, which may have been misread.
    """

    def __init__(self, problem: str, remedy: str, row: int | None = None, log_remedy: str = "") -> None:
        super().__init__(problem)
        self.remedy = remedy
        self.row = row
        self.log_remedy = log_remedy


def is_categorical(output: Any) -> bool:
    """Whether `output` is a TensorFlow Probability distribution that lists each action's probability."""
    return hasattr(output, "probs_parameter") and "Categorical" in type(output).__name__


def to_array(output: Any, rng: np.random.Generator) -> np.ndarray:
    """Converts a list, a tensor, a table or a distribution to an array of numbers, or of labels if any is text."""
    if is_categorical(output):
        output = output.probs_parameter()
    elif hasattr(output, "event_shape_tensor"):  # Any other TFP distribution. A pair of integers is a stateless seed.
        output = output.sample(seed=rng.integers(2**31, size=2, dtype=np.int32))
    elif hasattr(output, "detach"):  # A PyTorch tensor, which may need a gradient or lie on a GPU.
        output = output.detach().cpu()
    with contextlib.suppress(TypeError, ValueError):
        array = np.array(output)  # A copy, as a policy may write its next answer into the same buffer.
        if array.dtype.kind in "biuf":
            return array
        if array.ndim and array.dtype.kind in "OSTU":
            array = np.array(array.tolist(), object)  # Cells that are tuples become rows.
            return array if any(isinstance(item, str | bytes) for item in array.flat) else array.astype(np.float64)
    raise OutputError(
        f"returned {repr(output)[:60]}, which is not an array of numbers",
        "Return one array of actions or probabilities, with a row for each observation.",
    )


def as_kind(probabilities: np.ndarray, kind: PolicyOutput | None) -> np.ndarray:
    """Returns what gives these probabilities when it is read as `kind`."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities) if kind == "logits" else probabilities


def holds_scores(output: np.ndarray, kind: PolicyOutput | None) -> bool:
    """Whether an output has a column for each action, where there is no log to say how many those are."""
    is_matrix = output.dtype.kind == "f" and output.ndim == 2 and output.shape[1] > 1
    return is_matrix and (kind in SCORES or (kind is None and bool(are_probabilities(output).all())))


def as_probabilities(choices: np.ndarray, num_actions: int) -> np.ndarray:
    """Takes actions `[B]` to probabilities `[B, A]`, and leaves those as they are."""
    return choices if choices.ndim == 2 else (choices[:, None] == np.arange(num_actions)).astype(np.float32)


def draw(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns one action `[B]` for each row of probabilities."""
    edges = probabilities.cumsum(axis=1)
    return (edges[:, :-1] <= rng.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1)


def read_discrete(output: np.ndarray, batch_size: int, num_actions: int, kind: PolicyOutput | None) -> np.ndarray:
    """Returns integer actions `[B]` or probabilities `[B, A]`, whichever `output` holds."""
    is_column = output.shape == (batch_size, 1) and (num_actions > 1 or (kind is None and not output.any()))
    if output.shape == (batch_size,) or is_column:
        return _read_actions(output.reshape(batch_size), num_actions)
    if output.shape != (batch_size, num_actions) or kind == "actions":
        remedy = f"{_BATCH_HINT} integer actions [B] or probabilities [B, {num_actions}]."
        log_remedy = ""
        if kind == "actions":
            remedy = "With --policy_output=actions it must return integer actions [B]."
        elif output.ndim == 2 and len(output) == batch_size and output.shape[1] > num_actions:
            log_remedy = f"If there are actions that the log never took, pass --num_actions={output.shape[1]}."
        raise OutputError(
            f"returned shape {list(output.shape)} for {batch_size} observations", remedy, None, log_remedy
        )

    scores = output.astype(np.float64)
    if kind in ("logits", "q_values"):
        best = scores.max(axis=1, keepdims=True)
        _require(np.isfinite(best[:, 0]), output, "Scores must be finite, but for -inf on a forbidden action.")
        if kind == "q_values":
            return np.eye(num_actions)[scores.argmax(axis=1)]
        scores = np.exp(scores - best)
    else:
        _require(np.isfinite(scores).all(axis=1), output, "Make it return finite probabilities.")
        _require(
            are_probabilities(scores),
            output,
            "Probabilities are at least 0 and sum to 1. If these are scores, pass --policy_output=logits to draw"
            " from their softmax, or --policy_output=q_values to take the largest.",
        )
        scores = scores.clip(min=0)
    return scores / scores.sum(axis=1, keepdims=True)


def read_continuous(output: np.ndarray, batch_size: int, shape: tuple[int, ...]) -> np.ndarray:
    """Returns actions `[B, K]`."""
    if output.dtype == object:
        raise OutputError(f"returned {output.flat[0]!r}", "These actions have no names. Return numbers.", 0)
    if shape == (1,) and output.shape == (batch_size,):
        output = output[:, None]
    if output.shape != (batch_size, *shape):
        raise OutputError(
            f"returned shape {list(output.shape)} for {batch_size} observations",
            f"{_BATCH_HINT} continuous actions [B, {', '.join(map(str, shape))}].",
            log_remedy="If the log's actions are discrete, pass --action_type=discrete.",
        )
    with np.errstate(over="ignore"):
        actions = output.astype(np.float32)
    _require(np.isfinite(actions).reshape(batch_size, -1).all(axis=1), output, "Make it return finite actions.")
    return actions


def are_probabilities(scores: np.ndarray) -> np.ndarray:
    """Whether each row is a probability distribution, up to rounding."""
    return (scores >= -1e-6).all(axis=1) & (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE)


def abbreviate(values: np.ndarray) -> str:
    """Formats an array to fit in a message."""
    return np.array2string(np.asarray(values).squeeze(), precision=4, threshold=8, separator=", ").replace("\n", "")


def _read_actions(output: np.ndarray, num_actions: int) -> np.ndarray:
    values = output.astype(np.float64)
    _require(np.isfinite(values), output, "Make it return an action for every observation.")
    _require(
        values == values.round(),
        output,
        f"Return whole numbers [B] or probabilities [B, {num_actions}].",
        "If the log's actions are continuous, pass --action_type=continuous.",
    )
    known = f"The actions are counted from 0 to {num_actions - 1}."
    _require(values >= 0, output, known)
    _require(
        values < num_actions,
        output,
        known,
        f"If there are actions that the log never took, pass --num_actions={values.max() + 1:.0f}.",
    )
    return values.astype(np.int64)


def _require(valid: np.ndarray, output: np.ndarray, remedy: str, log_remedy: str = "") -> None:
    if not valid.all():
        row = int(valid.argmin())
        raise OutputError(f"returned {abbreviate(output[row]).replace('nan', 'NaN')}", remedy, row, log_remedy)
