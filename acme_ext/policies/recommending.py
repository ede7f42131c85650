"""What a policy would do for each row of a table that is no log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import tree

from acme_ext.data.frozen import Nest
from acme_ext.data.notes import Notes, listing
from acme_ext.data.parsing.columns import features, legal
from acme_ext.data.parsing.roles.names import assign_roles
from acme_ext.data.schema import LEGAL, Feature, Label, Schema
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError
from acme_ext.policies.io import batches, columns
from acme_ext.policies.io.naming import keep_legal
from acme_ext.policies.io.outputs import OutputError
from acme_ext.trees.columns import action_text, find_action


class Recommender(Protocol):
    """What a policy knows of the tables that it can answer for."""

    schema: Schema | None
    actions: Sequence[Label] | None
    takes_table: bool
    goes_by_position: bool
    advantages: Callable[[Nest], Any] | None


def observations(
    policy: Recommender, frame: pd.DataFrame, names: Sequence[str] | None
) -> tuple[Nest, np.ndarray | None]:
    """Returns the rows as the policy takes them, and the actions that each allows if the table says."""
    table = Table.from_frame(frame)
    schema = policy.schema
    if lacking := [name for name in names or () if name not in table.columns]:
        raise columns.ColumnError(f"is to be given {listing(lacking)}, but the table has {listing(table.columns, 30)}")
    mask = _legal(table, schema, policy.actions)
    if policy.takes_table and (names is not None or not policy.goes_by_position):
        return frame if names is None else frame[list(names)], mask
    if schema is not None and names is None and not (schema.features and columns.is_generic(schema)):
        return schema.with_mask(columns.from_table(table, schema), mask), mask
    if not (
        chosen := assign_roles(list(table.columns), {"observation": names} if names else {}, Notes()).get("observation")
    ):
        raise columns.ColumnError(
            f"knows no columns by name. List its features in order, from {listing(table.columns, 30)}, as `columns`"
        )
    if policy.takes_table:
        return frame[list(chosen)], mask
    if schema is not None and any(map(_holds_text, schema.features)):
        return schema.with_mask(columns.from_table(table, schema), mask), mask
    arrays = features.gather(table, chosen, {})
    if schema is None:
        return arrays, mask
    source = Schema(features.describe(table.slice(0, 1024, chosen), chosen, {}, {}))
    return schema.with_mask(columns.view(source, schema)[0](arrays), mask), mask


def joined(results: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Returns the outputs for all parts of a table as one, and refuses any row without an action."""
    if any(not result.ndim for result in results) or len(choices := np.concatenate(results)) != rows:
        raise OutputError(f"returned shape {list(results[0].shape)} for {rows} rows", "Return one action a row.")
    if (blank := np.flatnonzero(pd.isna(choices).reshape(rows, -1).any(axis=1))).size:
        raise OutputError("returned a blank", "Make it return an action for every row.", int(blank[0]))
    return choices


def as_series(
    policy: Recommender, choices: np.ndarray, labels: Sequence[Label] | None, draws: bool, frame: pd.DataFrame
) -> pd.Series:
    """Returns indices as the labels that they stand for, and several numbers a row as a tuple."""
    values: Any = choices[:, 0] if choices.shape[1:] == (1,) else choices
    if labels is not None:
        values = pd.Series(labels).to_numpy()[values]
    if policy.actions is None and LEGAL in frame and values.dtype == object and values.ndim == 1:
        indices, names = pd.factorize(values)
        keep_legal(indices, legal.read(Table.from_frame(frame[[LEGAL]]), [LEGAL], list(names), by_name=True))
    name = "action" if policy.schema is None else ",".join(policy.schema.action_columns)
    series = pd.Series(values if values.ndim == 1 else list(map(tuple, values.tolist())), frame.index, name=name)
    series.attrs["draws"] = draws
    return series


def with_gains(
    policy: Recommender, actions: pd.Series, choices: np.ndarray, rows: Nest, legal: np.ndarray | None, over: Label
) -> pd.DataFrame:
    """Adds to the actions, whose indices are `choices`, the gain of each over another. An illegal one has none."""
    if policy.advantages is None or policy.actions is None:
        raise columns.ColumnError("has no expected gains. Train it with --algorithm=fqi, tree, fpi or constant")
    reference = find_action("gain_over", over, policy.actions)
    parts = (
        tree.map_structure(lambda leaf, part=part: leaf[part.start : part.stop], rows) for part in batches.chunks(rows)
    )
    gains = np.concatenate([policy.advantages(part) for part in parts]).astype(float)
    gains = np.where(True if legal is None else legal > 0, gains - gains[:, [reference]], np.nan)
    others = {f"gain_{action_text(x)}": gains[:, place] for place, x in enumerate(policy.actions) if place != reference}
    frame = actions.to_frame().assign(gain=gains[np.arange(len(gains)), choices], **others)
    frame.attrs = actions.attrs
    return frame


def _holds_text(feature: Feature) -> bool:
    """Returns whether its categories are a log's words or codes, and not just an environment's numbers."""
    return not all(label.isdecimal() and label == str(int(label)) for label in feature.categories or ())


def _legal(table: Table, schema: Schema | None, labels: Sequence[Label] | None) -> np.ndarray | None:
    if labels is None:
        return None
    if schema is not None and schema.legal_columns:
        if lacking := [name for name in schema.legal_columns if name not in table.columns]:
            raise columns.ColumnError(f"needs {listing(lacking)}, to know which actions are allowed. Add that")
        mask = legal.read(table, schema.legal_columns, labels, schema.lists_legal_names)
    elif LEGAL in table.columns:
        mask = legal.read(table, [LEGAL], labels, legal.lists_names(table, [LEGAL], labels, np.full(1, np.nan)))
    else:
        return None
    if not mask.any(axis=1).all():
        raise InputError(f"No action is allowed in {table.locate(int(mask.any(axis=1).argmin()))}. Leave that row out.")
    return mask
