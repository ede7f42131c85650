"""Quick regressions of anything on the rows of the log."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from acme_ext import ridge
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
    """Fits `targets` `[n, O]` on the other rows, and returns the predictions for those that are tested."""
    rng, known = np.random.default_rng(seed), targets[~is_tested]
    mean, spread = known.mean(0), known.std(0) + 1e-300
    network = Perceptron([inputs.shape[1], 48, 48], np.zeros(targets.shape[1]), rng)
    held_out, loss = rng.permutation(len(known)) % 6 == 0, squared_error((known - mean) / spread)
    network.fit(
        inputs[~is_tested], loss, rng, steps=int(np.clip(len(known) // 10, 30, _STEPS)), rate=1e-2, held_out=held_out
    )
    return mean + spread * network(inputs[is_tested])


def ridge_weights(features: Callable[[], Iterable[np.ndarray]], targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns a regression's weights `[F]`. `features` yields those of `targets`, as `chunks.split` cuts them."""
    gram = cross = np.zeros(())
    for phi, some in zip(features(), chunks.split(targets), strict=True):
        gram, cross = gram + (phi.T @ phi).astype(float) / len(targets), cross + some @ phi / len(targets)
    penalties = 1e3 * ridge.weakest(gram, groups)
    for _ in range(2):
        weight = np.linalg.solve(gram + np.diag(penalties), cross)
        noise = max(1e-12, np.mean(targets**2) - 2 * weight @ cross + weight @ gram @ weight)
        penalties = ridge.by_evidence(gram, cross, noise / len(targets), groups, penalties)
    return np.linalg.solve(gram + np.diag(penalties), cross)


def z_score(task: EvaluationTask, rows: np.ndarray, terms: np.ndarray) -> float:
    """Returns how many standard errors the mean of `terms`, one for each of the `rows`, lies above 0."""
    sums = np.bincount(task.units[task.sources[rows]], terms)
    return float(
        sums.sum() / max(np.linalg.norm(np.bincount(task.units[task.sources[rows]], terms - terms.mean())), 1e-300)
    )
