"""Writes what a policy would do for each row of a file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from acme_ext._utils import files
from acme_ext.data.formats import joining
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.sources import Source
from acme_ext.data.formats.text import delimited
from acme_ext.data.options import check_encoding
from acme_ext.data.tables import cells
from acme_ext.errors import InputError
from acme_ext.policies import load_policy
from acme_ext.policies.io.outputs import PolicyOutput
from acme_ext.policies.loading import PolicySpec
from acme_ext.policies.policy import PolicyInput


def recommend(
    policy: PolicySpec,
    data: files.PathLike,
    out: files.PathLike,
    *,
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    seed: int = 0,
    policy_input: PolicyInput = "array",
    policy_output: PolicyOutput | None = None,
    policy_actions: Sequence[str] | None = None,
    gain_over: str | None = None,
) -> pd.Series:
    """Writes a table as CSV, with the policy's action in a last column, and returns those actions.

    Args:
      policy: Anything that `load_policy` reads.
      data: A table in any format that a log may have.
      out: The CSV file.
      columns: The features in order, for a policy that knows no names.
      sheet: The sheet to read in a workbook that has several.
      encoding: That of a text file, where the one that was detected is wrong.
      seed: Decides the draws of a random policy.
      policy_input: Whether a function takes NumPy arrays, or the table as a DataFrame.
      policy_output: What the policy returns, where that does not show.
      policy_actions: The actions that a model's classes 0, 1, ... stand for, where it has no names for them.
      gain_over: An action, such as doing nothing, against which to add the expected gain of each of the others.
    """
    target, source = Path(out).expanduser(), Path(data).expanduser()
    if target.is_dir() or target.resolve() == source.resolve():
        raise InputError(f"--out={os.fspath(out)} is a folder, or the table itself. Name a new CSV file.")
    check_encoding(encoding)
    table = _read(Source(data, sheet, encoding))
    texts = _as_written(File(source, given_encoding=encoding), table)
    loaded = load_policy(policy, policy_input=policy_input, policy_output=policy_output, policy_actions=policy_actions)
    for feature in loaded.schema.features if loaded.schema else ():
        if feature.categories and feature.name in table:  # Alone, a code such as NA looks like a blank.
            table[feature.name] = texts[feature.name].where(
                texts[feature.name].isin(feature.categories), table[feature.name]
            )
    found = loaded.recommend(table, columns=columns, seed=seed, gain_over=gain_over)
    answers = found.to_frame() if isinstance(found, pd.Series) else found
    actions = answers.iloc[:, 0]
    parts = pd.DataFrame(actions.tolist())
    names = str(actions.name).split(",") if parts.shape[1] > 1 else [str(actions.name)]
    names = names if len(names) == parts.shape[1] else [f"{actions.name}_{index}" for index in parts]
    parts = pd.concat([parts.set_axis(names, axis=1), answers.iloc[:, 1:]], axis=1)
    parts.columns = [f"recommended_{name}" if name in table else name for name in parts]
    written = pd.concat([texts, parts], axis=1).astype(object).rename(columns=files.as_cell)
    written[:] = np.frompyfunc(files.as_cell, 1, 1)(written.to_numpy())
    with files.atomic_file(target) as partial:
        written.to_csv(partial, index=False)
    return actions


def _read(source: Source) -> pd.DataFrame:
    with contextlib.closing(source):
        table = joining.join(list(source))
    frame = pd.DataFrame({name: cells.plain(column).to_pandas() for name, column in table.columns.items()})
    for name, column in frame.items():  # Where a file has thousands separators, its numbers are still text.
        if (
            not table.typed
            and pd.api.types.is_string_dtype(column.dropna())
            and not column.str.match(r"0\d|\d{16}").any()
        ):
            with contextlib.suppress(ValueError):
                frame[name] = pd.to_numeric(column)
    return frame


def _as_written(file: File, table: pd.DataFrame) -> pd.DataFrame:
    """Returns the cells to copy into the result. An id such as `12E3` must not come back as a number."""
    if file.path.is_file() and file.path.suffix.lower() in (".csv", ".tsv", ".txt"):
        texts = delimited.as_written(file).to_pandas().dropna(how="all").reset_index(drop=True)
        if len(texts) == len(table) and list(texts) == list(table):
            return texts
    return table.convert_dtypes(convert_string=False)
