"""What a user may say about how to read a log."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from acme_ext.data import limits
from acme_ext.data.dataset import Dataset
from acme_ext.data.parsing.roles.names import FILE_COLUMN
from acme_ext.errors import InputError, check_choice

Columns = Mapping[str, str | Sequence[str]]
ActionType = Literal["discrete", "continuous"]
ResetRows = Literal["drop", "keep"]


@dataclasses.dataclass(frozen=True)
class Options:
    """The options of `load_dataset`, checked."""

    columns: Columns | None = None
    time_limit: int | None = None
    action_type: ActionType | None = None
    num_actions: int | None = None
    date_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    reset_rows: ResetRows | None = None
    action_labels: tuple[Any, ...] | None = None  # Only a file gives them.
    keep_unlisted: bool = False  # Only a job asks for it.

    def __post_init__(self) -> None:
        if self.columns is not None and not isinstance(self.columns, Mapping):
            raise InputError(f"columns maps roles to names, as in {{'reward': 'profit'}}, but is {self.columns!r}.")
        for name, value in (("time_limit", self.time_limit), ("num_actions", self.num_actions)):
            if value is not None and (not isinstance(value, numbers.Integral) or value < 1):
                raise InputError(f"--{name} must be a whole number of at least 1, but is {value!r}.")
        limits.check_actions(self.num_actions or 0)
        if self.date_format is not None and "%" not in str(self.date_format):
            raise InputError(f"--date_format spells a date as in %d/%m/%Y, but is {self.date_format!r}.")
        check_encoding(self.encoding)
        if self.reset_rows is not None:
            check_choice("reset_rows", self.reset_rows, ResetRows)
        if self.action_type not in (None, "discrete", "continuous"):
            raise InputError(f"--action_type must be discrete or continuous, but is {self.action_type!r}.")
        if self.action_type == "continuous" and self.num_actions is not None:
            raise InputError(
                "--num_actions counts discrete actions, but --action_type is continuous. Drop one of them."
            )

    @property
    def names_files(self) -> bool:
        """Whether a role is given the name of each row's file."""
        return any(FILE_COLUMN in str(names) for names in (self.columns or {}).values())

    def over(self, settled: Mapping[str, Any]) -> Options:
        """Fills what the user left open with what a file settles."""
        options = dataclasses.replace(self, columns={**settled.get("columns", {}), **(self.columns or {})})
        if self.action_type or self.num_actions:
            return options
        actions: dict[str, Any] = {x: settled.get(x) for x in ("action_type", "num_actions", "action_labels")}
        return dataclasses.replace(options, **actions)

    def check_idle(self, log: Dataset) -> None:
        """Refuses options that would change a log which has been read already."""
        if (
            self.columns
            or self.time_limit
            or self.date_format
            or self.sheet
            or self.encoding
            or self.reset_rows
            or self.action_type not in (None, _action_type(log))
            or self.num_actions not in (None, log.num_actions)
        ):
            raise InputError(
                "A Dataset has been read already, so options such as columns and time_limit cannot "
                "change it. Pass them to the load_dataset call that reads the log."
            )

    def apply_to_saved(self, log: Dataset) -> Dataset:
        """Holds the options against what a saved log says of itself. Only the number of discrete actions can change."""
        actual = _action_type(log)
        if (self.action_type or ("discrete" if self.num_actions else actual)) != actual:
            raise InputError(f"The log was saved with {actual} actions. Leave out --action_type and --num_actions.")
        if self.time_limit is not None and (longest := log.episode_lengths.max()) > self.time_limit:
            raise InputError(
                f"--time_limit is {self.time_limit}, but an episode has {longest} steps. "
                "Leave it out: the log marks its cuts."
            )
        return dataclasses.replace(log, num_actions=self.num_actions) if self.num_actions else log


def check_encoding(name: str | None) -> None:
    """Refuses a name under which Python knows no encoding of text."""
    try:
        "a".encode("utf-8" if name is None else name)
    except (LookupError, TypeError):
        raise InputError(f"--encoding is {name!r}. Give one such as utf-8, cp1252, cp1251 or shift_jis.") from None


def _action_type(log: Dataset) -> ActionType:
    return "continuous" if log.num_actions is None else "discrete"
