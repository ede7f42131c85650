"""Finds the logged step that is most like another, and what would have followed the other in its place."""

from __future__ import annotations

import numpy as np
import tree

from acme_ext.data.frozen import Nest

_FOLDS = 4
_SEARCHED_COLUMNS = 16  # A k-d tree is no quicker than a scan in many more.
_ADJUSTED_COLUMNS = 512
_APART = 1e4  # In standard deviations.


def flat(nest: Nest) -> np.ndarray:
    """Returns the arrays of a nest side by side `[N, D]`."""
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in tree.flatten(nest) if leaf is not None], dtype=float)


def nearest(
    points: np.ndarray,
    queries: np.ndarray,
    kinds: tuple[np.ndarray, np.ndarray] | None = None,
    episodes: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Returns a point near each query, in standard deviations. Among equals it is drawn at random, from a fixed seed.

    Args:
      points: `[N, D]`.
      queries: `[C, D]`.
      kinds: An integer for each point and each query. They are to be equal wherever that can be had.
      episodes: Likewise, but to differ: a step's own past is near it because of how that past turned out.
    """
    from scipy.spatial import KDTree  # It takes longer to import than most logs take to read.

    rng, count = np.random.default_rng(0), len(points)
    places = _standardised(_marking_blanks(np.vstack([points, queries])))
    if places.shape[1] > _SEARCHED_COLUMNS:
        places = places @ rng.normal(size=(places.shape[1], _SEARCHED_COLUMNS))
    apart = [] if kinds is None else [_APART * np.concatenate(kinds)]
    places = np.column_stack([places, *apart, 1e-3 * rng.random(len(places))])
    folds = np.repeat([0, 1], [count, len(queries)]) if episodes is None else np.concatenate(episodes) % _FOLDS
    found = np.zeros(len(queries), int)
    for fold in np.unique(folds[count:]):
        others = np.flatnonzero((folds[:count] != fold) | (folds[:count] == fold).all())
        own = folds[count:] == fold
        found[own] = others[KDTree(places[others]).query(places[count:][own], eps=1)[1]]
    return found


def adjusted(causes: np.ndarray, effects: np.ndarray, queries: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Returns the effects of the matches, moved along a linear fit by how far the queries lie from their causes.

    This is the bias correction of Abadie and Imbens (2011). It lets a customer keep their own region and age, where
    the match has others. The results stay plausible: within the range, whole where the effects are, and with a
    pattern of flags, categories and blanks that has been seen. The causes begin with the effects' columns.
    """
    if max(causes.shape[1], effects.shape[1]) > _ADJUSTED_COLUMNS:
        return effects[matches]
    blankable = np.isnan(effects).any(0)
    inputs, outputs = _standardised(_marking_blanks(np.vstack([causes, queries]))), _marking_blanks(effects)
    known, asked = np.split(inputs, [len(causes)])
    centred = known - known.mean(0)
    slopes = np.linalg.solve(centred.T @ centred + 1e-3 * np.eye(known.shape[1]), centred.T @ outputs)
    low, high, own = outputs.min(0), outputs.max(0), slice(effects.shape[1])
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
