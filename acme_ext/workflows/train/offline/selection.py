"""What `auto` tried and chose, and its forms as text and as `selection.json`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acme_ext._utils import files
from acme_ext.errors import InputError, StorageError
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.workflows.evaluate.report import PolicyReport, decimals, table

FORMAT_VERSION = 1
FILE = "selection.json"


@dataclasses.dataclass(frozen=True)
class Trial:
    """One candidate.

    Attributes:
      algorithm: Its name.
      settings: Its hyperparameters.
      gain: Its cross-validated value less the logging policy's, or None if it diverged or missed a limit. The best of
        several is flattered by luck.
      warnings: The codes of any reasons why that figure is void.
    """

    algorithm: str
    settings: Mapping[str, Any]
    gain: Estimate | None
    warnings: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The algorithm and what tells it from others of that name, as flags."""
        if (action := self.settings.get("action")) is not None:
            return f"{self.algorithm} --action={action}"
        caution = self.settings.get("conservative_weight")
        return self.algorithm if caution is None else f"{self.algorithm} --conservative_weight={caution:g}"


@dataclasses.dataclass(frozen=True)
class Selection:
    """The `trials`, and the place among them of the one that was `chosen`. Printing it gives a table."""

    trials: tuple[Trial, ...]
    choice: int

    @property
    def chosen(self) -> Trial:
        """The one that was then trained on all the episodes that are not held out."""
        return self.trials[self.choice]

    @classmethod
    def read(cls, folder: Path) -> Selection:
        """Reads that of a run."""
        if not (path := folder.expanduser() / FILE).is_file():
            raise InputError(f"{folder} has no {FILE}. Give the --out of a run of --algorithm=auto.")
        stored = files.read_json(path, format_version=FORMAT_VERSION)

        def trial(gain: dict[str, Any] | None, warnings: list[str], **rest: Any) -> Trial:
            estimate = None if gain is None else Estimate(gain["value"], tuple(gain["interval"]))
            return Trial(**rest, gain=estimate, warnings=tuple(warnings))

        try:
            return cls(tuple(trial(**each) for each in stored["trials"]), stored["choice"])
        except (KeyError, TypeError) as error:
            raise StorageError(f"{path} is damaged ({error!r}). Restore it, or train in another folder.") from error

    def write(self, folder: Path | None) -> None:
        """Keeps it in the run's folder, if there is one."""
        if folder is not None:
            files.write_json(folder / FILE, {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)})

    def doubt(self, held_out: PolicyReport | None) -> str | None:
        """Says so, unless the held-out episodes show that the chosen policy beats the logging policy."""
        if held_out is not None and held_out.decision == "better":
            return None
        if self.chosen.settings.get("limits"):  # The logging policy may spend far more, so it is no advice to keep it.
            return "Nothing shows that a policy within the limits earns more than the logging policy, which had none."
        is_worse = held_out is not None and held_out.decision == "worse"
        if is_worse or not any(trial.gain and trial.gain.value > 0 for trial in self.trials):
            return "No policy was found that beats the logging policy. Keep that, or log more, with more exploration."
        if held_out is None:
            return "No episodes were held out, so nothing shows that the new policy beats the logging policy."
        message = "The held-out episodes do not show that the new policy beats the logging policy."
        return f"{message} {held_out.next_step}" if held_out.next_step else message

    def __str__(self) -> str:
        show = f"{{:+.{decimals([end for x in self.trials if x.gain for end in x.gain.interval])}f}}".format
        rows = [["", "tried", "cross-validated gain", "95% interval", "warnings"]]
        for place, trial in enumerate(self.trials):
            gain = [show(trial.gain.value), " to ".join(map(show, trial.gain.interval))] if trial.gain else ["", ""]
            rows.append(["chosen" * (place == self.choice), trial.label, *gain, " ".join(trial.warnings)])
        return table(rows, left=(0, 1, 4))
