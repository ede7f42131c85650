"""The `Policy` type, and how it is run over a log."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pyarrow as pa
from dm_env import specs
from tree import map_structure

from acme_ext._utils.source import describe_exception, has_parameter
from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.data.schema import LEGAL, Label, Schema, infer
from acme_ext.data.tables import cells
from acme_ext.errors import InputError, InputWarning, check_choice
from acme_ext.policies.budget import Budget
from acme_ext.policies.io import batches, columns, memory, outputs
from acme_ext.policies.io.naming import Naming, are_bare_numbers, check_classes, keep_legal, name_classes
from acme_ext.trees import sql, words
from acme_ext.trees.nodes import Node

if TYPE_CHECKING:
    import pandas as pd

PolicyInput = Literal["array", "table"]
"""What a function takes."""

CONTINUOUS_DRAWS = 8
_DISCRETE_DRAWS = 32
_ROWS_TO_PROVE_DETERMINISM = 2048


class Policy:
    """A named rule for choosing actions. `load_policy` makes one from a function, a model, a file or a snapshot.

    Args:
      function: Maps a batch of observations to actions `[B]`, probabilities `[B, A]` or continuous actions `[B, K]`.
        A parameter named `rng` receives a seeded `np.random.Generator`, and one named `legal_actions` the log's.
      name: What messages and reports call the policy.
      policy_output: What it returns, where that does not show.
      policy_input: Whether it takes NumPy arrays, or a DataFrame of the log's own columns.
      schema: That of the log or the environment from which it learned.
      actions: The labels of the indices that it returns, if there is no schema to say.
      training_episodes: Those from which it learned.

    Attributes:
      is_logged: Whether this stands for the policy that wrote the log, which has no function to run.
      remembers: Whether its actions depend on earlier observations too.
      goes_by_position: Whether it may take one of the log's columns for another.
      is_classifier: Whether its actions are the classes of another library's model, which may be bare numbers.
      is_exported: Whether it is a model that another framework wrote, whose actions may be in other units.
      is_vouched_for: Whether the user has said that its output is the log's actions.
      column_types: The pandas types that its table's columns had in the user's own.
      input_width: How many numbers it takes of each row, if it is a model that says so.
      log_columns: The columns that it needs of a log, beyond those with a role.
      tree: Its decision tree, if it is one or a constant that `train` made.
      advantages: Maps observations to what each action is expected to earn, up to a constant in each row.
      budget: The limits under which it has just been trained.
    """

    is_logged = False
    remembers = False
    goes_by_position = False
    is_classifier = False
    is_exported = False
    is_vouched_for = False
    input_width: int | None = None
    log_columns: tuple[str, ...] = ()
    tree: Node | None = None
    advantages: Callable[[Nest], Any] | None = None
    budget: Budget | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        *,
        policy_output: outputs.PolicyOutput | None = None,
        policy_input: PolicyInput = "array",
        schema: Schema | None = None,
        actions: Sequence[Label] | None = None,
        training_episodes: memory.Episodes | None = None,
    ) -> None:
        if policy_output is not None:
            check_choice("policy_output", policy_output, outputs.PolicyOutput)
        self.name = name
        self.schema = schema
        self.training_episodes = training_episodes
        self.actions = actions if schema is None else schema.actions
        self.takes_table = check_choice("policy_input", policy_input, PolicyInput) == "table"
        self._function = function
        self._policy_output = policy_output
        self._takes = {parameter for parameter in ("rng", LEGAL) if has_parameter(function, parameter)}
        self._naming = Naming(self.actions, None, policy_output)
        self.column_types: Mapping[str, Any] = {}
        self._log: Schema | None = None
        self._view: columns.View | None = None
        self._added_columns = 0

    def __repr__(self) -> str:
        return f"Policy({self.name!r})"

    def __call__(self, observations: Nest, rng: np.random.Generator | None = None) -> np.ndarray:
        """Returns the function's output for a batch, as an array. `distribution` also checks and interprets it."""
        rng = np.random.default_rng(rng)
        with self._explaining():
            return outputs.to_array(self._run(observations, rng), rng)

    def renamed(self, name: str) -> Self:
        """Returns the same policy under another name."""
        policy = copy.copy(self)
        policy.name = name
        return policy

    def with_actions(self, names: Sequence[Label]) -> Self:
        """Returns the policy with its classes 0, 1, ... standing for these actions, unless it has names of its own."""
        classes = self.actions or range(len(names))
        if self.schema is not None or not are_bare_numbers(classes):
            return self
        if self._policy_output == "indices":
            raise InputError(
                "policy_actions names the model's classes, and policy_output=indices would count them instead. "
                "Leave out policy_output, and spell the actions as the log does."
            )
        policy = copy.copy(self)
        with self._explaining():
            policy.actions = name_classes(classes, names)
        policy.is_classifier = False
        policy._naming = Naming(policy.actions, None, self._policy_output)
        return policy

    def for_log(self, schema: Schema) -> Policy:
        """Returns the same policy for the observations and the actions of a log, or of an environment."""
        if self.is_classifier and self.actions and schema.actions:
            with self._explaining():
                check_classes(self.actions, schema.actions)
        policy = copy.copy(self)
        by_order = self.goes_by_position and not self.takes_table and not self.is_exported  # A snapshot of format 1.
        kind: Any = (
            "indices" if by_order and self.actions and schema.actions == tuple(range(len(self.actions))) else None
        )
        policy._log = schema
        policy._naming = Naming(self.actions, schema.actions, kind or self._policy_output)
        policy._naming.refuses_flags = self.takes_table and isinstance((schema.actions or [0])[0], str)
        if self.is_exported and (columns.is_generic(schema) or len(schema.features) < 2):
            policy.goes_by_position = False
        own = self.schema
        if not self.takes_table and not (own and own.has_codes):
            layout = columns.for_arrays(schema, self.input_width)
            policy._view = functools.partial(columns.laid_out, schema, layout)
            policy._added_columns = max(0, columns.size(layout) - columns.size(schema))
        if own is not None:
            with self._explaining():
                policy._view, by_position = columns.view(schema, own)
                if own.legal_columns and not schema.legal_columns:
                    raise columns.ColumnError("needs to know the legal actions. Pass --columns=legal_actions=NAME")
            are_anonymous = columns.is_generic(own) and columns.is_generic(schema)
            policy.goes_by_position |= by_position and not are_anonymous
        return policy

    def describe(self) -> str:
        """Returns a decision tree in words."""
        return str(words.Outline.of(*self._as_tree()))

    def to_sql(self, dialect: sql.Dialect) -> str:
        """Returns a decision tree as one expression for the action, in `sqlite`, `postgresql` or `duckdb`."""
        return sql.expression(*self._as_tree(), dialect)

    def _as_tree(self) -> tuple[Node, Schema]:
        if self.tree is None or self.schema is None:
            raise InputError(f"Policy {self.name!r} is no decision tree. Train one with --algorithm=tree.")
        return self.tree, self.schema

    def recommend(
        self,
        table: pd.DataFrame,
        *,
        columns: Sequence[str] | None = None,
        seed: int = 0,
        gain_over: Label | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Returns the action for each row, as the policy's log wrote it.

        Args:
          table: The policy finds its columns by name, and ignores the others.
          columns: The features in order, for a policy that knows no names. By default `obs_0`, `obs_1` and the like.
          seed: Decides the draws of a random policy.
          gain_over: An action, such as doing nothing, against which to give the expected gain of each of the others.

        Returns:
          A Series with the table's index. An action of several parts is a tuple. `attrs["draws"]` says whether the
          actions were drawn at random, or are the only ones that the policy takes. With `gain_over` it is a DataFrame,
          which also has the `gain` of the recommended action, and a column `gain_ACTION` for each other action.

        Raises:
          InputError: A column is missing, or holds a category or a blank that training never had.
        """
        from acme_ext.policies import recommending  # It imports pandas.

        if not _is_frame(table) and cells.exports_arrow(table):
            table = cells.without_views(pa.table(table)).to_pandas()
        if not (_is_frame(table) and len(table)):
            raise InputError("recommend takes a DataFrame, or a table that exports Arrow, with at least one row.")
        rng = np.random.default_rng(seed)
        rows = range(len(table))
        with self._explaining():
            observations, legal = recommending.observations(self, table, columns)
            parts = [rows] if self.takes_table else batches.chunks(observations)
            results = [self._result(observations, part, rng, legal) for part in parts]
            choices = recommending.joined([self._array(result, rng) for result in results], len(rows))
            labels = self.actions
            draws = "rng" in self._takes
            if labels is not None or outputs.holds_scores(choices, self._policy_output):
                labels = labels or tuple(getattr(results[0], "columns", range(choices.shape[1])))
                count = len(labels)
                choices = keep_legal(self._naming.read(choices, len(rows), count, self._policy_output), legal)
                if choices.ndim == 2:
                    draws = draws or bool(choices.max(axis=1).min() < 1)
                    choices = outputs.draw(choices, rng)
            actions = recommending.as_series(self, choices, labels, draws, table)
            if gain_over is None:
                return actions
            return recommending.with_gains(self, actions, choices, observations, legal, gain_over)

    def distribution(
        self, observations: Nest, action_spec: specs.BoundedArray, *, seed: int = 0, once: bool = False
    ) -> np.ndarray:
        """Runs the policy over any number of observations, a chunk at a time.

        Args:
          observations: Arrays `[N, ...]`. They are never written to.
          action_spec: A `DiscreteArray`, or the box of continuous actions.
          seed: Seeds the function's `rng`, and draws from a distribution that it returns.
          once: Whether one draw will do, so that the policy is called only once.

        Returns:
          For discrete actions, float32 probabilities `[N, A]`; those of a function that draws integers are
          frequencies in 32 draws. For continuous actions, float32 samples `[N, M, K]`, where M is 1 if repeated
          calls agree and 8 if not.

        Raises:
          InputError: If the function raises, or returns something other than actions or probabilities.
        """
        rng = np.random.default_rng(seed)
        passes = (self._run_over(observations, action_spec, rng) for _ in itertools.count())
        first = next(passes)
        if not isinstance(action_spec, specs.DiscreteArray):
            return np.stack([first] if once else _draws(first, passes, CONTINUOUS_DRAWS), axis=1)
        if first.ndim == 2:
            return first.astype(np.float32)
        draws = [first] if once else _draws(first, passes, _DISCRETE_DRAWS)
        total = sum(outputs.as_probabilities(draw, action_spec.num_values) for draw in draws)
        return np.asarray(total / len(draws), np.float32)

    def along(self, log: Dataset, action_spec: specs.BoundedArray, seed: int) -> np.ndarray | None:
        """Returns a `distribution` for each row of a log, if that takes more to know than the row's observation."""
        return None

    def start(self, batch_size: int) -> Policy:
        """Returns the policy for so many episodes that begin together. Only one with a state differs from this."""
        return self

    def step(self, observations: Nest, action_spec: specs.BoundedArray, rng: np.random.Generator) -> np.ndarray:
        """Runs the policy once, and returns checked actions `[B]`, probabilities `[B, A]` or actions `[B, K]`."""
        rows = range(batches.size(observations))
        result = self._output(observations, rows, rng)
        return self._interpret([result], [rows], observations, action_spec, from_log=False)[0]

    def has_seen(self, log: Dataset) -> np.ndarray:
        """Returns whether the policy was trained on each episode of the log, and then on each of its lone cut steps."""
        assert self.training_episodes is not None and self._view is not None
        numbers = None
        if (places := self._naming.places) is not None:
            numbers = np.full((log.num_actions or 0) + 1, -1)
            numbers[places] = np.arange(len(places))
        with self._explaining():
            return memory.Episodes.digest(log, self._view, numbers).among(self.training_episodes)

    @contextlib.contextmanager
    def _explaining(self, where: Callable[[int], str] = "row {}".format, from_log: bool = False) -> Iterator[None]:
        try:
            yield
        except columns.ColumnError as error:
            raise InputError(f"Policy {self.name!r} {error}.") from None
        except outputs.OutputError as error:
            place = "" if error.row is None else f" at {where(error.row)}"
            remedy = f"{error.remedy} {error.log_remedy}".strip() if from_log else error.remedy
            raise InputError(f"Policy {self.name!r} {error}{place}. {remedy}") from None

    def _legal(self, batch: Nest) -> np.ndarray | None:
        return batch[LEGAL] if self._log is not None and self._log.legal_columns else None

    def _run(self, batch: Nest, rng: np.random.Generator, legal: np.ndarray | None = None) -> Any:
        """Calls the function on a copy of the batch, in the form that it takes."""
        if _is_frame(batch) and self.takes_table:
            batch = batch.reset_index(drop=True)
        else:
            batch = np.array(batch) if isinstance(batch, list) else map_structure(np.array, batch)
            legal = self._legal(batch) if legal is None else legal
            batch = self._shown(batch, legal)
        options = {"rng": rng, LEGAL: None if legal is None else legal > 0}
        index = batch.index if _is_frame(batch) else None
        result = self._function(batch, **{name: options[name] for name in self._takes})
        if (
            hasattr(result, "reindex")
            and index is not None
            and len(result) == len(index)
            and index.isin(result.index).all()
        ):
            result = result.reindex(index)  # The rule may have sorted or grouped its rows.
        parts = self._log.action_columns if self._log else ()
        return result[self._naming.in_order(result.columns, parts)] if _is_frame(result) else result

    def _shown(self, batch: Nest, legal: np.ndarray | None) -> Any:
        if self.takes_table:
            table = columns.as_frame(self._log or infer(batch, None), batch, batches.size(batch))
            return table.astype({name: kind for name, kind in self.column_types.items() if name in table})
        if self._view is None:
            return batch
        if self.schema is None:
            return self._view(batch)
        if legal is not None and (places := self._naming.places) is not None:
            legal = legal[:, places] * (places >= 0)
        return self.schema.with_mask(self._view(batch), legal)

    def _output(self, observations: Nest, rows: range, rng: np.random.Generator) -> np.ndarray:
        return self._array(self._result(observations, rows, rng), rng)

    def _array(self, result: Any, rng: np.random.Generator) -> np.ndarray:
        with self._explaining():
            array = outputs.to_array(result, rng)
        return outputs.as_kind(array, self._policy_output) if outputs.is_categorical(result) else array

    def _result(
        self, observations: Nest, rows: range, rng: np.random.Generator, legal: np.ndarray | None = None
    ) -> Any:
        """Returns what the function makes of some rows, and names the row on which it fails."""
        is_frame = _is_frame(observations)
        with self._explaining():
            try:
                batch = observations if is_frame else batches.take(observations, rows)
                return self._run(batch, rng, None if legal is None else legal[rows])
            except (columns.ColumnError, outputs.OutputError):
                raise
            except Exception as error:
                run = functools.partial(self._run, rng=rng)
                where = "" if is_frame else f" at {batches.locate_failure(run, observations, rows)}"
                cause = f"{describe_exception(error)}. {self._what_it_gets(observations)}"
                raise InputError(f"Policy {self.name!r} failed{where}: {cause}") from error

    def _what_it_gets(self, observations: Nest) -> str:
        if self.takes_table:
            names = observations if _is_frame(observations) else self._shown(batches.take(observations, range(1)), None)
            more = "" if _is_frame(observations) else " For others, list them in --columns=observation=NAME,NAME."
            return f"It must accept a DataFrame with the columns {', '.join(map(str, names))}.{more}"
        plain = self._log.without_mask(observations) if self._log else observations
        if self._view is not None and self.schema is None:
            plain = self._view(batches.take(observations, range(1)))
        hint = " For a DataFrame of named columns, pass --policy_input=table." * (self.schema is None)
        return f"It must accept a NumPy batch of observations: {batches.describe_shapes(plain)}.{hint}"

    def _run_over(self, observations: Nest, action_spec: specs.BoundedArray, rng: np.random.Generator) -> np.ndarray:
        """Returns one checked output for each observation."""
        parts = batches.chunks(observations, self._added_columns)
        results = [self._output(observations, rows, rng) for rows in parts]
        chunks = self._interpret(results, parts, observations, action_spec, from_log=True)
        if len({chunk.ndim for chunk in chunks}) > 1:  # Actions for some chunks, and probabilities for others.
            chunks = [outputs.as_probabilities(chunk, action_spec.num_values) for chunk in chunks]
        return np.concatenate(chunks)

    def _interpret(
        self,
        results: Sequence[np.ndarray],
        parts: Sequence[range],
        observations: Nest,
        action_spec: specs.BoundedArray,
        from_log: bool,
    ) -> list[np.ndarray]:
        """Reads what the function returned for each part of the observations as the log's actions."""
        kind = self._policy_output
        checked = []
        with self._explaining():
            self._naming.settle(results)
        for result, rows in zip(results, parts, strict=True):
            with self._explaining(lambda row, rows=rows: batches.describe_row(observations, rows[row]), from_log):  # type: ignore[misc]
                if not isinstance(action_spec, specs.DiscreteArray):
                    checked.append(outputs.read_continuous(result, len(rows), action_spec.shape))
                    continue
                choices = self._naming.read(result, len(rows), action_spec.num_values, kind)
                legal = self._legal(observations)
                checked.append(keep_legal(choices, None if legal is None else legal[rows.start : rows.stop]))
        first = results[0]
        was_read = checked[0]
        are_scores = kind in ("logits", "q_values") and first.shape == was_read.shape and first.ndim == 2
        if are_scores and outputs.are_probabilities(first).all() and not np.allclose(first, was_read):
            message = f"Policy {self.name!r} seems to return probabilities, but --policy_output reads them as {kind}."
            warnings.warn(f"{message} Leave that option out if it does.", InputWarning, stacklevel=2)
        return checked


def _is_frame(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _draws(first: np.ndarray, passes: Iterator[np.ndarray], count: int) -> list[np.ndarray]:
    """Returns `count` passes, or only the first if enough rows repeat it to show that nothing is random."""
    repeats = min(count - 1, -(-_ROWS_TO_PROVE_DETERMINISM // len(first)))
    draws = [first, *itertools.islice(passes, repeats)]
    if all(np.array_equal(draw, first) for draw in draws[1:]):
        return [first]
    return [*draws, *itertools.islice(passes, count - len(draws))]
