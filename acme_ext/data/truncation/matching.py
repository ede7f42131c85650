"""Finds the logged step that is most like another, and what would have followed the other in its place."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tree

from acme_ext.data.frozen import Nest

_FOLDS = 4
_SEARCHED_COLUMNS = 16  # A k-d tree is no quicker than a scan in many more.
_ADJUSTED_COLUMNS = 512
_APART = 1e4  # In standard deviations.
_OTHER_CATEGORY = 2.0  # As the mean squared distance between two draws of a standardised column.


def flat(nest: Nest) -> np.ndarray:
    """Returns the arrays of a nest side by side `[N, D]`."""
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in tree.flatten(nest) if leaf is not None], dtype=float)


def nearest(
    points: np.ndarray,
    queries: np.ndarray,
    kinds: tuple[np.ndarray, np.ndarray] | None = None,
    episodes: tuple[np.ndarray, np.ndarray] | None = None,
    categories: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Returns a point near each query, in standard deviations. Among equals it is drawn at random, from a fixed seed.

    Args:
      points: `[N, D]`.
      queries: `[C, D]`.
      kinds: An integer for each point and each query. They are to be equal wherever that can be had.
      episodes: Likewise, but to differ: a step's own past is near it because of how that past turned out.
      categories: What `Schema.category_columns` gives. Coded categories are only the same or not.
    """
    rng = np.random.default_rng(0)
    count = len(points)
    values = np.vstack([points, queries])
    coded = _coded(categories)
    places = _standardised(_marking_blanks(np.delete(values, coded, axis=1)))
    if places.shape[1] > _SEARCHED_COLUMNS:
        places = places @ rng.normal(size=(places.shape[1], _SEARCHED_COLUMNS))
    apart = [] if kinds is None else [_APART * np.concatenate(kinds)]
    places = np.column_stack([places, *apart, 1e-3 * rng.random(len(places))])
    folds = np.repeat([0, 1], [count, len(queries)]) if episodes is None else np.concatenate(episodes) % _FOLDS
    distances, found = _search(places, folds, count)
    if not coded:
        return found
    own_distances, own = _search(
        np.column_stack([places, _APART * np.nan_to_num(values[:, coded], nan=-1)]), folds, count
    )
    return np.where(own_distances**2 <= distances**2 + _OTHER_CATEGORY * len(coded), own, found)


def adjusted(
    causes: np.ndarray,
    effects: np.ndarray,
    queries: np.ndarray,
    matches: np.ndarray,
    categories: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Returns what would have followed each query, given what followed its match.

    A feature that no step changes keeps the query's own value. So does a coded category that the match's step did not
    change, and otherwise it is the one that the match went to. The rest is `_moved`.

    Args:
      causes: `[N, D]`. They begin with the effects' columns.
      effects: `[N, E]`.
      queries: `[C, D]`.
      matches: The row of the causes that is like each query `[C]`.
      categories: What `Schema.category_columns` gives.
    """
    before = causes[:, : effects.shape[1]]
    own = queries[:, : effects.shape[1]]
    stayed = (before == effects) | (np.isnan(before) & np.isnan(effects))
    fixed = stayed.all(0)
    for columns in categories:
        fixed[columns] = fixed[columns].all()
    coded = _coded(categories)
    values = effects[matches]
    values[:, coded] = np.where(stayed[:, coded][matches], own[:, coded], values[:, coded])
    if not fixed.all() and len(coded) < effects.shape[1] and causes.shape[1] <= _ADJUSTED_COLUMNS:
        known, following, asked = (np.delete(each, coded, axis=1) for each in (causes, effects, queries))
        values[:, np.delete(np.arange(effects.shape[1]), coded)] = _moved(known, following, asked, matches)
    values[:, fixed] = own[:, fixed]
    return values


def _coded(categories: Sequence[np.ndarray]) -> list[int]:
    return [int(columns[0]) for columns in categories if len(columns) == 1]


def _search(places: np.ndarray, folds: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distance and the number of a near one among the first `count` places, for each of the others."""
    from scipy.spatial import KDTree  # It takes longer to import than most logs take to read.

    distances = np.zeros(len(places) - count)
    found = np.zeros(len(places) - count, int)
    for fold in np.unique(folds[count:]):
        others = np.flatnonzero((folds[:count] != fold) | (folds[:count] == fold).all())
        own = folds[count:] == fold
        distances[own], rows = KDTree(places[others]).query(places[count:][own], eps=1)
        found[own] = others[rows]
    return distances, found


def _moved(causes: np.ndarray, effects: np.ndarray, queries: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Returns the effects of the matches, moved along a linear fit by how far the queries lie from their causes.

    This is the bias correction of Abadie and Imbens (2011). It lets a customer go on from their own age, where
    the match has another. The results stay plausible: within the range, whole where the effects are, and with a
    pattern of flags, categories and blanks that has been seen.
    """
    blankable = np.isnan(effects).any(0)
    inputs = _standardised(_marking_blanks(np.vstack([causes, queries])))
    outputs = _marking_blanks(effects)
    known, asked = np.split(inputs, [len(causes)])
    centred = known - known.mean(0)
    slopes = np.linalg.solve(centred.T @ centred + 1e-3 * np.eye(known.shape[1]), centred.T @ outputs)
    low = outputs.min(0)
    high = outputs.max(0)
    own = slice(effects.shape[1])
    low[own], high[own] = (x(y[own], x.reduce(queries[:, own])) for x, y in ((np.fmin, low), (np.fmax, high)))
    moved = (outputs[matches] + (asked - known[matches]) @ slopes).clip(low, high)
    whole = (outputs == np.round(outputs)).all(0)
    flags = whole & (outputs.min(0) == 0) & (outputs.max(0) == 1)
    moved[:, whole] = np.round(moved[:, whole])
    if flags.any():
        patterns = np.unpackbits(np.unique(np.packbits(outputs[:, flags] > 0, 1), axis=0), 1, int(flags.sum()))
        moved[:, flags] = patterns[nearest(patterns, moved[:, flags])]
    values, blanks = np.split(moved, [effects.shape[1]], axis=1)
    values[:, blankable] = np.where(blanks > 0, np.nan, values[:, blankable])
    return values


def _marking_blanks(values: np.ndarray) -> np.ndarray:
    """Fills each blank with its column's least value, and adds a column of 0 or 1 for each column that has any."""
    blank = np.isnan(values)
    filled = np.where(blank, np.nan_to_num(np.fmin.reduce(values)), values)
    return np.hstack([filled, blank[:, blank.any(0)]], dtype=float)


def _standardised(values: np.ndarray) -> np.ndarray:
    values = values.clip(-1e100, 1e100)
    spread = values.std(0)
    return (values - values.mean(0)) / np.where((np.ptp(values, axis=0) > 0) & (spread > 0), spread, 1)
