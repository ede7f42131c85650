"""The one in-memory form of a log."""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING, Any

from acme_ext.data import validation
from acme_ext.data.episodes import Episodes
from acme_ext.data.schema import as_tuples, infer
from acme_ext.data.storage import writing
from acme_ext.data.storage.fingerprint import Fingerprint
from acme_ext.data.truncation import completion

if TYPE_CHECKING:
    import tensorflow as tf


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset(Episodes):
    """An immutable log of N transitions in E episodes.

    Construction checks the arrays and copies them, unless they come from another dataset.

    Attributes:
      observations: Arrays `[N, ...]`, in the log's own units and types. A blank is NaN. Categories are columns of 0
        and 1 or, where there are over 256, one column of their positions.
      actions: int32 `[N]` counted from 0, or float32 `[N, K]`.
      rewards: float64 `[N]`.
      next_observations: Like `observations`.
      episode_lengths: Integers `[E]`, which sum to N.
      terminated: Booleans `[E]`. The other episodes were truncated: cut short, with rewards still to come.
      action_probs: The logging policy's probability or density of each action `[N]`, if the log has it.
      num_actions: The number of discrete actions, or `None` for continuous ones.
      action_labels: What the log calls each discrete action, where that is not its number.
      observation_labels: Each array that holds categories, such as `observation` or `observation/gear`, paired with
        the names of the columns that a policy sees, such as `speed`, `gear=high` and `gear=low`.
      durations: How long each step lasts `[N]`. What follows a step of duration d is discounted by γ^d.
      step_discounts: The environment's own discount after each step `[N]`, by which γ is multiplied.
      sample_weights: How many of the population each step's episode stands for, float64 `[N]`.
      clusters: A number that is the same in the steps of episodes which share their luck, int64 `[N]`.
      times: The calendar time of each step, float64 `[N]`: days since 1970 for dates, or else the log's own numbers.
      ids: A number for the id of each step's episode `[N]`, by which another export of it is recognised.
      extras: Further columns `[N, ...]` by name, which play no part in the steps. A category is its number.
      cut_steps: The steps that are no transitions, because the log does not say where they led.
      schema: What the numbers stand for. By default, and where it does not fit them, they are unnamed.
      reading: How the log was read.
    """

    def __post_init__(self) -> None:
        labels = tuple((name, tuple(columns)) for name, columns in self.observation_labels or ())
        vars(self).update(
            validation.converted(self, self.num_actions),
            num_actions=None if self.num_actions is None else int(self.num_actions),
            action_labels=None if self.action_labels is None else as_tuples(tuple(self.action_labels)),
            observation_labels=labels or None,
        )
        validation.check(self)
        vars(self)["cut_steps"] = validation.checked_cuts(self.cut_steps, self) if self.cut_steps else None
        schema = self.schema
        if schema is None or not schema.fits(self.observations):
            schema = infer(self.observations, self.observation_labels)
        for steps in (self, self.cut_steps) if self.cut_steps else (self,):
            schema = schema.noting_blanks(steps.observations)
        actions = None if self.num_actions is None else self.action_labels or tuple(range(self.num_actions))
        vars(self)["schema"] = dataclasses.replace(schema, actions=actions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Dataset.__init__(self, **state)  # A copy, or a dataset sent to another process, is frozen too.

    def fingerprint(self) -> str:
        """Returns a SHA-256 digest of the contents. File names, column names and notes play no part."""
        return Fingerprint().add(self).hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes Parquet that `load_dataset` reads back exactly, or CSV if the name ends in `.csv`. It is atomic."""
        writing.write(self, [self], path, writing.optional_arrays(self))

    def as_tf_dataset(self, batch_size: int = 256, *, seed: int = 0, discount: float | None = None) -> tf.data.Dataset:
        """Returns endless batches of `acme.types.Transition`, drawn with replacement, by any sample weights.

        Batch `i` depends on `(seed, i)` alone. Rewards and discounts are float32; the rest follows the specs.
        Cut steps are among them. A log with durations needs the `discount` that the learner will apply.
        """
        from acme_ext.data import tf_batches  # It imports TensorFlow.

        log = completion.complete(self, discount).log
        return tf_batches.from_rows(completion.transitions(log), batch_size, seed, log.sample_weights)
