"""What `evaluate` returns, and its forms as text and as `results.json`."""

from __future__ import annotations

import dataclasses
import html
import math
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from acme_ext._utils import files
from acme_ext.errors import InputError, check_range
from acme_ext.ope.diagnostics.balance import Balance
from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.diagnostics.coverage import Coverage
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.ope.inference.sensitivity import MOST
from acme_ext.ope.inference.truth import Scores
from acme_ext.ope.inference.verdicts import Decision
from acme_ext.trees.words import Outline
from acme_ext.workflows.evaluate.frontier import Frontier

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class SelfCheck:
    """The logging policy's discounted return over the logged steps: as observed, and as the estimator answers."""

    observed: float
    estimated: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison:
    """The answer to one question about one policy.

    Attributes:
      value: The estimate, kept within what the logged rewards allow.
      interval: A 95% interval for the value.
      decision: `better` if it is surely higher than the baseline's, `worse` if lower, or `cannot_tell`. None for the
        baseline itself.
      difference: `value` less the baseline's, with an interval that is paired by episode. Its side of 0 decides.
      warnings: Reasons to doubt the value.
    """

    value: float
    interval: tuple[float, float]
    decision: Decision | None
    difference: Estimate | None
    warnings: tuple[Caveat, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class PolicyReport(Comparison):
    """The answer for one policy, and those to the further questions.

    Attributes:
      name: The policy's name.
      estimator: The estimator that gave the value.
      reason: Why that one.
      estimates: The answer of each estimator, as it came.
      coverage: How well the log shows what the policy would do.
      metrics: The same question of other columns.
      segments: The same of the episodes that start with each value of a column.
      horizons: The same of the first steps alone.
      action_shares: How often it would take each discrete action in the logged states.
      episodes_needed: About how many more would settle the decision. It is 0 if that is settled, and None if more of
        the same would not.
      history: What the answer takes from earlier rows and from the date, a sentence for each thing.
      sensitivity: The largest odds ratio, up to 100, by which an unrecorded cause could have swayed the logger with the
        decision still standing. It is 1 with no decision, and None where logged probabilities rule such a cause out.
      balance: Without logged probabilities, how well weighting balances each of the least balanced features.
      bellman_error: The root mean square of what other episodes predict of Q's residuals where the policy goes, times
        its discounted number of steps. It is in the units of the value, and is about the most by which that misfit
        could move Q's own value. It is None if the answer has no Q, or rests on weights along whole episodes.
      settings: Those of each estimator that has any, such as its `recipe` and its `last_layer`.
      quantiles: For each share that was asked for, the return below which that share of the episodes falls.
      cvar: The mean return of that lowest share.
      quantile_curve: The quantiles at every twentieth too, if any were asked for.
      changed_share: The share of episodes in which it would take some other action than the baseline does.
      gain_per_change: `difference` for each of those episodes.
      tree: Its questions and actions, if it is a decision tree.
      frontier: What other budgets would buy, if it has just been trained with `limits`.
    """

    name: str
    estimator: str
    reason: str
    estimates: Mapping[str, Estimate]
    coverage: Coverage
    metrics: Mapping[str, Comparison] = dataclasses.field(default_factory=dict)
    segments: Mapping[str, Comparison] = dataclasses.field(default_factory=dict)
    horizons: Mapping[int, Comparison] = dataclasses.field(default_factory=dict)
    action_shares: Mapping[str, float] | None = None
    episodes_needed: int | None = None
    history: tuple[str, ...] = ()
    sensitivity: float | None = None
    balance: Mapping[str, Balance] = dataclasses.field(default_factory=dict)
    bellman_error: float | None = None
    settings: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    quantiles: Mapping[float, Estimate] = dataclasses.field(default_factory=dict)
    cvar: Mapping[float, Estimate] = dataclasses.field(default_factory=dict)
    quantile_curve: Mapping[float, Estimate] = dataclasses.field(default_factory=dict)
    changed_share: float | None = None
    gain_per_change: Estimate | None = None
    tree: Outline | None = None
    frontier: Frontier | None = None

    @property
    def robustness(self) -> str | None:
        """`sensitivity` in a sentence, where there is a decision for it to qualify."""
        if self.sensitivity is None or self.decision in (None, "cannot_tell"):
            return None
        size = f"over {MOST:g}" if self.sensitivity >= MOST else f"{self.sensitivity:.2f}"
        cause = "an unrecorded cause would have to sway the odds of the logger's actions"
        return f"To undo this verdict, {cause} by a factor of {size}."

    @property
    def further(self) -> list[tuple[str, str | int, Comparison]]:
        """The answers to the further questions, each after its kind and its key."""
        kinds: dict[str, Mapping[Any, Comparison]] = {
            "metric": self.metrics,
            "segment": self.segments,
            "horizon": self.horizons,
        }
        return [(kind, key, answer) for kind, answers in kinds.items() for key, answer in answers.items()]

    @property
    def all_warnings(self) -> list[tuple[str, Caveat]]:
        """Its warnings, and any other kinds that a further question has, each after what it is about."""
        codes = {caveat.code for caveat in self.warnings}
        further = [(f"{self.name}, {kind} {key}", x) for kind, key, answer in self.further for x in answer.warnings]
        return [(self.name, x) for x in self.warnings] + [(about, x) for about, x in further if x.code not in codes]

    @property
    def next_step(self) -> str | None:
        """What is known and what would help, where the log cannot tell and no warning says why."""
        if self.decision != "cannot_tell" or any(caveat.is_grave for caveat in self.warnings):
            return None
        clear = [(steps, each.decision) for steps, each in self.horizons.items() if each.decision != "cannot_tell"]
        known = ""
        if clear and self.difference:
            steps, verdict = clear[-1]
            turns = (verdict == "better") != (self.difference.value > 0)
            known = f"Over the first {steps} steps it is {verdict}{', but that seems not to last' * turns}. "
        if self.episodes_needed is None:
            return (
                f"{known}More episodes like these would not settle it: the difference looks too small beside its error."
            )
        return f"{known}About {self.episodes_needed:,} more episodes would settle it, if the difference is as it looks."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report(Mapping[str, PolicyReport]):
    """Maps each policy's name to its answer, in the order given. Printing it gives a ranked table.

    Attributes:
      discount: The discount that the values use.
      horizon: The number of steps that they count, or None for all.
      estimator: The estimator that was asked for.
      policies: The answers.
      baseline: The value against which they are judged.
      baseline_name: The policy that has it, if that was named. By default it is the logging policy.
      by: The column that makes the segments.
      logged_action_shares: How often the log took each discrete action.
      self_check: A test of the method on the one policy whose returns are known.
      sampled_episodes: For a large log, the number of episodes on which the fits and the checks rest. None if they
        rest on all.
      left_out_episodes: How many episodes were not used, because a policy was trained on them.
      scores: How the values compare with true ones, if those were given.
    """

    discount: float
    horizon: int | None
    estimator: str
    policies: tuple[PolicyReport, ...]
    baseline: Estimate
    self_check: SelfCheck
    sampled_episodes: int | None = None
    left_out_episodes: int = 0
    scores: Scores | None = None
    baseline_name: str | None = None
    by: str | None = None
    logged_action_shares: Mapping[str, float] | None = None

    def __getitem__(self, name: str) -> PolicyReport:
        return {policy.name: policy for policy in self.policies}[name]

    def __iter__(self) -> Iterator[str]:
        return (policy.name for policy in self.policies)

    def __len__(self) -> int:
        return len(self.policies)

    @property
    def question(self) -> str:
        """What the values mean, in words."""
        span = "with no time limit" if self.horizon is None else f"over the first {self.horizon} steps"
        return f"Expected sum of rewards from the log's start states, discounted by {self.discount:g}, {span}."

    @property
    def history(self) -> tuple[str, ...]:
        """What the answers take from earlier rows and from the date."""
        return tuple(dict.fromkeys(sentence for policy in self.policies for sentence in policy.history))

    def to_json(self) -> dict[str, Any]:
        """Returns the content of `results.json`."""
        return files.jsonable(
            {
                "format_version": FORMAT_VERSION,
                "question": self.question,
                "history": self.history,
                **dataclasses.asdict(self),
            }
        )

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each policy's value, whose `question` is `reward`, and for each further question."""
        import pandas as pd  # It is slow to import.

        def cells(answer: Comparison) -> list[Any]:
            gain = (answer.difference.value, *answer.difference.interval) if answer.difference else (math.nan,) * 3
            return [answer.value, *answer.interval, *gain, answer.decision, " ".join(x.code for x in answer.warnings)]

        def alone(estimate: Estimate) -> list[Any]:
            return [estimate.value, *estimate.interval, *(math.nan,) * 3, None, ""]

        rows = [
            [p.name, kind, key, *cells(x)] for p in self.policies for kind, key, x in [("reward", "", p), *p.further]
        ]
        for policy in self.policies:
            for kind, estimates in (("quantile", policy.quantiles), ("cvar", policy.cvar)):
                rows += [[policy.name, kind, share, *alone(each)] for share, each in estimates.items()]
        names = "policy question key value low high difference difference_low difference_high decision warnings"
        return pd.DataFrame(rows, columns=names.split())

    def _repr_html_(self) -> str:
        """Is what a notebook shows."""
        notes = [self.question, *self.history]
        notes += [f"{p.name}: {note}" for p in self.policies if (note := p.next_step or p.robustness)]
        notes += [f"{about}: {caveat.message}" for p in self.policies for about, caveat in p.all_warnings]
        first, *rest = (f"<p>{html.escape(note)}</p>" for note in notes)
        return (
            first
            + self.to_frame().fillna({"decision": ""}).to_html(index=False, na_rep="", float_format=_figures)
            + "".join(rest)
        )

    def score(self, true_values: Mapping[str, float]) -> Scores:
        """Compares the values with true ones, given for some or all of the policies."""
        check_true_values(true_values, self)
        if not true_values:
            raise InputError("true_values is empty. Give the value of at least one policy.")
        return Scores.compare({policy.name: policy.value for policy in self.policies}, true_values)

    def __str__(self) -> str:
        ranked = sorted(self.policies, key=lambda policy: -policy.value)
        places = decimals([policy.value for policy in ranked])
        show = f"{{:.{places}f}}".format

        def span(interval: tuple[float, float]) -> str:
            return f"{show(interval[0])} to {show(interval[1])}"

        against = f"against {self.baseline_name or 'the log'}"
        rows = [["rank", "policy", "value", "95% interval", "difference", "95% interval", against, "warnings"]]
        for rank, policy in enumerate(ranked, start=1):
            verdict = (policy.decision or "").replace("_", " ")
            codes = " ".join(caveat.code for caveat in policy.warnings)
            change = _change(policy.difference, places)
            rows.append([str(rank), policy.name, show(policy.value), span(policy.interval), *change, verdict, codes])
        baseline = self.baseline_name or "The logging policy"
        worth = f"{baseline} is worth {show(self.baseline.value)} ({span(self.baseline.interval)})."
        parts = [f"{self.question}\n{worth}", table(rows, left=(1, 6, 7))]
        if further := [_further_row(policy.name, *each) for policy in ranked for each in policy.further]:
            parts.append(
                table([["policy", "question", "value", "difference", "its interval", ""], *further], (0, 1, 5))
            )
        if tails := [_tail_row(policy, share) for policy in ranked for share in policy.quantiles]:
            parts.append(
                table([["policy", "lowest", "quantile", "95% interval", "their mean", "95% interval"], *tails])
            )
        if self.history:
            parts.append(
                "\n  ".join(
                    ["The features are not the whole state. The values allow for this:", *map(_printable, self.history)]
                )
            )
        if steps := [[f"{policy.name}:", note] for policy in ranked if (note := policy.next_step or policy.robustness)]:
            parts.append(table(steps, (0, 1)))

        methods = list(dict.fromkeys(method for policy in ranked for method in policy.estimates))
        if len(methods) > 1:
            cells = [
                [p.name, *(show(p.estimates[m].value) if m in p.estimates else "-" for m in methods)] for p in ranked
            ]
            parts.append(table([["policy", *methods], *cells]))
        if self.estimator.split(",")[0] in ("auto", "all"):
            parts.append(table([[f"{policy.name}:", policy.reason] for policy in ranked], (0, 1)))
        if self.sampled_episodes:
            parts.append(
                f"The log is large, so the fits and the checks rest on {self.sampled_episodes:,} episodes drawn "
                "from it. The values of fqe, dfiv and linear count every episode, as drl's do unless they use history "
                "or the model."
            )
        if self.left_out_episodes:
            parts.append(f"Episodes left out because a policy was trained on them: {self.left_out_episodes:,}.")
        if scores := self.scores:
            cells = [
                [name, show(true), show(scores.absolute_errors[name])] for name, true in scores.true_values.items()
            ]
            correlation = "undefined" if scores.rank_correlation is None else f"{scores.rank_correlation:.2f}"
            regrets = ", ".join(f"regret@{k} {show(regret)}" for k, regret in enumerate(scores.regret[:5], start=1))
            parts.append(f"{table([['policy', 'truth', 'error'], *cells])}\nRank correlation {correlation}, {regrets}.")
        return "\n\n".join(parts)


def _change(gain: Estimate | None, places: int) -> list[str]:
    """Shows a difference and its interval, with enough decimals that an end which is not 0 does not look it."""
    if gain is None:
        return ["", ""]
    places = max([places, *(-math.floor(math.log10(abs(end))) for end in gain.interval if 0 < abs(end) < 1)])
    value, low, high = (f"{x:+.{places}f}" if x else "0" for x in (gain.value, *gain.interval))
    return [value, f"{low} to {high}"]


def _further_row(policy: str, kind: str, key: str | int, answer: Comparison) -> list[str]:
    words = {"better": "higher", "worse": "lower"} if kind == "metric" else {}
    verdict = words.get(answer.decision or "", answer.decision or "").replace("_", " ")
    gain = answer.difference
    change = ["", ""] if gain is None else [_figures(gain.value), " to ".join(map(_figures, gain.interval))]
    return [
        policy,
        f"first {key} steps" if kind == "horizon" else f"{kind} {key}",
        _figures(answer.value),
        *change,
        " ".join([verdict, *(caveat.code for caveat in answer.warnings)]).strip(),
    ]


def _tail_row(policy: PolicyReport, share: float) -> list[str]:
    row = [policy.name, f"{100 * share:g}%"]
    for estimate in (policy.quantiles[share], policy.cvar[share]):
        row += [_figures(estimate.value), " to ".join(map(_figures, estimate.interval))]
    return row


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _figures(x: float) -> str:
    return f"{x:,.0f}" if 1000 <= abs(x) < 1e12 else f"{x:z.4g}"


def check_true_values(true_values: Mapping[str, float], names: Collection[str]) -> None:
    """Refuses a true value that is no finite number, or that belongs to no policy."""
    for name, value in true_values.items():
        if name not in names:
            raise InputError(f"true_values names {name!r}, but the policies are {', '.join(map(repr, names))}.")
        check_range(f"The true value of {name!r}", value, -sys.float_info.max, sys.float_info.max)


def decimals(values: Sequence[float]) -> int:
    """Returns how many decimals show the largest value to four figures."""
    largest = max(map(abs, values))
    return max(0, 3 - math.floor(math.log10(largest))) if largest > 1e-12 else 3


def table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Aligns cells in columns: to the right, except for the columns in `left`."""
    rows = [list(map(_printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(f"{c:{'<' if i in left else '>'}{widths[i]}}" for i, c in enumerate(row)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
