"""What the training loops share: resuming, saving, stopping, curves and progress."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import sonnet as snt
from acme.utils import counting

from acme_ext.errors import DivergenceError, InputError, StorageError
from acme_ext.saving import Snapshotter
from acme_ext.saving.guarded import GuardedCheckpointer
from acme_ext.workflows.runtime import stopping
from acme_ext.workflows.runtime.progress import progress_bar
from acme_ext.workflows.runtime.run_folder import write_schema
from acme_ext.workflows.train.curves import Curves
from acme_ext.workflows.train.testing import Testing

Row = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    """How long training goes on, and how it is kept and shown."""

    folder: Path | None
    steps: int
    checkpoint_interval_minutes: float = math.inf
    tensorboard: bool = False
    progress: bool = False
    logger: Any = None
    testing: Testing = dataclasses.field(default_factory=Testing)

    def lasting(self, steps: int) -> Run:
        """Returns the same run with another length."""
        return dataclasses.replace(self, steps=steps)

    def drive(
        self,
        advance: Callable[[int], Row],
        counter: counting.Counter,
        state: Mapping[str, Any],
        policy: snt.Module,
        salvage: Callable[[], Row | None] = lambda: None,
    ) -> None:
        """Resumes if there is a checkpoint, and calls `advance` until `counter` has counted all the steps.

        A row is written before the checkpoint that counts it, and that before its snapshot. Wherever the process dies,
        the next one therefore has only to drop the rows past its checkpoint.

        Args:
          advance: Trains a little from the given step, and returns a row of the learning curve.
          counter: Counts `steps`.
          state: What else a checkpoint must hold.
          policy: The network to snapshot.
          salvage: After `advance` has raised, may make its work fit to save and return the row for it. Otherwise a
            state from before that call is saved.
        """
        saving = self.folder is not None
        options: dict[str, Any] = {"directory": self.folder, "time_delta_minutes": self.checkpoint_interval_minutes}
        checkpointer = GuardedCheckpointer({**state, "counter": counter}, enable_checkpointing=saving, **options)
        snapshotter = Snapshotter({"policy": policy} if saving else {}, **options)
        self._announce(done := counter.get_counts().get("steps", 0))

        if self.folder is not None:
            write_schema(self.folder, policy.schema)

        def record(row: Row) -> int:
            steps = counter.get_counts().get("steps", 0)
            curves.write({"steps": steps, **row})
            if "episode_return" in row:
                bar.set_postfix_str(f"return {row['episode_return']:.4g}", refresh=False)
            bar.update(steps - bar.n)
            return steps

        with contextlib.ExitStack() as stack:
            curves = stack.enter_context(Curves(self.folder, done, self.tensorboard, self.logger))
            bar = stack.enter_context(progress_bar("training", self.steps, self.progress, done))
            stack.enter_context(stopping.deferred())
            try:
                while done < self.steps:
                    stopping.check()
                    done = record(advance(done))
                    if done >= self.steps:
                        checkpointer.save(force=True)
                    elif snapshotter.is_due():  # Its clock restarts last, so slow saves still leave time to train.
                        checkpointer.save(force=True)
                        snapshotter.save(force=True)
                    else:
                        checkpointer.hold(force=stopping.is_asked())
            except (DivergenceError, StorageError):
                raise
            except BaseException:
                if (row := salvage()) is not None:
                    record(row)
                    checkpointer.hold(force=True)
                if checkpointer.save_held():
                    snapshotter.save(force=True)
                    print(f"\nSaved in {self.folder}. The same command resumes there.", file=sys.stderr)
                raise
            checkpointer.check_weights()  # Also where nothing is saved.
            snapshotter.save(force=True)

    def _announce(self, done: int) -> None:
        """Says from where the run resumes, and refuses to undo what the folder holds."""
        if done > self.steps:
            raise InputError(
                f"{self.folder} has trained for {done} steps. Give --steps={done} or more, or another folder."
            )
        if done:
            print(f"Resuming from step {done}.", file=sys.stderr)
        elif self.folder is not None and (snapshot := self.folder / "snapshots" / "policy").exists():
            raise InputError(
                f"{self.folder} holds a policy, but no checkpoint to go on from. "
                f"Choose another folder, or delete {snapshot} to train it again."
            )
