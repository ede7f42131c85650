"""How a log's columns are to be read, which their names and the user's options settle."""

from __future__ import annotations

import dataclasses

from acme_ext.data.dataset import Reading
from acme_ext.data.notes import Notes
from acme_ext.data.options import Options
from acme_ext.data.steps import boundaries, infos
from acme_ext.data.tables.roles import Roles, assign_roles, role_of
from acme_ext.data.tables.table import Table


@dataclasses.dataclass(frozen=True)
class Plan:
    """What holds for every row of a log.

    Attributes:
      roles: The columns of each role that the log fills.
      ignored: The other columns.
      given: The roles that the user filled, or left empty on purpose.
      time_limit: The user's.
    """

    roles: Roles
    ignored: tuple[str, ...]
    given: frozenset[str | None]
    time_limit: int | None

    @classmethod
    def of(cls, table: Table, options: Options, notes: Notes) -> Plan:
        """Returns the plan for a log that begins with the table."""
        roles = assign_roles(list(table.columns), options.columns or {}, notes)
        given = frozenset(map(role_of, options.columns or {}))

        def ignored() -> tuple[str, ...]:
            used = {name for names in roles.values() for name in names}
            return tuple(name for name in table.columns if name not in used)

        if "truncated" not in {*roles, *given} and (name := infos.find(table, ignored())):
            roles["truncated"] = (name,)
        return cls(roles, ignored(), given, options.time_limit)

    @property
    def is_decisions(self) -> bool:
        """Whether nothing marks episodes, so that each row is one."""
        return not (boundaries.marks_episodes(self.roles) or self.time_limit)

    @property
    def unmarked_limit(self) -> int | None:
        return boundaries.unmarked_limit(self.roles, self.time_limit)

    @property
    def flags_tell(self) -> bool:
        """Whether the flags tell a cut from a true end."""
        return "truncated" in self.roles or {"terminated", "done"} <= self.roles.keys()

    @property
    def names_true_ends(self) -> bool:
        """Whether the user said which column marks the true ends."""
        return "terminated" in self.roles and "terminated" in self.given

    def reading(self, notes: Notes) -> Reading:
        """Returns the account that a dataset keeps."""
        return Reading(tuple(self.roles.items()), self.ignored, tuple(notes.messages), tuple(notes.problems))
