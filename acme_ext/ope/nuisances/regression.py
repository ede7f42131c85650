"""Quick regressions of anything on the rows of the log."""

from __future__ import annotations

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.cache import of_the_rows, per_log
from acme_ext.ope.nuisances.features.columns import Columns
from acme_ext.ope.nuisances.perceptron import Perceptron, squared_error
from acme_ext.ope.task import EvaluationTask

_MOST_ROWS, _MOST_NUMBERS = 60_000, 2**23
_MOST_ACTIONS = 64  # More are seen through a random projection.
_STEPS = 300


@of_the_rows
@per_log
def sample(task: EvaluationTask) -> tuple[np.ndarray, np.ndarray]:
    """Returns some rows `[n]`, and their states and actions as inputs `[n, I]`."""
    log, rng = task.log, np.random.default_rng(0)
    columns = Columns(log.observations, log.schema)
    rows = np.sort(rng.permutation(log.num_transitions)[: min(_MOST_ROWS, _MOST_NUMBERS // columns.sample.shape[1])])
    if (count := log.num_actions) is None:
        actions = Columns(log.actions)(log.actions[rows])
    else:
        actions = (np.eye(count) if count <= _MOST_ACTIONS else rng.normal(0, 0.2, (count, _MOST_ACTIONS)))[
            log.actions[rows]
        ]
    return rows, np.hstack(
        [chunks.apply(columns, chunks.take(log.observations, rows)).clip(-8, 8), actions], dtype=np.float32
    )


def predict(inputs: np.ndarray, targets: np.ndarray, is_tested: np.ndarray, seed: int = 0) -> np.ndarray:
    """Fits a line to `targets` `[n, O]`, and a network to what that leaves. Returns those of the tested rows."""
    rng, known = np.random.default_rng(seed), targets[~is_tested]
    design = np.column_stack([inputs, np.ones(len(inputs), np.float32)])
    gram = (design[~is_tested].T @ design[~is_tested]).astype(float)
    linear = design @ np.linalg.solve(
        gram + np.diag(np.arange(len(gram)) < len(gram) - 1), design[~is_tested].T @ known
    )
    known = known - linear[~is_tested]
    spread = known.std(0) + 1e-300
    network = Perceptron([inputs.shape[1], 48, 48], np.zeros(targets.shape[1]), rng)
    held_out, loss = rng.permutation(len(known)) % 6 == 0, squared_error(known / spread)
    network.fit(
        inputs[~is_tested], loss, rng, steps=int(np.clip(len(known) // 10, 30, _STEPS)), rate=1e-2, held_out=held_out
    )
    return linear[is_tested] + spread * network(inputs[is_tested])
