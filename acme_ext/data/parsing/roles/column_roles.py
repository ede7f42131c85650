"""How a log's columns are to be read, which their names and the user's options settle."""

from __future__ import annotations

import dataclasses

from acme_ext.data.episodes import Reading
from acme_ext.data.notes import Notes
from acme_ext.data.options import Options, ResetRows
from acme_ext.data.parsing.roles import infos, proposal
from acme_ext.data.parsing.roles.names import END_FLAGS, Roles, assign_roles, role_of
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError

_MARK_CUTS = frozenset({"episode", "episode_start", "step", "truncated", "done"})


@dataclasses.dataclass(frozen=True)
class ColumnRoles:
    """What holds for every row of a log.

    Attributes:
      roles: The columns of each role that the log fills.
      ignored: The other columns.
      given: The roles that the user filled, or left empty on purpose.
      time_limit: The user's.
      reset_rows: The user's.
    """

    roles: Roles
    ignored: tuple[str, ...]
    given: frozenset[str]
    time_limit: int | None
    reset_rows: ResetRows | None

    @classmethod
    def of(cls, table: Table, options: Options, notes: Notes) -> ColumnRoles:
        """Returns the roles in a log that begins with the table."""
        roles = assign_roles(list(table.columns), options.columns or {}, notes)
        given = frozenset(filter(None, map(role_of, options.columns or {})))
        used = {name for role, names in roles.items() if role != "extra" for name in names}
        ignored = [name for name in table.columns if name not in used]
        if "truncated" not in {*roles, *given} and (name := infos.find(table, ignored)):
            roles["truncated"] = (name,)
            ignored.remove(name)
        needed = ["observation"] * bool(ignored and "observation" not in given) + ["action", "reward"]
        if missing := [role for role in needed if role not in roles]:
            raise proposal.missing_roles(table, roles, missing, {*roles, *given})
        if (reward := roles["reward"][0]) in table.merged:
            raise InputError(
                f"Column {reward!r} has cells that are merged over several rows, so it is unclear whether each step "
                "earned that reward or all of them together. Unmerge them, and give each row its own."
            )
        if "observation" not in roles:
            notes.add("The log has no features, so every observation is one 0.")
        unused = tuple(name for name in ignored if name not in roles.get("extra", ()))
        return cls(roles, unused, given, options.time_limit, options.reset_rows)

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    @property
    def has_flags(self) -> bool:
        return bool(self.roles.keys() & END_FLAGS)

    @property
    def has_probs(self) -> bool:
        return bool(self.roles.keys() & {"action_prob", "action_log_prob", "treatment_prob"})

    @property
    def has_ids(self) -> bool:
        return "episode" in self or "episode_start" in self

    @property
    def marks_episodes(self) -> bool:
        """Whether the log has ids, steps or flags."""
        return self.has_ids or self.has_flags or "step" in self

    @property
    def is_decisions(self) -> bool:
        """Whether nothing marks episodes, so that each row is one."""
        return not (self.marks_episodes or self.time_limit)

    @property
    def clocks(self) -> dict[str, str]:
        """The columns that order the rows, by role."""
        return {} if self.is_decisions else {x: ",".join(self.roles[x]) for x in ("step", "time") if x in self}

    @property
    def counts_steps(self) -> bool:
        """Whether the clock may be taken to count steps, which shows copies and gaps."""
        return "step" in self or ("time" in self.clocks and "step" not in self.given)

    @property
    def unmarked_limit(self) -> int | None:
        """The time limit if nothing in the log marks it, so that a run of rows may hold several episodes."""
        return None if self.roles.keys() & _MARK_CUTS else self.time_limit

    @property
    def flags_tell(self) -> bool:
        """Whether the flags tell a cut from a true end."""
        return "truncated" in self or {"terminated", "done"} <= self.roles.keys()

    @property
    def names_true_ends(self) -> bool:
        """Whether the user said which column marks the true ends."""
        return "terminated" in self and "terminated" in self.given

    def reading(self, notes: Notes) -> Reading:
        """Returns the account that a dataset keeps."""
        problems = (x for x in notes.problems if x.kind != "unknown_starts" or "episode_start" not in self.given)
        return Reading(tuple(self.roles.items()), self.ignored, tuple(notes.messages), tuple(problems))
