"""What a policy would do for each row of a table that is no log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from acme_ext.data.frozen import Nest
from acme_ext.data.notes import Notes, listing
from acme_ext.data.schema import LEGAL, Label, Schema
from acme_ext.data.steps import features, legal
from acme_ext.data.tables.roles import assign_roles
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError
from acme_ext.policies import columns

if TYPE_CHECKING:
    from acme_ext.policies.policy import Policy


def observations(policy: Policy, frame: pd.DataFrame, names: Sequence[str] | None) -> tuple[Nest, np.ndarray | None]:
    """Returns the rows as the policy takes them, and the actions that each allows if the table says."""
    table, schema = Table.from_frame(frame.reset_index(drop=True)), policy.schema
    mask = _legal(table, schema, policy.actions)
    if policy.takes_table:
        return frame if names is None else frame[list(names)], mask
    if schema is not None and names is None and not columns.is_generic(schema):
        return schema.with_mask(columns.from_table(table, schema), mask), mask
    if not (
        chosen := assign_roles(list(table.columns), {"observation": names} if names else {}, Notes()).get("observation")
    ):
        raise columns.ColumnError(
            f"knows no columns by name. List its features in order, from {listing(table.columns, 30)}, as `columns`"
        )
    if schema is not None and any(each.categories and not each.categories[0].isdecimal() for each in schema.features):
        return schema.with_mask(columns.from_table(table, schema), mask), mask
    arrays = features.gather(table, chosen, {})
    if schema is None:
        return arrays, mask
    source = Schema(features.describe(table.slice(0, 1024, chosen), chosen, {}, {}))
    return schema.with_mask(columns.view(source, schema)[0](arrays), mask), mask


def as_series(policy: Policy, choices: np.ndarray, draws: bool, index: pd.Index) -> pd.Series:
    """Returns indices as the labels that they stand for, and several numbers a row as a tuple."""
    values: Any = choices[:, 0] if choices.shape[1:] == (1,) else choices
    if policy.actions is not None:
        values = pd.Series(policy.actions).to_numpy()[values]
    name = "action" if policy.schema is None else ",".join(policy.schema.action_columns)
    series = pd.Series(values if values.ndim == 1 else list(map(tuple, values.tolist())), index, name=name)
    series.attrs["draws"] = draws
    return series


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
