"""Quick regressions of anything on the rows of the log."""

from __future__ import annotations

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.cache import of_the_rows, per_log
from acme_ext.ope.nuisances.features.columns import Columns
from acme_ext.ope.nuisances.mlp import MLP
from acme_ext.ope.task import EvaluationTask

_MOST_ROWS = 60_000
_MOST_NUMBERS = 2**23
_MOST_ACTIONS = 64  # More are seen through a random projection.
_MOST_ROUNDS = 7  # Every evaluation makes two of these fits, and each then takes under 0.2 s.
_ROWS_A_ROUND = 300  # A small log gets fewer rounds, so that its time falls with its size.


@of_the_rows
@per_log
def sample(task: EvaluationTask) -> tuple[np.ndarray, np.ndarray]:
    """Returns some rows `[n]`, and their states and actions as inputs `[n, I]`."""
    log = task.log
    rng = np.random.default_rng(0)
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
    rng = np.random.default_rng(seed)
    known = targets[~is_tested]
    design = np.column_stack([inputs, np.ones(len(inputs), np.float32)])
    gram = (design[~is_tested].T @ design[~is_tested]).astype(float)
    linear = design @ np.linalg.solve(
        gram + np.diag(np.arange(len(gram)) < len(gram) - 1), design[~is_tested].T @ known
    )
    known = known - linear[~is_tested]
    spread = np.sqrt(np.mean(known**2, axis=0)) + 1e-300
    held_out = rng.permutation(len(known)) % 6 == 0
    rounds = min(1 + len(known) // _ROWS_A_ROUND, _MOST_ROUNDS)
    network = MLP(
        inputs[~is_tested],
        known / spread,
        held_out,
        rng,
        sizes=(48, 48),
        most_rounds=rounds,
        activation="tanh",
        rate=0.02,
    )
    return linear[is_tested] + spread * network.predict(inputs[is_tested])
