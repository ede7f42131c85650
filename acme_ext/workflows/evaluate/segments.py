"""How a column divides the episodes: by its values, by bins of a quantity, or by the months of a date."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acme_ext.data.schema import BLANK
from acme_ext.errors import InputError

_MOST = 20
_BINS = 5


def of(name: str, values: np.ndarray, categories: Sequence[str] | None, is_date: bool) -> tuple[list[str], np.ndarray]:
    """Takes each episode's value `[E]` to the segments' labels, and to the place of its own segment among those."""
    is_known = ~np.isnan(values)
    known = values[is_known]
    if is_date:
        labels, places = _by_period(known)
    elif categories is None and len(np.unique(known)) > _MOST:
        labels, places = _in_bins(known)
    else:
        found, places = np.unique(known, return_inverse=True)
        labels = [f"{value:.12g}" if categories is None else categories[int(value)] for value in found]
    if len(labels) > _MOST:
        raise InputError(f"by is {name!r}, with {len(labels):,} values. Group them into at most {_MOST} first.")
    members = np.full(len(values), len(labels))
    members[is_known] = places
    return labels + [BLANK] * (not is_known.all()), members


def _by_period(days: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Goes by month or, if those are too many, by year."""
    dates = np.floor(days).astype(np.int64).astype("M8[D]")
    unit = "M8[M]" if len(np.unique(dates.astype("M8[M]"))) <= _MOST else "M8[Y]"
    periods, places = np.unique(dates.astype(unit), return_inverse=True)
    return list(map(str, periods)), places


def _in_bins(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Cuts at about the quintiles. Where most values are one, such as 0, that has a bin and the rest are cut."""
    found, counts = np.unique(values, return_counts=True)
    commonest = counts.argmax()
    is_heaped = counts[commonest] > len(values) / _BINS
    spread = values[values != found[commonest]] if is_heaped else values
    bins = max(2, round(_BINS * len(spread) / len(values)))
    cuts = np.quantile(spread, np.arange(1, bins) / bins, method="lower")
    if is_heaped:
        cuts = np.append(cuts, found[max(0, commonest - 1) : commonest + 1])
    ends = np.unique([*cuts, found[-1]])
    starts = found[np.append(0, np.searchsorted(found, ends[:-1], "right"))]
    digits = next((x for x in range(4, 17) if len({f"{y:.{x}g}" for y in ends}) == len(ends)), 17)

    def show(value: float) -> str:
        return np.format_float_positional(value, digits, fractional=False, trim="-")

    labels = [
        show(low) if low == high else f"{show(low)} to {show(high)}" for low, high in zip(starts, ends, strict=True)
    ]
    return labels, np.searchsorted(ends, values)
